"""Fan-outs wide enough for child workflows, and long or broad conversations."""

import json

import pytest
from lab import open_lab, until

from retinue.testing import Call

GAUGE = """
    import asyncio
    from retinue import tool

    load = []

    @tool(effect="read")
    async def gauge(n: int) -> int:
        load.append(n)
        await asyncio.sleep(0.02)
        seen = len(load)
        load.pop()
        return seen
"""
SMALL = {"_MADE_AT_ONCE": 20, "_HEADS_A_PAGE": 7}
"""With these, a small run makes its requests in turn and is sealed by pages, as a very wide one is."""


@pytest.fixture(scope="module", params=[50, pytest.param(500, marks=pytest.mark.slow)])
def shard_size(request):
    """How many tasks one child workflow takes. 500 is the product's own number."""
    return request.param


@pytest.fixture(scope="module")
def shared_lab(retinue_servers, tmp_path_factory, shard_size):
    with open_lab(tmp_path_factory.mktemp("lab"), retinue_servers) as lab:
        lab.start_ready_worker(constants={} if shard_size == 500 else {"SHARD_SIZE": shard_size, **SMALL})
        yield lab


def children(history):
    started = (event.child_workflow_execution_started_event_attributes for event in history.events)
    return [one.workflow_execution.workflow_id for one in started if one.ByteSize()]


@pytest.mark.slow
def test_control_reaches_tasks_in_child_workflows(lab, shard_size):
    inputs, far = [[] for _ in range(shard_size + 10)], shard_size + 5
    inputs[3], inputs[far] = [{"tool": "pay", "amount": 1}], [{"tool": "pay", "amount": 2}]
    run = lab.start("many", {"agent": "caller", "inputs": inputs})
    lab.signal(run, "review", {"review_id": lab.reviews(run)[0].review_id, "decision": "approve"})
    [late] = until(lambda: [review for review in lab.do.reviews(run) if review.task_key == f"caller.{far}"])
    until(lambda: lab.call(lab.handle(run).query("status"))["open_reviews"] == [late.review_id])
    lab.signal(run, "pause")
    lab.signal(run, "review", {"review_id": late.review_id, "decision": "approve"})
    until(lambda: not lab.do.reviews(run))
    assert lab.marks("pay").count("2") == 0
    lab.signal(run, "resume")
    output = lab.wait(run).output
    assert (len(output), output[3], output[far]) == (len(inputs), ["paid 1"], ["paid 2"])
    assert len(children(lab.history(run))) == 2


def test_a_failure_stops_later_shards_and_a_cancel_closes_them(lab, shard_size):
    inputs = ["bad", *map(str, range(shard_size * 12 // 5))]
    failed = lab.run("many", {"agent": "work", "inputs": inputs, "concurrency": 4})
    assert (failed.counts["failed"], lab.open_rows(failed.run_id)) == (1, [])
    assert failed.counts["skipped"] > shard_size * 3 // 5
    assert (failed.error.startswith("task work.0 failed"), lab.do.verify(failed.run_id).ok) == (True, True)
    run = lab.start("many", {"agent": "work", "inputs": ["slow"] * (shard_size * 6 // 5), "concurrency": 4})
    until(lambda: len(lab.marks("waiting-slow")) == 4)
    lab.call(lab.handle(run).cancel())
    assert (lab.wait(run).status, lab.open_rows(run)) == ("cancelled", [])
    lab.history(children(lab.history(run))[0])
    lab.mark("slow")


@pytest.mark.slow
def test_a_very_wide_map_makes_its_requests_in_turn(new_lab):
    """Making them all would keep its workflow busy for longer than Temporal allows."""
    lab = new_lab()
    lab.start_ready_worker()
    run = lab.start("many", {"agent": "work", "inputs": ["bad", *map(str, range(400_000))], "concurrency": 1})
    assert lab.wait(run).counts == {"failed": 1, "skipped": 499}


@pytest.mark.slow
def test_a_seal_may_be_larger_than_any_value(new_lab):
    lab = new_lab()
    lab.start_ready_worker(constants={"MAX_VALUE_BYTES": 4000})
    run = lab.run("many", {"agent": "same", "inputs": list(range(30))})
    assert (run.status, lab.do.verify(run.run_id).ok) == ("succeeded", True)


@pytest.mark.slow
def test_five_shards_of_subtasks_at_once_are_windowed(lab, shard_size):
    inputs = list(range(5 * shard_size))
    team = lab.team(f"concurrency: {shard_size // 5}\ndelegation: {{max_tasks: {len(inputs)}}}\nagents: [caller]")
    run = lab.wait(lab.start(team, [{"delegate": "same", "inputs": inputs}]), timeout=200)
    assert run.output == [inputs]
    history = lab.history(run.run_id)
    assert (len(children(history)), len(history.events) < 400) == (5, True)


@pytest.mark.slow
def test_800_tool_calls_in_one_turn_are_windowed(new_lab):
    lab = new_lab(files={"activities/gauge.py": GAUGE})
    lab.start_worker()
    lab.model.script = lambda ask: [Call("gauge", n=n) for n in range(800)] if ask.turn == 1 else json.dumps(ask.news)
    loads = [int(load) for load in json.loads(lab.run(lab.team("agents: [{name: a, tools: [gauge]}]"), "go").output)]
    assert (len(loads), 1 < max(loads) <= 32) == (800, True)


@pytest.mark.parametrize("turns", [60, pytest.param(500, marks=pytest.mark.slow)])
def test_a_long_conversation_stores_each_message_once(new_lab, turns):
    lab = new_lab()
    lab.start_worker()
    lab.model.script = lambda ask: Call("repeat", text=f"{ask.turn:04}", times=250) if ask.turn < turns else "done"
    team = lab.team(f"agents: [{{name: a, tools: [repeat], max_turns: {turns}}}]")
    run = lab.wait(lab.start(team, "go"), timeout=220)
    sizes = "SELECT sum(size) FROM retinue.snapshots JOIN retinue.run_snapshots USING (digest) WHERE run_id = $1"
    assert run.output == "done"
    assert turns * 1000 < lab.sql(sizes, run.run_id)[0][0] < turns * 2500
    assert sum(event.ByteSize() for event in lab.history(run.run_id).events) < 6000

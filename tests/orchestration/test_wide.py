"""Fan-outs wide enough for child workflows, and long or broad conversations."""

import json

from lab import until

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


def children(history):
    started = (event.child_workflow_execution_started_event_attributes for event in history.events)
    return [one.workflow_execution.workflow_id for one in started if one.ByteSize()]


def test_control_reaches_tasks_in_child_workflows(lab):
    inputs = [[] for _ in range(510)]
    inputs[3], inputs[505] = [{"tool": "pay", "amount": 1}], [{"tool": "pay", "amount": 2}]
    run = lab.start("many", {"agent": "caller", "inputs": inputs})
    lab.signal(run, "review", {"review_id": lab.reviews(run)[0].review_id, "decision": "approve"})
    [late] = until(lambda: [review for review in lab.do.reviews(run) if review.task_key == "caller.505"])
    until(lambda: lab.call(lab.handle(run).query("status"))["open_reviews"] == [late.review_id])
    lab.signal(run, "pause")
    lab.signal(run, "review", {"review_id": late.review_id, "decision": "approve"})
    until(lambda: not lab.do.reviews(run))
    assert lab.marks("pay").count("2") == 0
    lab.signal(run, "resume")
    output = lab.wait(run).output
    assert (len(output), output[3], output[505], len(children(lab.history(run)))) == (510, ["paid 1"], ["paid 2"], 2)


def test_a_failure_stops_later_shards_and_a_cancel_closes_them(lab):
    failed = lab.run("many", {"agent": "work", "inputs": ["bad", *map(str, range(1200))], "concurrency": 4})
    assert (failed.counts["failed"], failed.counts["skipped"] > 300, lab.open_rows(failed.run_id)) == (1, True, [])
    run = lab.start("many", {"agent": "work", "inputs": ["slow"] * 600, "concurrency": 4})
    until(lambda: len(lab.marks("waiting-slow")) == 4)
    lab.call(lab.handle(run).cancel())
    assert (lab.wait(run).status, lab.open_rows(run)) == ("cancelled", [])
    lab.history(children(lab.history(run))[0])
    lab.mark("slow")


def test_2500_subtasks_at_once_are_windowed(lab):
    team = lab.team("concurrency: 100\ndelegation: {max_tasks: 2500}\nagents: [caller]")
    run = lab.wait(lab.start(team, [{"delegate": "same", "inputs": list(range(2500))}]), timeout=200)
    assert run.output == [list(range(2500))]
    history = lab.history(run.run_id)
    assert (len(children(history)), len(history.events) < 400) == (5, True)


def test_800_tool_calls_in_one_turn_are_windowed(new_lab):
    lab = new_lab(files={"activities/gauge.py": GAUGE})
    lab.start_worker()
    lab.model.script = lambda ask: [Call("gauge", n=n) for n in range(800)] if ask.turn == 1 else json.dumps(ask.news)
    loads = [int(load) for load in json.loads(lab.run(lab.team("agents: [{name: a, tools: [gauge]}]"), "go").output)]
    assert (len(loads), 1 < max(loads) <= 32) == (800, True)


def test_500_turns_store_each_message_once(lab):
    lab.model.script = lambda ask: Call("repeat", text=f"{ask.turn:04}", times=250) if ask.turn < 500 else "done"
    run = lab.wait(lab.start(lab.team("agents: [{name: a, tools: [repeat], max_turns: 500}]"), "go"), timeout=220)
    sizes = "SELECT sum(size) FROM retinue.snapshots JOIN retinue.run_snapshots USING (digest) WHERE run_id = $1"
    assert run.output == "done"
    assert 500 * 1000 < lab.sql(sizes, run.run_id)[0][0] < 500 * 2500
    assert sum(event.ByteSize() for event in lab.history(run.run_id).events) < 6000

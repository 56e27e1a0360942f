"""A task outlives a provider's faults. The times are short here; `benchmarks/outage.py` has the real ones."""

import random
import socket
from collections import Counter
from types import SimpleNamespace

import pytest
from lab import MODELS, Hold, attempts, by_key, open_lab, statuses, until

from retinue.definitions.team_file import ProjectNames, load_team
from retinue.journal.errors import Failure
from retinue.tasks.outages import Outage
from retinue.testing import Call, Reply
from retinue.types.specs import SubagentSpec

AGENT = "agents: [{name: a, tools: [lookup], backoff: {initial: 5ms, max: 50ms}, %s}]"
TWO_STEPS = """
concurrency: 1
agents: [{name: a}]
steps: [{id: s, agent: a, for_each: [down, up], key: "${{ item }}"}]
"""
FUNCTION = """
import uuid

from pydantic_ai import Agent

from retinue import Task, subagent

_asked = Agent(name="asked")


@subagent(backoff={"initial": "5ms"}, max_outage="100ms")
async def restless(task: Task) -> str:
    await task.ask(_asked, uuid.uuid4().hex)
    return await task.ask(_asked, "down")
"""
LONG_WAIT = Reply(429, headers={"Retry-After": "600"})


@pytest.fixture(scope="module")
def shared_lab(retinue_servers, tmp_path_factory):
    """Every wait of 40 ms is a long one here. The record is encrypted, as the count of an outage then is."""
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))  # it never listens, so connections are refused
        config = f"models: {{openai-chat:gone: {{base_url: 'http://127.0.0.1:{unused.getsockname()[1]}'}}}}"
        files = {"activities/restless.py": FUNCTION, "retinue.yaml": config}
        env = {"RETINUE_KEY": "a key that is long enough for a test of ours"}
        with open_lab(tmp_path_factory.mktemp("lab"), retinue_servers, files=files, env=env) as lab:
            lab.start_ready_worker(constants={"_LONG_WAIT_SECONDS": 0.04})
            yield lab


def retries(lab, run):
    return [event.payload for event in lab.events(run, "task_retrying")]


@pytest.mark.slow
@pytest.mark.parametrize("protocol", MODELS)
def test_faults_between_answers_never_add_up(lab, protocol):
    def script(ask):
        if ask.turn in (2, 5, 8) and [earlier.turn for earlier in lab.model.asks].count(ask.turn) == 1:
            return Reply(529)
        return Call("lookup", key=str(ask.turn)) if ask.turn < 9 else "done"

    lab.model.script = script
    run = lab.run(lab.team(AGENT % "max_outage: 1ms"), "go", model=MODELS[protocol])
    assert [ask.turn for ask in lab.model.asks] == [1, 2, 2, 3, 4, 5, 5, 6, 7, 8, 8, 9]
    assert (run.output, lab.marks("lookup")) == ("done", list("12345678"))
    assert [retry["outage"]["failures"] for retry in retries(lab, run.run_id)] == [1, 1, 1]


@pytest.mark.slow
@pytest.mark.parametrize("protocol", MODELS)
def test_a_rate_limit_that_outlasts_its_retry_after(lab, protocol):
    lab.model.script = lambda ask: Reply(429, headers={"retry-after-ms": "15"}) if len(lab.model.asks) < 7 else "done"
    run = lab.run(lab.team(AGENT % ""), "go", model=MODELS[protocol])
    delays = [retry["delay"] for retry in retries(lab, run.run_id)]
    assert (run.output, run.tasks[0].retry_count, len(delays)) == ("done", 0, 6)
    assert 0.015 <= min(delays) <= delays[0] < 0.025 <= delays[-1] <= 0.05


def test_it_gives_up_after_max_outage_and_a_rerun_goes_on(lab):
    lab.model.script = lambda ask: Call("lookup", key="k") if ask.turn == 1 else Reply(503)
    run = lab.run(lab.team(AGENT % "max_outage: 500ms"), "go")
    [task], failures = run.tasks, len(lab.model.asks) - 1
    assert (task.status, task.error_type) == ("failed", "ModelUnavailableError")
    assert f"failed {failures} times in a row" in task.error
    assert f"after {failures} attempts" in lab.do.explain(run.run_id).cause.message
    assert all(retry["outage"]["seconds"] < 0.5 for retry in retries(lab, run.run_id)[2:])
    lab.model.script = lambda ask: "done"
    assert (lab.wait(lab.do.rerun(run.run_id)).output, lab.marks("lookup")) == ("done", ["k"])


def test_with_both_keys_retries_are_left_for_other_errors(lab):
    lab.model.script = lambda ask: Reply(500) if len(lab.model.asks) < 4 else "done"
    assert lab.run(lab.team(AGENT % "max_retries: 0, max_outage: 1h"), "go").output == "done"


def test_a_function_that_gets_no_further_gives_up_though_it_gets_new_answers(lab):
    lab.model.script = lambda ask: Reply(500) if ask.prompt == "down" else "fine"
    assert "times in a row" in lab.run(lab.team("agents: [restless]")).error


def test_a_provider_that_takes_no_connection_costs_no_budget(lab):
    team = lab.team(AGENT % "max_outage: 300ms, budget: 3000, settings: {max_tokens: 1000}")
    [task] = lab.run(team, "go", model="openai-chat:gone").tasks
    assert (task.error_type, len(task.attempts) >= 3) == ("ModelConnectionError", True)
    assert "Check the provider's address" in task.error


def test_a_long_wait_holds_no_slot_and_can_be_cancelled(lab):
    lab.model.script = lambda ask: LONG_WAIT if ask.prompt == "down" else "done"
    run = lab.start(lab.team(TWO_STEPS))
    lab.until_status(run, "succeeded", "s.up")
    assert statuses(lab.do.show(run))["s.down"] == "retrying"
    [waiting] = lab.do.explain(run).waiting
    assert (waiting.task_key, "status_code: 429" in waiting.detail) == ("s.down", True)
    until(lambda: not lab.call(lab.handle(run).describe()).raw_description.pending_activities)
    lab.do.cancel(run)
    assert (lab.wait(run).status, lab.open_rows(run)) == ("cancelled", [])


@pytest.mark.slow
def test_an_outage_is_counted_on_across_a_kill(new_lab):
    lab, hold = new_lab(), Hold()

    def script(ask):
        if len(lab.model.asks) == 4:
            hold()
        return Call("lookup", key="k") if ask.turn == 1 else Reply(503) if len(lab.model.asks) < 7 else "done"

    lab.model.script = script
    worker = lab.start_worker(constants={"_LONG_WAIT_SECONDS": 0})
    run = lab.start(lab.team(AGENT % ""), "go")
    hold.wait()
    worker.kill()
    worker.wait()
    hold.release()
    lab.start_worker(constants={"_LONG_WAIT_SECONDS": 0})
    assert (lab.wait(run).output, lab.marks("lookup")) == ("done", ["k"])
    assert [ask.turn for ask in lab.model.asks].count(1) == 1
    counts = [retry["outage"]["failures"] for retry in retries(lab, run)]
    assert counts == [1, 2, 3, 4]


@pytest.mark.slow
def test_past_a_limit_waits_keep_their_slots_and_add_no_history_and_temporal_never_gives_up(new_lab):
    lab = new_lab()
    lab.start_ready_worker(constants={"_LONG_WAIT_SECONDS": 0, "_MOST_LONG_WAITS": 2, "_MOST_TEMPORAL_ATTEMPTS": 4})
    lab.model.script = lambda ask: Reply(500) if len(lab.model.asks) < 10 else "done"
    run = lab.run(lab.team(AGENT % ""), "go")
    events = lab.history(run.run_id).events
    tries = [event.activity_task_started_event_attributes.attempt for event in events]
    assert (run.output, list(filter(None, tries))) == ("done", [1, 1, 4, 4])


@pytest.mark.slow
def test_many_tasks_get_through_faults_and_then_an_outage_with_no_finished_call_repeated(lab):
    answered, dice, outage = Counter(), random.Random(1), range(30, 90)

    def script(ask):
        if len(lab.model.asks) in outage or dice.random() < 0.3:
            return Reply(dice.choice([429, 500, 503, 529]))
        answered[ask.prompt, ask.turn] += 1
        return Call("lookup", key=f"{ask.prompt}.{ask.turn}") if ask.turn < 3 else ask.prompt

    lab.model.script = script
    items = list("abcdefghijkl")
    run = lab.run(lab.team(AGENT % "" + '\nsteps: [{id: s, agent: a, for_each: "${{ input }}"}]'), items)
    assert run.output == items
    assert (len(answered), set(answered.values()), len(lab.marks("lookup"))) == (36, {1}, 24)
    assert max(attempts(task).count("failed") for task in by_key(run).values()) > 3
    lab.history(run.run_id)
    assert lab.do.verify(run.run_id).problems == []


@pytest.mark.parametrize(
    ("keys", "max_outage"),
    [("", 900), ("backoff: {initial: 5s}", 900), ("max_retries: 2", None), ("max_retries: 2, max_outage: 1m", 60)],
)
def test_an_explicit_max_retries_counts_every_failure(tmp_path, keys, max_outage):
    (tmp_path / "t.yaml").write_text(f"agents: [{{name: a, {keys}}}]")
    agent = load_team(tmp_path / "t.yaml", tmp_path, ProjectNames((), ())).spec.agents["a"]
    assert SubagentSpec(**agent.model_dump(mode="json", exclude_defaults=True)).max_outage == max_outage


def test_a_definition_that_an_earlier_release_froze_counts_every_failure():
    assert SubagentSpec.model_validate({"name": "a", "kind": "declared"}).max_outage is None


def test_the_default_waits_vary_and_outlast_ten_minutes():
    definition = SubagentSpec(
        name="a", kind="declared", max_outage=SubagentSpec(name="a", kind="tool").outage_allowed()
    )
    attempt = SimpleNamespace(context=SimpleNamespace(definition=definition))
    outage, delays = Outage(1, 0, 0), []
    while not outage.is_too_long(attempt):
        delays.append(outage.delay(attempt, Failure("ModelRateLimitError", "", retry_after=0.35)))
        outage = Outage(outage.failures + 1, sum(delays), 0)
    assert 600 < sum(delays) < 1000
    assert delays[0] <= 1 < 30 <= delays[-1] <= 60
    assert len(set(delays[-10:])) > 5

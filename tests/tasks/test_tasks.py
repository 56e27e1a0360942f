"""Python teams and function subagents: fan-out, retries, timeouts and failures."""

import asyncpg
import pytest
from lab import attempts, by_key, statuses, until

from retinue import RetinueError


def test_map_keeps_input_order_and_its_concurrency(lab):
    run = lab.start("many", {"agent": "work", "inputs": ["slow1", "slow2", "c", "d"], "concurrency": 2})
    until(lambda: len(lab.marks("work")) == 2)
    assert statuses(lab.do.show(run)) == {
        "work.0": "running", "work.1": "running", "work.2": "pending", "work.3": "pending",
    }  # fmt: skip
    lab.mark("slow2")
    lab.until_status(run, "succeeded", "work.3")
    lab.mark("slow1")
    assert lab.wait(run).output == ["SLOW1", "SLOW2", "C", "D"]


def test_each_attempt_keeps_its_own_error(lab):
    run = lab.run("one", {"agent": "flaky", "input": 2})
    [task] = run.tasks
    assert (run.output, task.retry_count, task.max_retries) == (3, 2, 2)
    assert [attempt.error for attempt in task.attempts] == [
        "ConnectionError: failure number 1", "ConnectionError: failure number 2", None,
    ]  # fmt: skip
    assert [event.payload["delay"] for event in lab.events(run.run_id, "task_retrying")] == [0.01, 0.02]


def test_a_task_fails_for_good_at_max_retries(lab):
    run = lab.run("one", {"agent": "flaky", "input": 9})
    assert (run.status, attempts(run.tasks[0]), len(lab.marks("flaky"))) == ("failed", ["failed"] * 3, 3)
    assert "failure number 3" in run.error


def test_a_timeout_is_retried_then_final(lab):
    run = lab.run("one", {"agent": "hangs"})
    assert (run.status, run.tasks[0].status, attempts(run.tasks[0])) == ("failed", "timed_out", ["timed_out"] * 2)
    assert len(lab.events(run.run_id, "task_timeout")) == 1


def test_running_siblings_finish_when_one_fails(lab):
    run = lab.start("summed", {"names": ["slow", "slow", "bad", "slow", "slow"]})
    lab.until_status(run, "failed", "work.2")
    assert lab.do.show(run).status == "running"
    lab.mark("slow")
    ended = lab.wait(run)
    assert ended.counts == {"failed": 1, "succeeded": 4}
    assert "task work.2 failed: ValueError: bad went wrong" in ended.error


def test_tasks_not_yet_started_are_skipped_after_a_failure(lab):
    run = lab.run("many", {"agent": "work", "inputs": ["a", "bad", "c"], "concurrency": 1})
    assert list(statuses(run).values()) == ["succeeded", "failed", "skipped"]


def test_a_team_can_go_on_after_a_failure(lab):
    assert lab.run("many", {"agent": "work", "inputs": ["bad", "b"], "on_failure": "continue"}).output == [None, "B"]
    assert lab.run("gathered", {"names": ["a", "bad", "a"]}).output == ["A", "work~2", "A"]


def test_a_bug_in_a_team_fails_the_run_with_its_traceback(lab):
    run = lab.run("buggy")
    assert (run.status, run.error) == ("failed", "IndexError: list index out of range")
    assert "workflows/teams.py" in run.traceback
    assert lab.history(run.run_id).events[-1].HasField("workflow_execution_failed_event_attributes")


def test_the_sandbox_still_guards_a_team(lab):
    assert "Cannot access __builtins__.open" in lab.run("impure").error


def test_bad_input_is_refused_with_the_field(lab):
    with pytest.raises(RetinueError, match=r"names\.1: Input should be a valid string"):
        lab.start("summed", {"names": ["a", 2]})
    run = lab.run("one", {"agent": "flaky", "input": "many"})
    assert attempts(run.tasks[0]) == ["failed"]
    assert "The input of flaky is not valid" in run.error


@pytest.mark.parametrize("value", ["a\0b", "\ud800 half", {"z": 1, "a\0": [1e308, 10**30]}, "名前 🙂"], ids=ascii)
def test_values_that_jsonb_rejects_are_stored_and_replayed(lab, value):
    calls = [{"tool": "echo", "value": value}, {"fail_once": "once"}]
    run = lab.run("one", {"agent": "caller", "input": calls})
    assert repr(run.output) == repr([value])
    assert (attempts(run.tasks[0]), len(lab.marks("echo"))) == (["failed", "succeeded"], 1)


def test_an_error_with_a_nul_is_stored_unchanged(lab):
    run = lab.run("one", {"agent": "raises", "input": {"text": "a\0b", "times": 1}})
    assert run.tasks[0].error == "ValueError: a\0b"


def test_the_timeline_of_a_task(lab):
    run = lab.run("one", {"agent": "caller", "input": [{"tool": "lookup", "key": "a"}]})
    events = lab.events(run.run_id)
    assert [event.event_type for event in events] == [
        "run_created", "run_started", "task_created", "subagent_dispatched", "subagent_received", "task_started",
        "tool_call_started", "tool_call_finished", "task_succeeded", "tasks_sealed", "run_finished",
    ]  # fmt: skip
    assert {event.trace_id for event in events} == {run.trace_id}
    assert events[2].parent_span_id == events[0].span_id
    assert (events[-1].hash, events[-3].task_id) == (run.seal, by_key(run)["caller"].task_id)
    assert lab.do.events(run.run_id, after=events[3].number, limit=2) == events[4:6]


@pytest.mark.parametrize(
    "statement",
    ["UPDATE retinue.events SET reasoning = 'x'", "DELETE FROM retinue.events", "TRUNCATE retinue.events"],
)
def test_events_cannot_be_changed(lab, statement):
    lab.run("one", {"agent": "same", "input": 1})
    with pytest.raises(asyncpg.InsufficientPrivilegeError, match="append-only"):
        lab.sql(statement)

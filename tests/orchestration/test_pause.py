"""Pause, resume and cancel, and what is done to a run in Temporal."""

from dataclasses import replace

import pytest
from lab import Hold, attempts, statuses, until
from stores import open_store
from temporalio.exceptions import ApplicationError
from temporalio.testing import ActivityEnvironment

from retinue import RetinueError
from retinue.definitions.project import Project
from retinue.settings import Settings
from retinue.tasks.local_activities import LocalActivities
from retinue.tasks.runtime import Runtime
from retinue.testing import Call
from retinue.types.messages import OpenRun, StartArguments

AGENT = "agents: [{name: a, tools: [lookup]}]"


def held_run(lab):
    hold = Hold()
    lab.model.script = lambda ask: (hold() or Call("lookup", key="k")) if ask.turn == 1 else "done"
    run = lab.start(lab.team(AGENT), "go")
    hold.wait()
    return run, hold


def test_a_pause_takes_hold_before_the_next_call(lab):
    run, hold = held_run(lab)
    lab.signal(run, "pause")
    lab.until_status(run, "paused")
    hold.release()
    lab.until_status(run, "paused", "a")
    assert (lab.marks("lookup"), lab.call(lab.handle(run).query("status"))["status"]) == ([], "paused")
    lab.signal(run, "resume")
    ended = lab.wait(run)
    assert (ended.output, len(lab.model.asks), attempts(ended.tasks[0])) == ("done", 2, ["suspended", "succeeded"])


def test_one_task_is_paused_while_the_others_go_on(lab):
    inputs = [[{"wait": "go"}, {"tool": "lookup", "key": key}] for key in "ab"]
    run = lab.start("many", {"agent": "caller", "inputs": inputs})
    until(lambda: len(lab.marks("waiting-go")) == 2)
    lab.cli("pause", run, "caller.0", "--reason", "looks odd")
    lab.mark("go")
    until(lambda: list(statuses(lab.do.show(run)).values()) == ["paused", "succeeded"])
    assert (lab.marks("lookup"), lab.events(run, "pause_requested")[0].reasoning) == (["b"], "looks odd")
    lab.cli("resume", run, "caller.0")
    assert lab.wait(run).output == [["value of a"], ["value of b"]]


def test_a_cancel_reaches_a_running_subagent_and_closes_every_row(lab):
    run, hold = held_run(lab)
    lab.cli("cancel", run, "--by", "ann")
    until(lambda: lab.events(run, "model_call_failed"))
    hold.release()
    ended = lab.do.show(run)
    assert (ended.status, attempts(ended.tasks[0]), lab.open_rows(run)) == ("cancelled", ["cancelled"], [])
    assert lab.history(run).events[-1].HasField("workflow_execution_canceled_event_attributes")
    with pytest.raises(RetinueError, match="already ended"):
        lab.do.pause(run)


def test_cancelling_a_child_is_a_result_for_its_parent(lab):
    run = lab.start("one", {"agent": "caller", "input": [{"delegate": "drafter", "inputs": ["x"]}]})
    [review] = lab.reviews(run)
    lab.do.cancel(run, review.task_key, by="ann")
    assert lab.wait(run).output == [["failed: Cancelled by ann."]]
    with pytest.raises(RetinueError, match="withdrawn"):
        lab.do.decide(review.review_id, "approve")


def test_a_cancel_signal_ends_the_workflow_as_cancelled(lab):
    lab.reviews(run := lab.start("signed_off", "x"))
    lab.signal(run, "cancel", {"by": "ann"})
    assert lab.history(run).events[-1].HasField("workflow_execution_canceled_event_attributes")
    assert (lab.do.show(run).error, lab.do.reviews(run)) == ("Cancelled by ann.", [])


@pytest.mark.slow
@pytest.mark.parametrize("through", ["retinue", "temporal"])
def test_a_cancel_that_races_with_completions_leaves_no_row_open(lab, through):
    for done in range(1, 16, 3):
        lab.reset()
        run = lab.start("many", {"agent": "work", "inputs": [*map(str, range(20)), "slow"], "concurrency": 4})
        until(lambda done=done: len(lab.marks("work")) >= done)
        lab.do.cancel(run) if through == "retinue" else lab.call(lab.handle(run).cancel())
        assert (lab.wait(run).status, lab.open_rows(run)) == ("cancelled", [])
        assert lab.history(run).events[-1].HasField("workflow_execution_canceled_event_attributes")
        lab.mark("slow")


def test_a_terminated_run_leaves_a_true_record_and_can_be_rerun(lab):
    run = lab.start("summed", ["a", "slow"])
    lab.until_status(run, "succeeded", "work.0")
    lab.temporal("workflow", "terminate", "-w", run)
    ended = lab.wait(run)
    assert (ended.status, ended.error_type, lab.open_rows(run)) == ("cancelled", "terminated", [])
    lab.mark("slow")
    assert (lab.wait(lab.do.rerun(run)).output, lab.marks("work").count("a")) == (["A", "SLOW"], 1)


@pytest.mark.parametrize("point", ["FirstWorkflowTask", "LastWorkflowTask"])
def test_a_reset_run_goes_on_as_a_rerun(lab, point):
    run = lab.start("summed", ["a", "slow"])
    lab.until_status(run, "succeeded", "work.0")
    lab.temporal("workflow", "reset", "-w", run, "--type", point, "--reason", "test")
    lab.mark("slow")
    ended = until(lambda: (view := lab.do.show(run)).revision == 2 and view.ended_at and view)
    assert (ended.output, lab.marks("work").count("a"), lab.open_rows(run)) == (["A", "SLOW"], 1, [])


def test_a_worker_that_froze_while_it_opened_a_run_does_not_end_its_rerun(lab):
    """The test plays that worker, since a real one that wakes only sometimes gets this far."""
    run = lab.start("summed", ["slow"])
    woken = ActivityEnvironment(lab.do.temporal())
    woken.info = replace(woken.info, workflow_id=run, workflow_run_id="of a workflow that never got to open it")
    request = OpenRun(team="summed", input=["slow"], start=StartArguments())
    lab.until_status(run, "running", "work.0")
    with open_store(lab) as store:
        activities = LocalActivities(Runtime(Settings(lab.project, lab.env), Project(lab.project), store, "woken"))
        with pytest.raises(ApplicationError, match="has been replaced"):
            lab.call(woken.run(activities.open_run, request))
    lab.mark("slow")
    ended = lab.wait(run)
    assert (ended.status, ended.revision) == ("succeeded", 1)

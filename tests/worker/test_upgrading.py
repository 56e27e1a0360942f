"""What docs/operations.md says to do when a team's code has changed, or Temporal's data is lost, with runs open."""

import pytest
from lab import until

TEAM = """
from activities.subagents import work
from temporalio import workflow

from retinue import Run, team


@team
async def changing(run: Run):
    done = [await run.call(work, "a")]
    {addition}
    return await run.review(done, question="May this go out?")
"""


def deploy(lab, old_worker, addition):
    lab.do.migrate()
    if old_worker:
        old_worker.terminate()
        old_worker.wait()
    (lab.project / "workflows/changing.py").write_text(TEAM.format(addition=addition))
    return lab.start_worker()


@pytest.mark.slow
def test_a_changed_python_team_goes_on_if_patched_and_is_rerun_if_not(new_lab):
    lab = new_lab()
    worker = deploy(lab, None, "")
    patched, broken = lab.start_plain("changing", {}), lab.start_plain("changing", {})
    reviews = [lab.reviews(run)[0].review_id for run in (patched, broken)]

    worker = deploy(lab, worker, 'if workflow.patched("b"): done.append(await run.call(work, "b"))')
    lab.do.decide(reviews[0], "approve")
    assert lab.wait(patched).output == ["A"]

    deploy(lab, worker, 'done.append(await run.call(work, "b"))')
    lab.do.decide(reviews[1], "approve")
    until(lambda: "Nondeterminism" in lab.worker_log())
    lab.do.cancel(broken)
    lab.cli("rerun", broken, "--detach")
    lab.do.decide(lab.reviews(broken)[0].review_id, "approve")
    assert lab.wait(broken).output == ["A", "B"]
    assert lab.marks("work") == ["a", "a", "b"]


@pytest.mark.slow
def test_a_run_that_temporal_has_lost_is_closed_and_can_be_rerun(new_lab):
    lab = new_lab()
    worker = deploy(lab, None, "")
    run = lab.start_plain("changing", {})
    lab.reviews(run)
    worker.kill()
    lab.temporal("workflow", "delete", "-w", run)
    until(lambda: "not found" in lab.temporal("workflow", "describe", "-w", run, check=False))
    until(lambda: run not in lab.temporal("workflow", "list", "-q", "ExecutionStatus = 'Running'"))

    lab.start_worker()
    view = lab.wait(run)
    assert (view.status, view.error_type, lab.open_rows(run)) == ("failed", "abandoned", [])
    lab.cli("rerun", run, "--detach")
    lab.do.decide(lab.reviews(run)[0].review_id, "approve")
    assert lab.wait(run).output == ["A"]
    assert lab.marks("work") == ["a"]

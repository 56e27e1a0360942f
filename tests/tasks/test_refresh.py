"""An approval outlasts a refresh, as long as the output is the same."""

import pytest
from tasks.reruns import decide, redone

from retinue.testing import Call


def look_up_then(answer):
    """A script that calls `lookup`, and then answers with `answer(ask)`."""
    return lambda ask: Call("lookup", key="k") if ask.turn == 1 else answer(ask)


@pytest.mark.parametrize("edit", [{}, {"output": "edited"}])
def test_a_refresh_asks_again_only_about_an_output_that_has_changed(lab, edit):
    lab.model.script = look_up_then(lambda ask: ask.news[0])
    run = lab.start(lab.team("agents: [{name: a, tools: [lookup], review: always}]"), "go")
    first = decide(lab, run, by="ann", **edit)
    output = lab.wait(run).output
    fork = lab.wait(lab.do.fork(run)).run_id  # a copy hands the approval on
    for _ in range(2):
        again = lab.wait(lab.do.rerun(fork, refresh=True))
        assert (again.output, redone(again)) == (output, {"a"})
    decided = lab.events(fork, "review_decided")[-1].payload
    assert (decided["reused_from"], decided["by"], lab.do.verify(fork).ok) == (first.review_id, "ann", True)
    assert "by ann, when an earlier run asked the same" in lab.cli("show", fork, "a").stdout
    lab.mark("changed")
    assert lab.reviews(lab.do.rerun(fork, refresh=True))[0].proposal == "value of k (new)"


def test_a_refresh_goes_through_a_revision_unasked_but_a_fail_mark_does_not(lab):
    lab.model.script = look_up_then(lambda ask: f"draft {ask.turn}")
    run = lab.start(lab.team("agents: [{name: a, tools: [lookup], review: always}]"), "go")
    decide(lab, run, "revise", reason="Shorter")
    decide(lab, run)
    lab.wait(run)
    assert (lab.wait(lab.do.rerun(run, refresh=True)).output, len(lab.model.asks)) == ("draft 3", 3)
    lab.do.fail(run, "a")
    assert lab.reviews(lab.do.rerun(run))[0].proposal == "draft 2"

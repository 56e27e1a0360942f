"""Side effects: what is called again, and what a person is asked."""

import signal

import pytest
from lab import Hold, attempts, until

from retinue import RetinueError
from retinue.testing import Call

MAILER = "agents: [{name: mailer, tools: [send_mail]}]"


def mails(lab, **arguments):
    lab.model.script = lambda ask: Call("send_mail", to="a", **arguments) if ask.turn == 1 else f"got {ask.news[0]}"
    return lab.start(lab.team(MAILER), "go")


def test_kills_before_inside_and_after_a_once_tool(new_lab):
    """Five runs stand at five points when the worker dies."""
    lab, first, last = new_lab(), Hold(), Hold()
    points = {"asking": {}, "entered": {"before": "x"}, "acted": {"after": "y"}, "doubted": {"after": "z"}, "done": {}}

    def script(ask):
        if ask.prompt == "asking" and ask.turn == 1 and not first.reached.is_set():
            first()
        if ask.prompt == "done" and ask.turn == 2 and not last.reached.is_set():
            last()
        return Call("send_mail", to=ask.prompt, **points[ask.prompt]) if ask.turn == 1 else ask.news[0]

    lab.model.script = script
    worker, team = lab.start_worker(), lab.team(MAILER)
    runs = {point: lab.start(team, point) for point in points}
    until(lambda: all(lab.marks(f"waiting-{name}") for name in "xyz"))
    first.wait()
    last.wait()
    worker.kill()
    worker.wait()
    for name in "xyz":
        lab.mark(name)
    lab.start_worker()

    reviews = {point: lab.reviews(runs[point])[0] for point in ("entered", "acted", "doubted")}
    assert {review.kind for review in reviews.values()} == {"unknown_effect"}
    assert "entered" not in lab.marks("mail")
    with pytest.raises(RetinueError, match="ambiguous"):
        lab.do.decide(reviews["acted"].review_id, "approve")
    lab.do.decide(reviews["entered"].review_id, "retry")
    lab.do.decide(reviews["acted"].review_id, "happened", output="it went out")
    lab.do.decide(reviews["doubted"].review_id, "reject")
    assert {point: lab.wait(run).output for point, run in runs.items()} == {
        "asking": "sent to asking", "entered": "sent to entered", "acted": "it went out", "doubted": None,
        "done": "sent to done",
    }  # fmt: skip
    assert sorted(lab.marks("mail")) == sorted(points)


def test_an_exception_leaves_the_outcome_unknown(lab):
    run = mails(lab, then="raise")
    [review] = lab.reviews(run)
    assert (review.kind, len(lab.model.asks)) == ("unknown_effect", 1)
    assert "the line dropped" in review.question
    lab.do.decide(review.review_id, "happened", output="sent")
    assert (lab.wait(run).output, lab.marks("mail")) == ("got sent", ["a"])


def test_a_tool_error_says_that_nothing_happened(lab):
    assert "no such address" in lab.wait(mails(lab, then="decline")).output


def test_a_timeout_leaves_the_outcome_unknown(lab):
    lab.model.script = lambda ask: "warm"
    lab.run(lab.team(MAILER), "go")
    lab.model.script = lambda ask: Call("send_mail", to="a", after="never")
    run = lab.start(lab.team("agents: [{name: a, tools: [send_mail], timeout: 3s, backoff: {initial: 10ms}}]"), "go")
    assert (lab.reviews(run)[0].kind, lab.marks("mail")) == ("unknown_effect", ["a"])
    assert attempts(lab.do.show(run).tasks[0])[0] == "timed_out"
    lab.mark("never")


def test_an_idempotency_key_holds_across_attempts_and_reruns(lab):
    calls = [{"tool": "upsert", "row": "r"}] * 2
    run = lab.run("one", {"agent": "caller", "input": calls})
    lab.mark("upsert-works")
    assert (run.status, lab.wait(lab.do.rerun(run.run_id)).status) == ("failed", "succeeded")
    *first_call, second_call = lab.marks("upsert")
    assert (len(first_call), len(set(first_call))) == (4, 1)
    lab.run("one", {"agent": "caller", "input": calls})
    assert len({first_call[0], second_call, *lab.marks("upsert")[-2:]}) == 4


def test_an_agent_that_is_done_afresh_gets_its_recorded_result(lab):
    run = lab.wait(mails(lab)).run_id
    lab.do.fail(run, "mailer")
    assert lab.wait(lab.do.rerun(run)).output == "got sent to a"
    assert (len(lab.model.asks), lab.marks("mail")) == (4, ["a"])


@pytest.mark.slow
def test_a_frozen_worker_that_wakes_starts_no_tool(new_lab):
    lab, hold = new_lab(files={"retinue.yaml": "heartbeat_timeout: 4s"}), Hold()

    def script(ask):
        if len(lab.model.asks) == 1:
            hold()
            return Call("send_mail", to="from the frozen one")
        return Call("send_mail", to="a") if ask.turn == 1 else "done"

    lab.model.script = script
    frozen = lab.start_worker()
    # Each open poll of the frozen worker swallows an attempt, and the usual backoff would double after each.
    run = lab.start(lab.team("agents: [{name: mailer, tools: [send_mail], backoff: {initial: 10ms}}]"), "go")
    hold.wait()
    frozen.send_signal(signal.SIGSTOP)
    lab.start_worker()
    before = lab.wait(run)
    hold.release()
    frozen.send_signal(signal.SIGCONT)
    until(lambda: len(lab.events(run, "model_call_finished", "model_call_failed")) == 3)
    frozen.terminate()
    frozen.wait()
    after = lab.do.show(run)
    assert (lab.marks("mail"), after.output, after.tasks[0].attempts) == (["a"], "done", before.tasks[0].attempts)
    assert after.usage.total_tokens == lab.model.tokens


def test_a_team_calls_a_tool_only_as_a_task(lab):
    assert ("run.call(send_mail" in lab.run("mails", True).error, lab.marks("mail")) == (True, [])
    run = lab.run("mails", False)
    assert (lab.wait(lab.do.rerun(run.run_id)).output, lab.marks("mail")) == ("sent to a", ["a"])


def test_the_id_of_an_archived_run_does_not_act_again(lab, tmp_path):
    run = lab.run("mails", False).run_id
    lab.cli("archive", run, "--to", tmp_path)
    with pytest.raises(RetinueError, match="was archived"):
        lab.start("mails", False, id=run)

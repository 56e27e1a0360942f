"""Reviews of outputs and of tool calls."""

import pytest
from lab import attempts, by_key, statuses, until
from temporalio.client import WorkflowUpdateFailedError

from retinue import RetinueError
from retinue.testing import Answer, Call

JUDGE = """
agents:
  - name: judge
    output: {type: integer}
    review: %s
steps:
  - {id: judge, agent: judge, for_each: "${{ input }}", on_failure: continue}
output: ${{ steps.judge }}
"""
TOOLS = "agents: [{name: a, tools: [pay, nap, lookup]}]"


def test_low_or_missing_confidence_and_a_condition_open_reviews(lab):
    sure = {"high": 0.9, "low": 0.3, "none": None, "medical": 1}
    lab.model.script = lambda ask: Answer(1, f"about {ask.prompt}", sure[ask.prompt])
    run = lab.start(lab.team(JUDGE % """{below: 0.7, when: '${{ "medical" in input }}'}"""), list(sure))
    reviews = {review.input: review for review in lab.reviews(run, 3)}
    lab.until_status(run, "succeeded", "judge.0")
    assert lab.do.show(run).status == "needs_review"
    low = reviews["low"]
    assert (low.kind, low.proposal, low.reasoning, low.confidence) == ("output", 1, "about low", 0.3)
    lab.do.decide(low.review_id, "approve", output=2, by="ann", reason="two")
    lab.do.decide(reviews["none"].review_id, "reject")
    lab.cli("approve", "--all", run)
    ended = lab.wait(run)
    assert (ended.output, len(lab.model.asks), by_key(ended)["judge.2"].error_type) == ([1, 2, None, 1], 4, "rejected")
    decided = lab.events(run, "review_decided")
    assert (decided[0].payload["by"], decided[0].reasoning) == ("ann", "two")
    assert [event.payload["channel"] for event in decided] == ["python", "python", "cli"]


def test_revise_goes_on_with_the_feedback(lab):
    lab.model.script = lambda ask: 2 if "too low" in ask.news[-1] else 1
    run = lab.start(lab.team(JUDGE % "always"), ["x"])
    lab.do.decide(lab.reviews(run)[0].review_id, "revise", reason="too low")
    [second] = lab.reviews(run)
    lab.do.decide(second.review_id, "approve")
    assert (second.proposal, lab.wait(run).output, [ask.turn for ask in lab.model.asks]) == (2, [2], [1, 2])


def test_a_function_gets_the_feedback(lab):
    run = lab.start("one", {"agent": "drafter", "input": "draft"})
    lab.do.decide(lab.reviews(run)[0].review_id, "revise", reason="shorter")
    lab.do.decide(lab.reviews(run)[0].review_id, "approve")
    assert lab.wait(run).output == "draft / shorter"


def test_a_python_team_asks(lab):
    run = lab.start("signed_off", {"text": "hi"})
    [review] = lab.reviews(run)
    assert (review.question, review.proposal, review.decisions) == ("May this go out?", "HI", ["approve", "reject"])
    lab.do.decide(review.review_id, "approve", output="Hello")
    assert lab.wait(run).output == "Hello"


@pytest.mark.parametrize(("otherwise", "output"), [("approve", [1]), ("reject", [None])])
def test_a_deadline_takes_the_default(lab, otherwise, output):
    lab.model.script = lambda ask: 1
    run = lab.run(lab.team(JUDGE % f"{{deadline: 200ms, otherwise: {otherwise}}}"), ["x"])
    assert (run.output, lab.do.reviews(run.run_id, decided=True)[0].channel) == (output, "deadline")


def test_bad_and_late_decisions_are_refused(lab):
    lab.model.script = lambda ask: 1
    run = lab.start(lab.team(JUDGE % "always"), ["x", "y"])
    first, second = (review.review_id for review in lab.reviews(run, 2))
    for decision, more, why in [
        ("maybe", {}, "takes one of: approve, revise, reject"),
        ("revise", {}, "needs a reason"),
        ("approve", {"output": "one"}, "does not fit"),
    ]:
        with pytest.raises(RetinueError, match=why):
            lab.do.decide(first, decision, **more)
    answer = {"review_id": first, "decision": "approve"}
    assert lab.call(lab.handle(run).execute_update("decide", answer)) == answer
    with pytest.raises(WorkflowUpdateFailedError) as late:
        lab.call(lab.handle(run).execute_update("decide", answer | {"decision": "reject"}))
    assert "already decided (approve" in str(late.value.cause)
    assert "already decided" in lab.cli("reject", first, status=2).stderr
    until(lambda: lab.call(lab.handle(run).query("status"))["open_reviews"] == [second])


def test_malformed_signals_are_refused_on_record(lab):
    run = lab.start("signed_off", {"text": "hi"})
    [review] = lab.reviews(run)
    bad = [
        ("review", None), ("review", "approve"), ("review", {"review_id": "nope", "decision": "approve"}),
        ("review", {"review_id": review.review_id, "decision": 3}), ("resume", {"budget": "lots"}), ("aprove", [1]),
        ("retinue.notice", 7), ("pause", b"\xff"),
    ]  # fmt: skip
    for name, payload in bad:
        lab.call(lab.handle(run).signal(name, args=[] if payload is None else [payload]))
    lab.signal(run, "review", {"review_id": review.review_id, "decision": "approve", "by": "ops"})
    assert (lab.wait(run).output, len(lab.events(run, "request_refused"))) == ("HI", len(bad))


def test_calls_beside_one_that_needs_approval_finish(lab):
    calls = [Call("nap", name="n", seconds=0.3), Call("pay", amount=5, call_reason="due"), Call("lookup", key="k")]
    lab.model.script = lambda ask: calls if ask.turn == 1 else " | ".join(ask.news)
    run = lab.start(lab.team(TOOLS), "go")
    [review] = lab.reviews(run)
    assert (review.kind, review.tool, review.proposal, review.reasoning) == ("tool", "pay", {"amount": 5}, "due")
    assert (len(lab.events(run, "tool_call_finished")), lab.marks("pay")) == (2, [])
    lab.do.decide(review.review_id, "approve", output={"amount": 3})
    ended = lab.wait(run)
    assert (ended.output, attempts(ended.tasks[0])) == ("n woke | paid 3 | value of k", ["suspended", "succeeded"])
    assert (lab.marks("pay"), lab.marks("nap"), len(lab.model.asks)) == (["3"], ["n"], 2)


def test_the_model_is_told_why_a_call_was_rejected(lab):
    lab.model.script = lambda ask: Call("guarded", text="x") if ask.turn == 1 else ask.news[0]
    run = lab.start("one", {"agent": "helper", "input": "go"})
    lab.do.decide(lab.reviews(run)[0].review_id, "reject", reason="not today", by="ann")
    assert "rejected by ann: not today" in lab.wait(run).output
    assert lab.marks("guarded") == []


def test_a_rejected_tool_step_fails_without_a_retry(lab):
    run = lab.start(lab.team("steps: [{id: pay, tool: pay, input: {amount: 1}}]"))
    lab.do.decide(lab.reviews(run)[0].review_id, "reject")
    [task] = lab.wait(run).tasks
    assert (task.error_type, task.retry_count, lab.marks("pay")) == ("rejected", 0, [])


def test_a_direct_call_cannot_escape_approval(lab):
    run = lab.start("one", {"agent": "direct", "input": 9})
    [review] = lab.reviews(run)
    assert lab.marks("pay") == []
    lab.do.decide(review.review_id, "approve")
    [task] = lab.wait(run).tasks
    assert (task.output, task.reasoning, lab.marks("lookup")) == (["value of a", "paid 9"], "it was due", ["a"])


def test_a_review_deep_in_a_delegation_holds_only_its_branch(lab):
    below = [{"delegate": "drafter", "inputs": ["deep"]}]
    run = lab.start("one", {"agent": "caller", "input": [{"delegate": "caller", "inputs": [below, []]}]})
    [review] = lab.reviews(run)
    lab.until_status(run, "succeeded", "caller/caller.1")
    assert statuses(lab.do.show(run))[review.task_key] == "needs_review"
    lab.signal(run, "review", {"review_id": review.review_id, "decision": "approve"})
    assert (review.task_key, lab.wait(run).output) == ("caller/caller.0/drafter.0", [[[["deep"]], []]])


def test_an_edit_that_its_python_type_refuses_is_asked_about_again(lab):
    run = lab.start("billed")
    for key, year in (("biller", 2031), ("review", 2032)):
        lab.do.decide(lab.reviews(run)[0].review_id, "approve", output={"due": "05/01/27"})
        [again] = lab.reviews(run)
        assert (again.agent, "due: Input should be a valid date" in again.question) == (key, True)
        lab.do.decide(again.review_id, "approve", output={"due": f"{year}-01-05"})
    assert lab.wait(run).output == 2032

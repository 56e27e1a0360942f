"""An answer stands only once the model knows how the calls beside it went."""

import json

import pytest

from retinue.testing import Call, Reply

DECLARED = "{name: declared, tools: [lookup, pay, post_invoice, send_mail], delegates: [work]}"
RUNS_ITS_CALLS = [
    "declared",
    "graceful",
    *(pytest.param(name, marks=pytest.mark.slow) for name in ("exhaustive", "consults")),
]


def start(lab, agent):
    team = (
        f"agents: [{DECLARED if agent == 'declared' else agent}, work]\nsteps: [{{id: a, agent: {agent}, input: go}}]"
    )
    return lab.start(lab.team(team))


def answer(agent, text):
    return Call("final_result", **{"output" if agent == "declared" else "response": text})


def start_with_answer_beside(lab, agent, call, *, first=False):
    """The model claims success at once. If it is asked again, it answers with all that it was told."""
    calls = [answer(agent, "done"), call] if first else [call, answer(agent, "done")]
    lab.model.script = lambda ask: calls if ask.turn == 1 else "told: " + " | ".join(ask.news)
    return start(lab, agent)


@pytest.mark.parametrize("agent", RUNS_ITS_CALLS)
@pytest.mark.parametrize(
    ("call", "first", "told"),
    [
        (Call("send_mail", to="a", then="decline"), False, "no such address"),
        (Call("lookup", key="missing"), True, "not found: missing"),
        (Call("send_male", to="a"), False, "Unknown tool"),
        (Call("delegate", agent="work", input="bad"), True, "bad went wrong"),
    ],
    ids=["declined", "raised", "made up", "delegation"],
)
def test_an_answer_beside_a_call_that_fails_does_not_stand(lab, agent, call, first, told):
    assert told in lab.wait(start_with_answer_beside(lab, agent, call, first=first)).output


@pytest.mark.parametrize("agent", RUNS_ITS_CALLS)
@pytest.mark.parametrize(
    ("decision", "given", "told"),
    [("reject", {"reason": "Too much"}, "Too much"), ("approve", {"output": {"amount": 12}}, '{"amount": 12}')],
    ids=["rejected", "edited"],
)
def test_an_answer_beside_a_call_that_a_reviewer_changes_does_not_stand(lab, agent, decision, given, told):
    run = start_with_answer_beside(lab, agent, Call("pay", amount=120))
    lab.do.decide(lab.reviews(run)[0].review_id, decision, **given)
    assert told in lab.wait(run).output
    assert lab.do.why(run, "12").origin == ("reviewer" if decision == "approve" else None)


@pytest.mark.parametrize("agent", ["declared", "graceful"])
def test_an_answer_beside_a_call_that_gets_the_result_of_other_arguments_does_not_stand(lab, agent):
    # The approval of `pay` ends the attempt, so it is a later one that must tell the model.
    turns = [
        Call("post_invoice", number="A", total=1),
        [Call("post_invoice", number="A", total=2), Call("pay", amount=5), answer(agent, "posted 2")],
    ]
    lab.model.script = lambda ask: turns[ask.turn - 1] if ask.turn < 3 else " ".join(ask.news)
    run = start(lab, agent)
    lab.do.decide(lab.reviews(run)[0].review_id, "approve")
    assert ('"total": 1' in lab.wait(run).output, lab.marks("invoice")) == (True, ["1"])
    assert lab.do.verify(run).problems == []


@pytest.mark.parametrize("agent", RUNS_ITS_CALLS)
def test_an_answer_beside_a_call_that_goes_as_asked_stands(lab, agent):
    run = start_with_answer_beside(lab, agent, Call("pay", amount=120))
    lab.do.decide(lab.reviews(run)[0].review_id, "approve", output={"amount": 120})
    assert (lab.wait(run).output, len(lab.model.asks), lab.marks("pay")) == ("done", 1, ["120"])


@pytest.mark.parametrize("agent", ["declared", "graceful"])
def test_the_turn_after_an_answer_that_did_not_stand_may_wait_too(lab, agent):
    turns = [[Call("pay", amount=120), answer(agent, "paid 120")], Call("pay", amount=108), "paid both"]
    lab.model.script = lambda ask: turns[ask.turn - 1]
    run = start(lab, agent)
    for amount in (12, 108):
        lab.do.decide(lab.reviews(run)[0].review_id, "approve", output={"amount": amount})
    assert (lab.wait(run).output, len(lab.model.asks), lab.marks("pay")) == ("paid both", 3, ["12", "108"])


def test_an_answer_beside_a_call_that_the_agent_skips_does_not_stand(lab):
    run = lab.wait(start_with_answer_beside(lab, "early", Call("send_mail", to="a")))
    assert ("Tool not executed" in run.output, lab.marks("mail")) == (True, [])


@pytest.mark.parametrize("agent", ["declared", "graceful"])
@pytest.mark.slow
def test_a_rerun_tells_the_model_of_the_edit_too(lab, agent):
    def script(ask):
        if ask.turn == 1:
            return [Call("pay", amount=120), answer(agent, "paid 120")]
        return Reply(400) if len(lab.model.asks) == 2 else " ".join(ask.news)

    lab.model.script = script
    run = start(lab, agent)
    lab.do.decide(lab.reviews(run)[0].review_id, "approve", output={"amount": 12}, by="ann")
    assert lab.wait(run).status == "failed"
    assert '{"amount": 12}' in lab.wait(lab.do.rerun(run)).output
    assert (lab.model.asks[1].body, lab.marks("pay")) == (lab.model.asks[2].body, ["12"])


def reply_with(calls, stream):
    tool_calls = [
        {"index": index, "id": id, "type": "function", "function": {"name": "send_mail", "arguments": arguments}}
        for index, (id, arguments) in enumerate(calls)
    ]
    message = {"role": "assistant", "tool_calls": tool_calls}
    choice = {"index": 0, "finish_reason": "tool_calls", "delta" if stream else "message": message}
    body = {"id": "1", "object": "chat.completion" + ".chunk" * stream, "created": 1, "model": "m", "choices": [choice]}
    if stream:
        events = f"data: {json.dumps(body)}\n\ndata: [DONE]\n\n"
        return Reply(body=events.encode(), headers={"Content-Type": "text/event-stream"})
    return Reply(body=body)


@pytest.mark.parametrize("agent", ["declared", "graceful", "streamed"])
def test_a_call_that_one_reply_holds_twice_acts_once(lab, agent):
    calls = [
        ("1", '{"to": "twice", "then": ""}'),
        ("1", '{"to": "same id"}'),
        ("1", '{"then":"","to":"twice"}'),
        ("2", '{"to": "two ids"}'),
        ("3", '{"to": "two ids"}'),
    ]
    lab.model.script = lambda ask: reply_with(calls, agent == "streamed") if ask.turn == 1 else Reply(400)
    lab.wait(start(lab, agent))
    assert sorted(lab.marks("mail")) == ["same id", "twice", "two ids", "two ids"]
    asked, *results = lab.model.asks[1].body["messages"][-5:]
    assert [call["id"] for call in asked["tool_calls"]] == [result["tool_call_id"] for result in results]

"""The providers' own clients, in each protocol, streamed and not."""

import json

import pytest
from agents.gateway.clerks import Clerk, program

from retinue.testing import Call, Say

slow = pytest.mark.slow
CLIENTS = [
    ("plain_openai", "chat", "stream"),
    ("plain_openai", "responses", "stream"),
    ("plain_anthropic", "stream"),
    pytest.param(("plain_openai", "chat", "whole"), marks=slow),
    pytest.param(("plain_openai", "responses", "whole"), marks=slow),
    pytest.param(("plain_anthropic", "whole"), marks=slow),
]


def start(lab, client, prompt, gateway):
    name, *arguments = client
    agent = {"name": "clerk", "command": program(name, prompt, *arguments), "gateway": gateway, "max_retries": 0}
    return lab.start(lab.team(json.dumps({"agents": [agent]})), "", model=None)


@pytest.mark.parametrize("client", CLIENTS, ids=" ".join)
def test_an_edit_a_rejection_and_a_replayed_call_reach_the_model(lab, client):
    """The second reply's call has the key of a call that was made, so it is settled after its text has gone out."""
    clerk = Clerk(lab)
    name, *arguments = client
    agent = {"name": "clerk", "command": program(name, "Invoices A1+A2+A3 Z1.", *arguments), "max_retries": 0}
    team = {"agents": [agent | {"gateway": {"approval": "p*"}}], "effect_keys": {"pay": "${{ args.invoice[-1] }}"}}
    run = lab.start(lab.team(json.dumps(team)), "", model=None)
    reviews = {review.proposal["invoice"]: review.review_id for review in lab.reviews(run, 3)}
    assert lab.marks("paid") == []
    lab.do.decide(reviews["A1"], "approve")
    lab.do.decide(reviews["A2"], "reject", reason="No.")
    lab.do.decide(reviews["A3"], "approve", output={"invoice": "B3"})
    view = lab.wait(run)
    assert (view.error, view.output.removeprefix("Paying. ")) == (
        None,
        "receipt-A1 rejected receipt-B3 came to 4817.25",
    )
    assert (lab.marks("paid"), clerk.repeated()) == (["A1", "B3"], [])
    assert view.usage.input_tokens + view.usage.output_tokens == lab.model.tokens
    assert view.usage.usd > 0


@slow
def test_a_history_that_the_provider_holds_is_resumed(lab):
    lab.model.strict, earlier = False, []  # the scripted server stores nothing, so a result seems to answer no call

    def script(ask):
        earlier.append((ask.body.get("previous_response_id"), ask.news))
        return Call("pay", invoice=f"A{len(earlier)}") if len(earlier) < 3 else Say("done")

    lab.model.script = script
    try:
        run = start(lab, ("plain_openai", "responses", "stored"), "go", {"approval": "pay"})
        lab.do.decide(lab.reviews(run)[0].review_id, "approve")
        lab.do.decide(lab.reviews(run)[0].review_id, "approve")
        assert (lab.wait(run).output, lab.marks("paid")) == ("done", ["A1", "A2"])
    finally:
        lab.model.strict = True
    assert [news for _, news in earlier] == [["go"], ["receipt-A1 for 4817.25"], ["receipt-A2 for 4817.25"]]
    assert len({previous for previous, _ in earlier}) == 3

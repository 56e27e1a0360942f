"""The commands decide only what was meant, and show afterwards what was decided."""

import json
import os

import pytest
from pydantic import RootModel

from retinue import RetinueError

PAYMENT = "steps: [{id: pay, tool: pay, input: {amount: 120}}]"
DRAFTS = "steps: [{id: draft, agent: same, review: always, for_each: '${{ input }}'}]\nagents: [same]"


def test_a_null_edit_is_refused_and_an_edit_is_shown_afterwards(lab):
    run = lab.start(lab.team(PAYMENT))
    name = lab.reviews(run)[0].review_id
    for command in (["approve", name], ["decide", name, "approve"]):
        assert "--output cannot be null" in lab.cli(*command, "--output", "null", status=2).stderr
    lab.cli("approve", name, "--output", '{"amount": 12}', "--by", "ann")
    assert lab.wait(run).output == "paid 12"
    for command in (["reviews", run, "--decided"], ["show", run, "pay"]):
        printed = "".join(lab.cli(*command).stdout.split())
        assert "approvewithaneditbyann" in printed and 'editedto{"amount":12}' in printed
    [review] = lab.json("reviews", run, "--decided")
    assert (review["proposal"], review["output"]) == ({"amount": 120}, {"amount": 12})


def test_an_empty_edit_is_never_taken_for_the_proposal(lab):
    edits = ["", {}, [], 0, False]
    run = lab.start(lab.team(DRAFTS), [120, 121, 122, 123, 124])
    reviews = sorted(lab.reviews(run, len(edits)), key=lambda review: review.proposal)
    for null in (RootModel[None](None), float("nan")):
        with pytest.raises(RetinueError, match="would be null"):
            lab.do.decide(reviews[0].review_id, "approve", output=null)
    lab.cli("approve", reviews[0].review_id, "--output", "")
    for review, edit in zip(reviews[1:], edits[1:], strict=True):
        lab.do.decide(review.review_id, "approve", output=edit)
    assert json.dumps(lab.wait(run).output) == json.dumps(edits)


def test_a_tool_does_not_run_on_emptied_arguments(lab):
    [review] = lab.reviews(run := lab.start(lab.team(PAYMENT)))
    for edit in ("", [], {}):
        with pytest.raises(RetinueError, match="does not fit"):
            lab.do.decide(review.review_id, "approve", output=edit)
    assert lab.do.reviews(run) == [review]


def test_an_edit_is_masked_like_its_proposal(lab):
    [review] = lab.reviews(lab.start("signed_off", {"text": "hi"}))
    lab.do.decide(review.review_id, "approve", output="Hi ann@example.org")
    shown = [lab.do.review(review.review_id, reveal=reveal).output for reveal in (False, True)]
    assert shown == ["Hi [email]", "Hi ann@example.org"]


def test_an_edit_of_the_printed_proposal_keeps_the_values_that_were_masked(lab):
    team = lab.team("agents: [same]\nsteps: [{id: draft, agent: same, review: always, input: '${{ input }}'}]")
    lab.reviews(run := lab.start(team, {"to": "ann@example.org", "amount": 120}))
    [review] = lab.json("reviews", run)
    approve = ["approve", review["review_id"], "--output"]
    assert "would be lost" in lab.cli(*approve, '{"to": "Ann <[email]>", "amount": 12}', status=2).stderr
    lab.cli(*approve, json.dumps(review["proposal"] | {"amount": 12}))
    assert lab.wait(run).output == {"to": "ann@example.org", "amount": 12}


@pytest.mark.slow
def test_null_is_a_result_for_an_unknown_effect(lab):
    run = lab.start("one", {"agent": "caller", "input": [{"tool": "send_mail", "to": "desk", "then": "raise"}]})
    lab.cli("decide", lab.reviews(run)[0].review_id, "happened", "--output", "null")
    assert lab.wait(run).output == [None]


@pytest.mark.slow
def test_a_withdrawn_review_names_nobody(lab):
    lab.reviews(run := lab.start(lab.team(PAYMENT)))
    lab.do.cancel(run)
    lab.wait(run)
    assert "decided    cancelled, 20" in lab.cli("reviews", run, "--decided").stdout


@pytest.mark.parametrize(("typed", "status", "left"), [(b"y\n", 0, [2]), (b"\n", 1, [1, 2])])
def test_all_at_a_terminal_decides_only_what_it_has_shown(lab, terminal, typed, status, left):
    team = lab.team("""
        agents: [caller]
        steps:
          - id: pay
            agent: caller
            for_each: [[{tool: pay, amount: 1}], [{wait: later}, {tool: pay, amount: 2}]]
    """)
    lab.reviews(run := lab.start(team))
    (keyboard, streams), printed = terminal, b""
    command = lab.spawn("approve", "--all", run, **streams)
    while b"[y/N]" not in printed:
        printed += os.read(keyboard, 4096)
        assert b": approve" not in printed
    assert b'"amount": 1' in printed and b"Approve 1 review?" in printed
    lab.mark("later")
    lab.reviews(run, 2)
    os.write(keyboard, typed)
    assert (command.wait(), [review.proposal["amount"] for review in lab.do.reviews(run)]) == (status, left)


@pytest.mark.slow
def test_all_with_yes_does_not_ask(lab, terminal):
    lab.reviews(run := lab.start(lab.team(PAYMENT)))
    assert lab.spawn("reject", "--all", run, "--yes", **terminal[1]).wait() == 0
    assert lab.wait(run).status == "failed"

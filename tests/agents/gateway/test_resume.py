"""What a program gets after it has been killed and started again."""

import json

import pytest
from agents.gateway.clerks import Clerk, Wrapped, program, team
from lab import attempts

from retinue.testing import Call, Reply, Say


def killed(lab, given, hold, *options):
    clerk = Clerk(lab, hold)
    wrapped = Wrapped(lab, program("bare"), *options, stdin=given).start().kill_when(clerk.hold.reached.is_set)
    clerk.hold.release()
    return clerk, wrapped


def paused_and_resumed(lab, name, given, hold):
    """A pause ends the program as a kill does, and is quicker. The held turn's tools have not been handed out."""
    clerk = Clerk(lab, hold)
    run = lab.start(name, given)
    clerk.hold.wait()
    lab.do.pause(run)
    clerk.hold.release()
    lab.until_status(run, "paused", "clerk")
    lab.do.resume(run)
    return clerk, run


@pytest.mark.slow
def test_conversations_in_turn_resume_though_their_instructions_name_the_time(lab):
    given = {"prompts": ["Invoices A1.", "Invoices B1+B2 B3."], "instructions": "It is {now}, pid {pid}, in {tmp}/x."}
    clerk, wrapped = killed(lab, given, "B 2")
    assert wrapped.start().output().splitlines()[1] == "receipt-B1 receipt-B2 receipt-B3 came to 4817.25"
    assert (lab.marks("paid"), clerk.repeated()) == (["A1", "B1", "B2", "B3"], ["B 2"])
    assert attempts(lab.do.show(wrapped.id).tasks[0]) == ["interrupted", "succeeded"]


def test_a_kill_inside_the_tools_of_two_conversations_opens_a_review_for_each(lab):
    clerk = Clerk(lab)
    lab.mark("hold-A2"), lab.mark("hold-B2")
    wrapped = Wrapped(lab, program("bare"), stdin={"prompts": ["Invoices A1 A2 A3.", "Invoices B1 B2."], "at_once": 2})
    wrapped.start().kill_when(lambda: len(lab.marks("paid")) == 4).start()
    decided = []
    while len(decided) < 2:
        for review in wrapped.reviews():
            decided.append((review.kind, review.proposal["invoice"]))
            lab.do.decide(review.review_id, "happened", output=f"receipt-{review.proposal['invoice']}")
    assert sorted(decided) == [("unknown_effect", "A2"), ("unknown_effect", "B2")]
    assert [line.split()[:2] for line in wrapped.output().splitlines()] == [
        ["receipt-A1", "receipt-A2"],
        ["receipt-B1", "receipt-B2"],
    ]
    assert (sorted(lab.marks("paid")), clerk.repeated()) == (["A1", "A2", "A3", "B1", "B2"], [])


def test_order_18_does_not_get_the_turns_of_order_17(lab, monkeypatch):
    monkeypatch.setitem(lab.env, "ORDER", "17")
    _, wrapped = killed(lab, {"prompts": ["Invoices A1 A2."], "instructions": "Order {env[ORDER]}, at {now}."}, "A 2")
    monkeypatch.setitem(lab.env, "ORDER", "18")
    [review] = wrapped.start().reviews()
    assert (lab.model.asks[-1].turn, review.earlier[0].arguments, lab.marks("paid")) == (1, {"invoice": "A1"}, ["A1"])
    assert "was not resumed" in wrapped.stderr
    assert any("was not resumed" in finding.message for finding in lab.do.explain(wrapped.id).findings)
    wrapped.process.kill()


def test_equal_openings_are_counted(lab):
    clerk, run = paused_and_resumed(
        lab, team(lab), {"prompts": ["Invoices A1.", "Invoices A1.", "Invoices B1."]}, "B 1"
    )
    assert (lab.wait(run).error, lab.marks("paid")) == (None, ["A1", "A1", "B1"])
    assert clerk.asked == {"A 1": 2, "A 2": 2, "B 1": 1, "B 2": 1}


@pytest.mark.parametrize(
    "given",
    [{"prompts": [["Invoices A1 A2.", "Invoices B1 B2."]]}, {"prompts": ["Invoices B1 B2."], "keeps": "marks/h"}],
)
def test_the_model_gets_each_turn_once_over_several_user_turns_and_with_a_history_that_the_program_keeps(lab, given):
    clerk, run = paused_and_resumed(lab, team(lab), given, "B 2")
    assert (lab.wait(run).output, clerk.repeated()) == ("receipt-B1 receipt-B2 came to 4817.25", [])
    results = [message["content"][8:10] for message in lab.model.asks[-1].body["messages"] if message["role"] == "tool"]
    assert results == lab.marks("paid") == sorted(set(results))


def test_replay_runs_the_read_tools_again_and_no_turn(lab):
    name = team(lab, {"resume": "replay", "effects": {"p*": "read"}})
    clerk, run = paused_and_resumed(lab, name, {"prompts": ["Invoices A1 A2."]}, "A 2")
    assert (lab.wait(run).error, lab.marks("paid"), clerk.repeated()) == (None, ["A1", "A1", "A2"], [])


def test_an_explicit_once_asks_before_the_program_starts_again(lab):
    _, run = paused_and_resumed(lab, team(lab, effect="once"), {"prompts": ["Invoices A1."]}, "A 1")
    [review] = lab.reviews(run)
    assert ("Start it again?" in review.question, lab.marks("paid")) == (True, [])
    lab.do.decide(review.review_id, "approve")
    assert (lab.wait(run).error, lab.marks("paid")) == (None, ["A1"])


def test_a_last_call_that_carries_the_answer_needs_no_result(lab):
    lab.model.script = lambda ask: Call("submit", invoice="A1")
    view = lab.run(team(lab), {"prompts": ["go"]})
    assert (json.loads(view.output), lab.do.reviews(view.run_id)) == ({"invoice": "A1"}, [])


@pytest.mark.parametrize("tool", ["final_result", "submit"])
def test_an_answer_does_not_stand_on_a_call_that_is_rejected(lab, tool):
    lab.model.script = lambda ask: (
        [Call("pay", invoice="A1"), Call(tool, invoice="paid")] if ask.turn == 1 else ask.news[0]
    )
    run = lab.start(team(lab, {"approval": "pay"}), {"prompts": ["go"]})
    lab.do.decide(lab.reviews(run)[0].review_id, "reject", reason="No.")
    assert (lab.wait(run).output.endswith(": No."), lab.marks("paid")) == (True, [])


def test_a_call_that_one_reply_holds_twice_is_handed_out_once(lab):
    call = {"id": "same", "type": "function", "function": {"name": "pay", "arguments": '{"invoice": "A1"}'}}
    twice = Reply(body={"choices": [{"message": {"role": "assistant", "tool_calls": [call, call]}}]})
    lab.model.script = lambda ask: twice if ask.turn == 1 else "done"
    assert (lab.run(team(lab), {"prompts": ["go"]}).output, lab.marks("paid")) == ("done", ["A1"])


def test_a_rewritten_history_and_tools_in_text_are_pointed_out(lab):
    def script(ask):
        paid = len(lab.marks("paid"))
        return Call("pay", invoice=f"A{paid}") if paid < 3 else Say("Action: pay\nAction Input: {}")

    lab.model.script = script
    view = lab.run(team(lab), {"prompts": ["go"], "window": 2})
    assert [len(ask.body["messages"]) for ask in lab.model.asks] == [2, 4, 4, 4]
    found = " ".join(finding.message for finding in lab.do.explain(view.run_id).findings)
    assert ("rewrote its history" in found, "out of the model's text" in found) == (True, True)

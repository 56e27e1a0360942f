"""`ask_person`: an agent's question stands in the inbox, and the answer is the tool's result."""

import os

import pytest
from lab import MODELS, until

from retinue import RetinueError
from retinue.cli.messages import read_answer
from retinue.testing import Call

ASKER = "agents: [{name: a, tools: [ask_person]}]"


def asking(**arguments):
    return lambda ask: Call("ask_person", **arguments) if ask.turn == 1 else ask.news[0]


@pytest.mark.parametrize(
    "protocol", ["chat", *(pytest.param(name, marks=pytest.mark.slow) for name in list(MODELS)[1:])]
)
def test_a_question_is_answered_once(lab, protocol):
    lab.model.script = asking(question="How many crates?", schema={"type": "integer"}, call_reason="Not in the order.")
    run = lab.start(lab.team(ASKER), "Order crates.", model=MODELS[protocol])
    [question] = lab.reviews(run)
    assert (question.kind, question.question, question.reasoning) == (
        "question",
        "How many crates?",
        "Not in the order.",
    )
    assert f"retinue answer {question.review_id} ANSWER" in lab.cli("reviews", run).stdout
    for decision, output, cause in [
        ("approve", None, "is a question"),
        ("answer", None, "empty"),
        ("answer", "x", "fit"),
    ]:
        with pytest.raises(RetinueError, match=cause):
            lab.do.decide(question.review_id, decision, output=output)
    lab.cli("answer", question.review_id, "7315", "--by", "ann")
    assert lab.wait(run).output == "7315"
    why = lab.do.why(run, "7315")
    assert (why.origin, why.path[-1].description) == ("reviewer", "answered by ann")
    assert not lab.do.verify(run).problems
    assert lab.wait(lab.do.fork(run, model="openai-chat:other", refresh=True)).output == "7315"


def test_the_model_is_told_why_there_is_no_answer(lab):
    calls = [
        Call("ask_person", question="Well?", schema={"type": "text"}),
        Call("ask_person", question="Quick?", deadline="10ms"),
        Call("ask_person", question="Sure?"),
    ]
    lab.model.script = lambda ask: calls[ask.turn - 1] if ask.turn <= len(calls) else "done"
    run = lab.start(lab.team(ASKER))
    [last] = until(lambda: [review for review in lab.do.reviews(run) if review.question == "Sure?"])
    lab.do.decide(last.review_id, "reject", by="ann", reason="Ask the buyer.")
    assert lab.wait(run).output == "done"
    told = [ask.news[0] for ask in lab.model.asks[1:]]
    assert ["no type 'text'" in told[0], "Nobody answered" in told[1], "ann: Ask the buyer." in told[2]] == [True] * 3


def test_only_an_agent_that_names_the_tool_has_it(lab):
    (lab.project / "plain.md").write_text("---\nname: plain\n---\nHelp.\n")
    lab.model.script = lambda ask: "done"
    lab.run("plain.md", {"prompt": "Hello"})
    assert "read" in lab.model.asks[0].tools
    assert not {"ask_person", "receive"} & set(lab.model.asks[0].tools)


def test_a_masked_choice_stands_for_its_value(lab):
    given = {"question": "To whom?", "schema": {"enum": ["ada@example.org", "nobody"]}}
    run = lab.start(lab.team("steps: [{id: who, tool: ask_person}]"), given)
    [question] = lab.reviews(run)
    assert question.answer_schema == {"enum": ["[email]", "nobody"]}
    lab.do.decide(question.review_id, "answer", output="[email]", from_masked=True)
    assert lab.wait(run).output == "ada@example.org"


def test_a_function_receives_and_asks(lab):
    run = lab.start(lab.team("agents: [haggler]"))
    lab.do.send(run, "offer", {"price": 12})
    [question] = lab.reviews(run)
    lab.do.decide(question.review_id, "answer", output=False)
    assert (question.question, lab.wait(run).output) == ("Take 12?", [12, "none", False])


def test_an_agent_of_the_users_own_asks(lab):
    lab.model.script = asking(question="Which colour?")
    run = lab.start(lab.team("agents: [chatty]"), "Paint it.")
    lab.do.decide(lab.reviews(run)[0].review_id, "answer", output="Teal")
    assert (lab.wait(run).output, len(lab.model.asks)) == ("Teal", 2)


@pytest.mark.parametrize(
    ("typed", "schema", "meant"),
    [
        ("42", {"type": "string"}, "42"),
        ("{not JSON", {"type": "string"}, "{not JSON"),
        ("42", {"type": "integer"}, 42),
        (" Yes\r\n", {"type": "boolean"}, True),
        ("GOLD", {"enum": ["gold", "1"]}, "gold"),
        ("2", {"enum": [1, 2]}, 2),
        ("null", {"type": ["string", "integer"]}, "null"),
        ('{"a": 1}', {"type": "object"}, {"a": 1}),
    ],
)
def test_a_typed_answer_takes_the_type_of_its_schema(typed, schema, meant):
    assert read_answer(typed, schema) == meant


def test_an_answer_from_a_pipe_is_read_once():
    reading, writing = os.pipe()
    os.write(writing, b'{"a": 1}')
    os.close(writing)
    with open(reading):
        assert read_answer(f"@/dev/fd/{reading}", {"type": "object"}) == {"a": 1}

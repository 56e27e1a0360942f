"""`why`, on real runs."""

import pytest

from retinue.testing import Answer, Call

CHAIN = """
agents:
  - {name: a, instructions: a, delegates: [b]}
  - {name: b, instructions: b, delegates: [c]}
  - {name: c, instructions: c, delegates: [d]}
  - {name: d, instructions: d, tools: [repeat]}
steps: [{id: top, agent: a, prompt: "Report on ${{ input.year }}"}]
"""

ONE = """
agents: [{name: solo, instructions: "The VAT is 19 percent.", tools: [echo, repeat, send_mail, read, pay]%s}]
steps: [{id: solo, agent: solo, prompt: go}]
"""


def hops(trail):
    return [(hop.task_key, hop.kind) for hop in trail.path]


def turns(*said):
    return lambda ask: said[ask.turn - 1]


def test_an_invented_figure_is_flagged_three_delegations_deep(lab):
    def script(ask):
        me = ask.instructions[0]
        if ask.turn == 1 and me == "d":
            return Call("repeat", text="1", times=4, call_reason="to get the ships")
        if ask.turn == 1:
            return Call("delegate", agent=chr(ord(me) + 1), input=ask.prompt, call_reason=f"{me} is busy")
        return Answer("In 2024, 1,111 ships earned 7,654.30" if me == "d" else ask.news[0], f"{me} says so")

    lab.model.script = script
    run = lab.run(lab.team(CHAIN), {"year": 2024}).run_id
    deep = "top/b.0/c.0/d.0"

    listed = lab.do.why(run)
    assert (listed.figures, [(f.text, f.origin, f.path[-1].task_key) for f in listed.unsourced]) == (
        3, [("7,654.30", "model", deep)],
    )  # fmt: skip
    assert "7,654.30 comes from the model of top/b.0/c.0/d.0, which had no source" in lab.cli("why", run).stdout
    assert [(f.topic, f.task_key, f.detail) for f in lab.do.explain(run).findings] == [("output", deep, "7,654.30")]

    true = lab.json("why", run, "1111")
    end = true["path"][-1]
    assert (true["origin"], end["task_key"], end["name"], end["attempt"]) == ("tool", deep, "repeat", 1)
    assert (end["arguments"], end["reasoning"]) == ({"text": "1", "times": 4}, "to get the ships")
    assert [hop["reasoning"] for hop in true["path"] if hop["kind"] == "output"][1:] == [f"{n} says so" for n in "abcd"]

    given = lab.do.why(run, "2024")
    assert (given.origin, hops(given)[-2:]) == ("input", [("top", "input"), ("", "input")])
    assert [hop.reasoning for hop in given.path if hop.kind == "delegation"] == [f"{n} is busy" for n in "cba"]
    assert (lab.do.why(run, "20").origin, lab.do.why(run, "20").path) == (None, [])
    assert hops(lab.do.why(run, "7654.3", key=deep)) == [(deep, "output"), (deep, "model")]

    fork = lab.wait(lab.do.fork(run))
    assert all(task.reused for task in fork.tasks)
    for text in ("1111", "2024", "7654.3"):
        assert hops(lab.do.why(fork.run_id, text)) == hops(lab.do.why(run, text))


def test_a_made_up_value_stays_made_up_when_a_tool_echoes_it(lab):
    lab.model.script = turns(
        Call("echo", value="5150"), Call("send_mail", to="77"), Call("repeat", text="7", times=2), "5150 77 19"
    )
    run = lab.run(lab.team(ONE % "")).run_id
    echoed, stored = lab.do.why(run, "5150"), lab.do.why(run, "77")
    assert (echoed.origin, [kind for _, kind in hops(echoed)]) == (
        "model",
        ["output", "output", "model", "tool", "model"],
    )
    assert [trail.origin for trail in stored.candidates] == ["model"]
    assert hops(lab.do.why(run, "19"))[-1] == ("solo", "definition")
    assert [figure.text for figure in lab.do.why(run).unsourced] == ["5150", "77"]


def test_text_is_traced_and_masked_however_it_was_typed(lab):
    typed = "營收\uff11\uff0c\uff12\uff10\uff10萬元\uff0c電話\uff1a2345\u00a06789"
    lab.model.script = lambda ask: "营收0.12亿元\uff0c利润300万元"
    run = lab.run(lab.team("agents: [{name: a}]"), typed).run_id
    traced = lab.json("why", run, "1,200万元")
    assert (traced["origin"], traced["path"][-1]["excerpt"]) == ("input", typed[:-9] + "[phone]")
    assert [figure.text for figure in lab.do.why(run).unsourced] == ["300万"]
    assert "6789" not in str([event.payload["input"]["summary"] for event in lab.events(run, "task_created")])


def test_a_value_that_the_writer_never_saw_is_not_its_source(lab):
    team = """
    agents: [{name: writer}]
    steps:
      - {id: find, tool: repeat, input: {text: "8", times: 3}}
      - {id: write, agent: writer, prompt: guess, after: [find]}
    """
    lab.model.script = lambda ask: "It is 888"
    assert [trail.origin for trail in lab.do.why(lab.run(lab.team(team)).run_id, "888").candidates] == ["model"]


def test_all_candidates_are_listed(lab):
    team = """
    steps:
      - {id: find, tool: repeat, for_each: [1, 2, 3], input: {text: "8", times: 3}}
    output: ${{ steps.find }}
    """
    run = lab.run(lab.team(team)).run_id
    assert sorted(t.path[-1].task_key for t in lab.do.why(run, "888").candidates) == ["find.0", "find.1", "find.2"]
    cut = lab.do.why(run, "888", limit=2)
    assert (len(cut.candidates), cut.more_candidates) == (2, True)


@pytest.mark.parametrize("forked", [False, True])
def test_a_reviewer_is_the_origin_only_of_what_they_changed(lab, forked):
    lab.model.script = lambda ask: "300 ships, 40 ports" if ask.turn == 1 else "300 ships, 41 ports"
    run = lab.start(lab.team(ONE % ", review: always"))
    lab.do.decide(lab.reviews(run)[0].review_id, "revise", reason="It is 41 ports", by="first")
    lab.do.decide(lab.reviews(run)[0].review_id, "approve", output="300 ships, 41 ports, 9 docks", by="second")
    lab.wait(run)
    run = lab.wait(lab.do.fork(run)).run_id if forked else run
    found = {text: lab.do.why(run, text) for text in ("300", "41", "9")}
    assert {text: (why.origin, why.path[-1].name) for text, why in found.items()} == {
        "300": ("model", "openai-chat:scripted"), "41": ("reviewer", "first"), "9": ("reviewer", "second"),
    }  # fmt: skip


def test_edited_arguments_and_replaced_outputs_come_from_a_person(lab):
    lab.model.script = lambda ask: Call("pay", amount=10) if ask.turn == 1 else ask.news[0]
    run = lab.start(lab.team(ONE % ""))
    lab.do.decide(lab.reviews(run)[0].review_id, "approve", output={"amount": 25}, by="ops")
    assert lab.wait(run).output == "paid 25"
    assert (lab.do.why(run, "25").origin, lab.do.why(run, "25").path[-1].name) == ("reviewer", "ops")
    fork = lab.wait(lab.do.fork(run, outputs={"solo": "paid 26"})).run_id
    assert "given to the fork by" in lab.do.why(fork, "26").path[-1].description


def test_artifacts_lead_to_their_writer_or_to_the_file_given(lab):
    team = """
    agents: [caller, {name: reader, tools: [read]}]
    steps:
      - {id: note, agent: caller, input: [{write: notes.md, content: "${{ input.note }}"}]}
      - {id: sum, agent: reader, prompt: go, after: [note]}
    """
    reads = [Call("read", path="notes.md"), Call("read", path="given.txt")]
    lab.model.script = lambda ask: reads if ask.turn == 1 else " ".join(ask.news)
    run = lab.run(lab.team(team), {"note": "新的夜间航线"}, files={"given.txt": b"\xef\xbb\xbf84 cabins\r\n"}).run_id
    assert hops(lab.do.why(run, "夜间航线"))[3:] == [
        ("sum", "artifact"), ("note", "artifact"), ("note", "input"), ("", "input"),
    ]  # fmt: skip
    filed = lab.do.why(run, "84")
    assert (filed.origin, filed.path[-1].kind, filed.path[-1].name) == ("input", "file", "given.txt")


def test_code_is_the_origin_of_what_it_computes(lab):
    run = lab.run("one", {"agent": "flaky", "input": 1}).run_id
    assert hops(lab.do.why(run, "2")) == [("", "output"), ("flaky", "output"), ("flaky", "code")]


def test_a_python_team_is_followed_through_children_and_tools(lab):
    inner = [{"tool": "repeat", "text": "6", "times": 3}]
    run = lab.run("one", {"agent": "caller", "input": [{"delegate": "caller", "inputs": [inner]}]}).run_id
    assert hops(lab.do.why(run, "666"))[1:] == [
        ("caller", "output"), ("caller/caller.0", "output"), ("caller/caller.0", "tool"),
    ]  # fmt: skip


def test_a_value_that_was_dropped_is_found_where_it_was_last(lab):
    lab.model.script = turns(Call("repeat", text="3", times=3), "nothing found")
    lost = lab.do.why(lab.run(lab.team(ONE % "")).run_id, "333")
    assert (lost.in_output, lost.origin, hops(lost)) == (False, "tool", [("solo", "tool")])


@pytest.mark.slow
def test_a_figure_has_a_source_although_its_first_match_has_none_or_comes_late(lab):
    lab.model.script = lambda ask: "It was 7731 or 5519."
    team = """
    agents: [{name: guesser}, same]
    steps:
      - {id: guess, agent: guesser, prompt: Guess}
      - {id: each, agent: same, for_each: "${{ input }}", after: guess}
    output: ["${{ steps.guess }}", "${{ steps.each[-2:] }}"]
    """
    run = lab.run(lab.team(team), [*["nothing"] * 200, "7731", "8842"]).run_id
    answer = lab.do.why(run)
    assert (answer.figures, [figure.text for figure in answer.unsourced]) == (3, ["5519"])

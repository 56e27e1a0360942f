"""Threads: runs that follow one another, and agents that remember."""

import json
import uuid

import pytest
from lab import MODELS, Hold, until
from office import picture

from retinue import RetinueError
from retinue.testing import Call, Say

GATED = """
steps: [{id: gate, wait: go}]
output: ${{ (run.previous or '') + steps.gate }}
"""


@pytest.fixture
def thread():
    return f"case {uuid.uuid4().hex[:8]}"


def test_runs_take_turns_and_see_the_last_good_output(lab, thread):
    team = lab.team(GATED)
    a, b, c, d = runs = [lab.start(team, thread=thread) for _ in range(4)]
    for run, letter in zip(runs[:0:-1], "dcb", strict=True):
        lab.do.send(run, "go", 0 if run == c else letter)  # a number fails the run
    until(lambda: lab.do.status(b).status == "running")
    assert (lab.do.status(b).queued_behind, lab.do.show(b).tasks) == (a, [])
    assert f"It waits for run {a} of its thread" in lab.do.explain(b).summary
    lab.do.send(a, "go", "a")
    assert [lab.wait(run).output for run in runs] == ["a", "ab", None, "abd"]
    assert [run["run_id"] for run in lab.json("runs", "--thread", thread)] == [d, c, b, a]


def test_reruns_and_forks_keep_what_they_followed(lab, thread):
    first, second, third = (lab.run("tally", {"add": add}, thread=thread) for add in (100, 20, 3))
    assert (third.output, third.thread) == (123, thread)
    unchanged = lab.run("tally", {"add": 0}, thread=thread)
    assert lab.do.why(unchanged.run_id, "123").path[-1].description == f"the output of run {third.run_id}"
    lab.history(first.run_id)
    assert lab.do.forget(first.run_id).shared_with == [second.run_id, third.run_id, unchanged.run_id]
    assert lab.wait(lab.do.rerun(second.run_id)).output == 120
    fork = lab.wait(lab.do.fork(second.run_id, {"add": 50}))
    assert (fork.output, fork.thread, lab.run("tally", {"add": 0}, thread=thread).output) == (150, None, 123)
    assert not lab.do.verify(fork.run_id).problems
    with pytest.raises(RetinueError, match="a fork is in none"):
        lab.do.fork(second.run_id, thread=thread)
    with pytest.raises(RetinueError, match="cannot name a thread"):
        lab.start("tally", {"add": 1}, thread="")


def test_a_cancelled_run_gives_way_and_a_run_with_no_thread_is_warned(lab, thread):
    team = lab.team(GATED)
    a, b, c = (lab.start(team, thread=thread) for _ in range(3))
    lab.do.send(c, "go", "c")
    lab.do.cancel(b)
    lab.do.cancel(a)
    assert lab.wait(c).output == "c"
    assert "Without --thread NAME" in lab.cli("run", team, "--detach").stderr
    assert "Warning" not in lab.cli("run", team, "--detach", "--thread", thread).stderr


def test_a_schedule_is_a_thread_that_keeps_its_overlap(lab):
    team = lab.team(GATED)
    lab.do.create_schedule(team, "@yearly", overlap="skip")
    try:
        first = lab.cli("schedule", "trigger", team).stdout.strip()
        assert "still open" in lab.cli("schedule", "trigger", team, status=2).stderr
    finally:
        lab.do.remove_schedule(team)
    until(lambda: lab.do.runs(thread=team))
    by_hand = lab.start(team, thread=team)
    lab.do.send(by_hand, "go", "b")
    lab.do.send(first, "go", "a")
    assert lab.wait(by_hand).output == "ab"


@pytest.mark.slow
@pytest.mark.parametrize("overlap", ["allow", "queue"])
def test_a_second_trigger_goes_by_the_overlap(lab, overlap):
    team = lab.team(GATED)
    lab.do.create_schedule(team, "@yearly", overlap=overlap, thread=f"{team} too")
    try:
        first, second = lab.do.trigger_schedule(team), lab.do.trigger_schedule(team)
        assert (second is None) == (overlap == "queue")
        until(lambda: len(lab.do.runs(team=team)) == 1 + bool(second))
        if second:
            lab.do.send(second, "go", "b")
            assert lab.wait(second).output == "b"  # while the first is still open
        else:
            lab.do.send(first, "go", "a")
            second = until(lambda: lab.do.runs(thread=f"{team} too")[:-1])[0].run_id
            lab.do.send(second, "go", "b")
            assert lab.wait(second).output == "ab"
    finally:
        lab.do.remove_schedule(team)


def shouting(ask):
    return Call("shout", text=ask.news[-1]) if ask.news[-1].islower() else f"Heard {ask.news[-1]}"


AGENTS = {"declared": "agents: [{name: a, remember: true, tools: [shout]}]", "own": "agents: [chatty]"}


@pytest.mark.parametrize(
    "protocol", ["chat", *(pytest.param(name, marks=pytest.mark.slow) for name in list(MODELS)[1:])]
)
@pytest.mark.parametrize("agent", AGENTS)
def test_an_agent_goes_on_with_its_conversation(lab, thread, agent, protocol):
    lab.model.script, team, model = shouting, lab.team(AGENTS[agent]), MODELS[protocol]
    runs = [lab.run(team, word, thread=thread, model=model) for word in ("alpha", "bravo")]
    assert [run.output for run in runs] == ["Heard ALPHA", "Heard BRAVO"]
    last = lab.model.asks[-1]
    assert (last.turn, last.prompt, "Heard ALPHA" in json.dumps(last.body)) == (4, "alpha", True)
    assert json.dumps(last.body).count("Be brief.") == (agent == "own")

    lab.wait(lab.do.fork(runs[1].run_id, "charlie"))
    assert (lab.model.asks[-1].turn, "BRAVO" in json.dumps(lab.model.asks[-1].body)) == (4, False)
    lab.run(team, "delta", model=model)
    assert lab.model.asks[-1].turn == 2


def test_only_an_agent_that_asks_remembers_and_it_hears_of_an_edit(lab, thread):
    lab.model.script = lambda ask: "draft"
    team = lab.team("""
        agents: [{name: a, remember: true, instructions: A, review: {when: "${{ input == 'one' }}"}}, {name: b}]
        steps: [{id: a, agent: a, when: "${{ input != 'skip' }}"}, {id: b, agent: b, after: a}]
    """)
    first = lab.start(team, "one", thread=thread)
    lab.do.decide(lab.reviews(first)[0].review_id, "approve", output="edited")
    lab.start(team, "skip", thread=thread)
    lab.run(team, "three", thread=thread)
    a, b = lab.model.asks[-2:]
    assert (a.turn, a.news[-2].endswith("edited"), a.news[-1], b.turn) == (2, True, "three", 1)


@pytest.mark.slow
@pytest.mark.parametrize("agent", AGENTS)
def test_a_long_thread_stays_within_the_context(lab, thread, agent):
    def script(ask):
        if ask.instructions.startswith("You summarize"):
            return Say("Earlier: many words.")
        return Call("shout", text="word " * 500) if "number" in ask.news[-1] else "done"

    lab.model.script, lab.model.context_tokens, team = script, 4000, lab.team(AGENTS[agent])
    for number in range(10):
        assert lab.run(team, f"number {number}", thread=thread).output == "done"
        assert f"number {number}" in json.dumps(lab.model.asks[-1].body)
    last = json.dumps(lab.model.asks[-1].body)
    assert (last.count("Earlier: many words."), "number 0" in last) == (1, False)


@pytest.mark.slow
@pytest.mark.parametrize("agent", AGENTS)
def test_a_hint_is_remembered_in_its_place(lab, thread, agent):
    hold = Hold()
    lab.model.script = lambda ask: (hold(), Call("shout", text="x"))[1] if ask.turn == 1 else "done"
    first = lab.start(team := lab.team(AGENTS[agent]), "one", thread=thread)
    hold.wait()
    lab.do.tell(first, lab.do.show(first).tasks[0].key, "Mind the tide.")
    hold.release()
    lab.run(team, "two", thread=thread)
    *_, hinted, later = (ask.body["messages"] for ask in lab.model.asks)
    assert ("Mind the tide." in str(hinted[-1]), later[: len(hinted)]) == (True, hinted)


@pytest.mark.slow
@pytest.mark.parametrize(("most_bytes", "remembered"), [(2**20, 1), (100, 0)])
def test_an_image_is_remembered_while_the_conversation_is_small(new_lab, most_bytes, remembered):
    lab = new_lab()
    lab.start_ready_worker(constants={"_MOST_BYTES_WITH_FILES": most_bytes})
    lab.model.script = lambda ask: "seen"
    team = lab.team("""
        agents: [{name: a, remember: true}]
        steps: [{id: look, agent: a, prompt: Look., attach: "${{ input.photo | default(null) }}"}]
    """)
    (lab.project / "photo.png").write_bytes(picture())
    lab.cli("run", team, "--thread", "t", "-i", "photo=@photo.png")
    lab.cli("run", team, "--thread", "t")
    assert [(ask.turn, len(ask.images)) for ask in lab.model.asks] == [(1, 1), (2, remembered)]

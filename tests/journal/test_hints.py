"""A hint reaches its agent with the next model call, once, and stays in the conversation."""

import json

import pytest
from lab import MODELS, Hold, attempts, until

from retinue import RetinueError
from retinue.testing import Call, Reply, Say

slow = pytest.mark.slow
HINT = "Use the ledger of March, 7731."
TEAMS = {
    "declared": "agents: [{name: a, instructions: Look., tools: [lookup, pay], backoff: {initial: 10ms}}]",
    "own": "agents: [helper]\nsteps: [{id: a, agent: helper, prompt: go}]",
}


def hints_in(lab, text=HINT):
    """How often each request so far has it."""
    return [json.dumps(ask.body).count(text) for ask in lab.model.asks]


def looking(hold, turns=3, held_turn=1):
    """Looks things up, and then says whether it has had the hint."""

    def script(ask):
        if ask.turn == held_turn:
            hold()
        if ask.turn < turns:
            return Call("lookup", key=f"k{ask.turn}")
        return "March 7731" if HINT in json.dumps(ask.body) else "no idea"

    return script


def told_during(lab, team, script, hold, input="go", **options):
    lab.model.script = script
    run = lab.start(lab.team(team), input, **options)
    hold.wait()
    lab.do.tell(run, "a", HINT, by="ana@example.org")
    hold.release()
    return run


@pytest.mark.parametrize("kind", TEAMS)
@pytest.mark.parametrize(
    "model", [MODELS["messages"], *(pytest.param(MODELS[p], marks=slow) for p in ("chat", "responses"))]
)
def test_it_goes_with_the_next_request_and_stays_at_its_place(lab, kind, model):
    hold = Hold()
    run = told_during(lab, TEAMS[kind], looking(hold), hold, model=model)
    assert (lab.wait(run).output, hints_in(lab)) == ("March 7731", [0, 1, 1])
    assert HINT in lab.model.asks[1].news[-1] and lab.model.asks[2].news == ["value of k2"]
    assert "ana@" not in json.dumps(lab.model.asks[2].body)
    task = lab.do.task(run, "a")
    assert [(hint.text, hint.by, hint.channel, hint.delivered) for hint in task.hints] == [
        (HINT, "ana@example.org", "python", True)
    ]
    assert [call.kind for call in task.calls] == ["model", "tool", "hint", "model", "tool", "model"]


@pytest.mark.parametrize("kind", TEAMS)
def test_one_that_comes_while_the_answer_is_written_has_it_given_anew(lab, kind):
    hold = Hold()
    run = told_during(lab, TEAMS[kind], looking(hold, turns=1), hold)
    assert (lab.wait(run).output, hints_in(lab)) == ("March 7731", [0, 1])


def test_with_no_turn_left_the_answer_stands_and_the_hint_shows_as_too_late(lab):
    hold = Hold()
    run = told_during(lab, "agents: [{name: a, instructions: Say., max_turns: 1}]", looking(hold, turns=1), hold)
    assert (lab.wait(run).output, lab.do.task(run, "a").hints[0].delivered) == ("no idea", False)
    assert "Hint from ana@example.org  came too late" in lab.cli("show", run, "a").stdout


def test_of_several_conversations_in_a_task_only_one_gets_it(lab):
    hold = Hold()
    lab.model.script = lambda ask: hold() or {"points": int(HINT in json.dumps(ask.body))}
    run = lab.start(lab.team("agents: [asker]\nsteps: [{id: a, agent: asker, input: [x, y, z]}]"), "go")
    until(lambda: len(lab.model.asks) == 3)
    lab.do.tell(run, "a", HINT)
    hold.release()
    assert sorted(lab.wait(run).output) == [0, 0, 1]


def test_it_waits_through_a_review_and_is_replayed_after_a_failure_and_in_a_rerun(lab):
    def script(ask):
        if ask.turn == 3 and not lab.marks("fixed"):
            return Reply(400)
        return [Call("pay", amount=1), Call("lookup", key="k"), "done"][ask.turn - 1]

    lab.model.script = script
    run = lab.start(lab.team(TEAMS["declared"]), "go")
    [review] = lab.reviews(run)
    lab.signal(run, "hint", {"key": "a", "text": HINT, "by": "ops"})
    [hint] = until(lambda: lab.do.task(run, "a").hints)
    assert (hint.by, hint.channel, hint.delivered) == ("ops", "signal", False)
    lab.do.decide(review.review_id, "approve")
    assert lab.wait(run).status == "failed"
    lab.mark("fixed")
    assert (lab.wait(lab.do.rerun(run)).output, hints_in(lab)) == ("done", [0, 1, 1, 1])
    assert len(lab.events(run, "hint_delivered")) == 1


def test_when_its_turns_are_made_anew_it_is_delivered_anew(lab):
    hold = Hold()

    def script(ask):
        hold()
        return Say("not a number") if len(lab.model.asks) <= 3 else 5

    team = "agents: [{name: a, instructions: Count., output: {type: integer}, backoff: {initial: 10ms}}]"
    view = lab.wait(told_during(lab, team, script, hold))
    assert (view.output, attempts(view.tasks[0]), hints_in(lab)) == (5, ["failed", "succeeded"], [0, 1, 1, 1])


@slow
@pytest.mark.parametrize("remembering", ["declared", "own"])
def test_an_agent_that_remembers_its_thread_remembers_the_hint(lab, remembering):
    hold, thread = Hold(), f"hinted-{remembering}"
    agent = {
        "declared": "{name: helper, instructions: Look., tools: [lookup], remember: true}",
        "own": "{name: helper, remember: true}",
    }
    team = f"agents: [{agent[remembering]}]\nsteps: [{{id: a, agent: helper, prompt: go}}]"
    lab.wait(told_during(lab, team, looking(hold), hold, thread=thread))
    lab.run(lab.team(team), "go", thread=thread)
    before, after = (ask.body["messages"] for ask in lab.model.asks[-2:])
    assert hints_in(lab) == [0, 1, 1, 1] and after[: len(before)] == before


def test_why_diff_and_verify_know_it(lab, tmp_path):
    hold, team = Hold(), TEAMS["declared"]
    run = told_during(lab, team, looking(hold), hold)
    lab.wait(run)
    why = lab.do.why(run, "7731")
    assert (why.origin, why.path[-1].description) == ("reviewer", "in a hint from ana@example.org")
    [task] = lab.do.diff(lab.run(lab.team(team), "go").run_id, run).tasks
    assert ("calls", "hint", None, HINT) in [(d.what, d.where, d.a, d.b) for d in task.differences]
    assert lab.do.verify(run).problems == []
    forked = lab.wait(lab.do.fork(run))
    assert forked.tasks[0].reused and [c.result for c in lab.do.task(forked.run_id, "a").calls if c.kind == "hint"] == [
        HINT
    ]


def test_what_cannot_be_told_is_refused(lab):
    team = lab.team("""
        agents: [work, same]
        steps:
          - {id: a, agent: work, input: slow}
          - {id: b, tool: block, input: {until: slow}}
          - {id: c, agent: same, input: 1}
    """)
    run = lab.start(team, "go")
    lab.until_status(run, "succeeded", "c")
    lab.until_status(run, "running", "b")
    for key, text, why in [
        ("a", " \n", "is empty"),
        ("a", "x" * 10_001, "10,001 characters"),
        ("aa", "x", "no task 'aa'"),
        ("b", "x", "asks no model"),
        ("c", "x", "already ended"),
    ]:
        with pytest.raises(RetinueError, match=why):
            lab.do.tell(run, key, text)
    lab.signal(run, "hint", {"text": "no key"})
    [refused] = until(lambda: lab.events(run, "request_refused"))
    assert "key" in refused.payload["error"]["summary"]
    lab.mark("slow")
    assert lab.wait(run).status == "succeeded"


@slow
def test_it_survives_a_kill_and_is_encrypted_exported_and_forgotten(new_lab, tmp_path):
    lab, first, second = new_lab(env={"RETINUE_KEY": "k" * 32}), Hold(), Hold()
    worker = lab.start_ready_worker()
    steps = looking(first)
    lab.model.script = lambda ask: (ask.turn == 2 and second()) or steps(ask)
    run = lab.start(lab.team(TEAMS["declared"]), "go")
    first.wait()
    lab.cli("tell", run, "a", HINT, "--by", "ana")
    first.release()
    second.wait()
    worker.kill()
    second.release()
    lab.start_worker()
    assert (lab.wait(run).output, hints_in(lab)) == ("March 7731", [0, 1, 1, 1])
    assert [event.payload["by"] for event in lab.events(run, "hint_given", "hint_delivered")] == ["ana", "ana"]
    assert "hint from ana" in lab.cli("show", run, "a").stdout
    for table in ("events", "calls"):
        assert not lab.sql(f"SELECT FROM retinue.{table} t WHERE t::text ~ 'ledger of|\\mana\\M'")

    other = new_lab(env={"RETINUE_KEY": "k" * 32})
    lab.cli("export", run, tmp_path / "run.jsonl")
    other.cli("import", tmp_path / "run.jsonl")
    assert other.do.task(run, "a").hints == lab.do.task(run, "a").hints
    lab.do.forget(run)
    assert (lab.do.task(run, "a").hints, lab.do.verify(run).problems) == ([], [])

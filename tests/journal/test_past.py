"""A task that goes on after a wait does not go through its past again, and does the same as one that does."""

from collections import Counter
from types import SimpleNamespace

import pytest
from journal.past_lab import FILES, TEAM, again_and_again, approve, delegate
from lab import open_lab
from mcp_lab import PLAIN_SERVER

from retinue.agents.pydantic_ai.conversation import _STATE, Conversation
from retinue.journal.past import Past, Pasts
from retinue.testing import Call, Reply


@pytest.fixture(scope="module")
def shared_lab(retinue_servers, tmp_path_factory):
    """Its worker notes each call that it replays, and how many rows it reads. Marked `forgetful`, it keeps no past."""
    with open_lab(tmp_path_factory.mktemp("lab"), retinue_servers, files=FILES) as lab:
        lab.start_ready_worker()
        yield lab


def journal_keys(lab, run):
    rows = lab.sql("SELECT position FROM retinue.calls JOIN retinue.tasks USING (task_id) WHERE run_id = $1", run)
    return sorted(key for (key,) in rows)


@pytest.mark.parametrize("call", ["delegate", pytest.param("pay", marks=pytest.mark.slow)])
@pytest.mark.parametrize("agent", ["declared", "own", "function"])
def test_the_work_after_a_wait_does_not_grow_with_the_waits_before(lab, agent, call):
    lab.model.script = again_and_again
    run = lab.start(lab.team(TEAM % agent), f"{call} 4")
    approve(lab, run, 4 if call == "pay" else 0)
    assert lab.wait(run).output == "done"
    rows = Counter()
    for attempt, count in map(str.split, lab.marks("rows")):
        rows[attempt] += int(count)
    _, _, third, fourth, _ = rows.values()
    assert 0 < fourth <= third
    if agent != "function":  # which runs from the top
        assert [key for key in lab.marks("replayed") if key.startswith("turn")] == [f"turn.{n}" for n in (1, 2, 3, 4)]


def winding(ask):
    """Leaves something behind in each part of an agent's state, and waits in between."""
    script = [
        [Call("send_mail", to="ann"), Call("repeat", text="long ", times=9000), Call("lookup", wrong=1)],
        delegate("a"),
        [Call("send_mail", to="ann"), Call("read_more", result="turn.1.1", offset=44_990), Call("lookup", wrong=2)],
        Call("final_result", reasoning="no output"),
        [delegate("a"), Call("pay", amount=1)],
        Call("unknown"),
        Call("pay", amount=1),
        "first",
        [delegate("a"), Call("pay", amount=2)],
        "second",
    ]
    return script[ask.turn - 1]


@pytest.mark.slow
@pytest.mark.parametrize("agent", ["declared_reviewed", "own_reviewed"])
def test_an_agent_does_the_same_whether_or_not_its_worker_kept_its_past(lab, agent):
    def observe(mark):
        lab.reset()
        lab.mark(mark)
        lab.model.script = winding
        run = lab.start(lab.team(TEAM % agent), "go")
        approve(lab, run)
        [review] = lab.reviews(run)
        lab.do.pause(run)
        lab.do.decide(review.review_id, "approve")
        lab.do.resume(run)
        lab.do.decide(lab.reviews(run)[0].review_id, "revise", reason="again")
        lab.reviews(run)
        replayed = len(lab.marks("replayed"))
        lab.until_status(run, "succeeded", "lead/same.2")
        lab.do.fail(run, "lead/same.0", reason="it was wrong")
        approve(lab, run, 2)
        assert (lab.wait(run).output, lab.marks("mail"), lab.marks("pay")) == ("second", ["ann"] * 2, ["1", "1", "2"])
        assert "it was wrong" in str(lab.model.asks[-1].body)
        return replayed, journal_keys(lab, run), [ask.body for ask in lab.model.asks]

    (few, *kept), (many, *forgotten) = observe("as usual"), observe("forgetful")
    assert kept == forgotten
    assert few * 3 < many


@pytest.mark.parametrize("worker", ["as usual", pytest.param("forgetful", marks=pytest.mark.slow)])
@pytest.mark.parametrize("agent", ["declared_reviewed", "own_reviewed"])
def test_a_repeated_effect_is_a_new_one_after_a_wait_and_in_doubt_after_a_revision(lab, agent, worker):
    ann, bob, cat = Call("send_mail", to="ann"), Call("forward", to="bob"), Call("send_mail", to="cat")
    script = [ann, bob, delegate("a"), ann, delegate("a"), cat, "first", delegate("b"), ann, "second"]
    lab.model.script = lambda ask: script[ask.turn - 1]
    lab.mark(worker)
    run = lab.start(lab.team(TEAM % agent), "go")
    [output] = lab.reviews(run)
    assert (output.kind, lab.marks("mail")) == ("output", ["ann", "bob", "ann", "cat"])
    lab.do.decide(output.review_id, "revise", reason="again")
    [doubt] = lab.reviews(run)
    assert "may repeat one of 4 earlier calls" in doubt.question
    assert len(lab.marks("mail")) == 4
    # A replay passes over the mail inside `forward`, and a revision starts the count anew.
    assert lab.marks("asked") == ["1", "2", "3", "4", "6", "2"]


@pytest.mark.slow
@pytest.mark.parametrize("agent", ["declared", "own"])
@pytest.mark.parametrize(
    ("mistake", "turns"),
    [(Call("lookup", key="a"), 20), (Call("lookup", wrong=1), 4), (Call("final_result", reasoning="no output"), None)],
    ids=["turns", "tool", "answer"],
)
def test_a_wait_does_not_give_an_agent_its_tries_back(lab, agent, mistake, turns):
    lab.model.script = lambda ask: [mistake, *([delegate(ask.turn)] if ask.turn < 4 else [])]
    assert lab.run(lab.team(TEAM % agent), "go").status == "failed"
    assert len(lab.model.asks) == (turns or {"declared": 3, "own": 4}[agent])


@pytest.mark.slow
@pytest.mark.parametrize("agent", ["declared", "own"])
def test_a_rerun_replays_the_turns_that_followed_a_wait(lab, agent):
    lab.model.script = lambda ask: Reply(400) if len(lab.model.asks) == 4 else again_and_again(ask)
    run = lab.start(lab.team(TEAM % agent), "pay 3")
    approve(lab, run, 3)
    assert lab.wait(run).status == "failed"
    assert lab.wait(lab.do.rerun(run)).output == "done"
    assert [ask.turn for ask in lab.model.asks] == [1, 2, 3, 4, 4]


WITH_MCP = f"""
    import sys

    from fastmcp.client.transports import StdioTransport
    from pydantic_ai import Agent
    from pydantic_ai.mcp import MCPToolset

    from retinue import subagent

    transport = StdioTransport(sys.executable, [{PLAIN_SERVER!r}])
    server = MCPToolset(transport, init_timeout=60)
    crm = server.filtered(lambda ctx, tool: tool.name in ("look", "pay")).prefixed("crm")
    with_mcp = subagent(Agent(toolsets=[crm]), name="with_mcp", delegates=["same"])
"""


@pytest.mark.slow
def test_an_agent_with_an_mcp_server_goes_on_from_its_checkpoint_too(new_lab):
    lab = new_lab(files=FILES | {"activities/with_mcp.py": WITH_MCP})
    lab.start_ready_worker()
    script = [Call("crm_look"), delegate("a"), Call("crm_pay"), delegate("b"), Call("crm_pay"), "done"]

    def observe(mark):
        lab.reset()
        lab.mark(mark)
        lab.model.script = lambda ask: script[ask.turn - 1]
        run = lab.run(lab.team(TEAM % "with_mcp"), "go")
        assert (run.output, lab.marks("calls")) == ("done", ["look", "pay", "pay"])
        turns = [key for key in lab.marks("replayed") if key.startswith("turn")]
        return turns, journal_keys(lab, run.run_id), [ask.body for ask in lab.model.asks]

    (turns, *kept), (_, *forgotten) = observe("as usual"), observe("forgetful")
    assert (turns, kept) == (["turn.2", "turn.4"], forgotten)


def test_a_validator_is_not_given_its_verdict_from_before_a_wait(lab):
    script = [Call("even", number=1), delegate("a"), Call("even", number=2), "done"]
    lab.model.script = lambda ask: script[ask.turn - 1]
    assert lab.run(lab.team(TEAM % "own"), "go").output == "done"
    assert (lab.model.asks[-1].news, lab.marks("checked")) == (["2"], ["1", "2"])


def test_an_agent_with_state_of_its_own_goes_through_all_its_turns(lab):
    lab.model.script = again_and_again
    assert lab.run(lab.team(TEAM % "stateful"), "delegate 2").output == "done"
    assert lab.marks("counted") == ["1", "1", "2", "1", "2", "3"]


def test_a_function_that_alters_a_result_gets_it_unaltered_in_the_next_attempt(lab):
    assert lab.run(lab.team(TEAM % "alters"), {}).output == [1, 2]


def test_a_worker_keeps_only_so_much():
    pasts = Pasts()
    tasks = [SimpleNamespace(task_id=str(number), attempt=1, retry_count=0) for number in range(1000)]
    for task in tasks:
        pasts.keep(task, Past(), 10**6)
    pasts.keep(tasks[0], Past(), 10**9)
    assert [task for task in tasks if pasts.take(task)] == tasks[-33:]


def test_a_checkpoint_holds_all_that_a_conversation_learns():
    """A new attribute belongs in `_STATE`, unless each attempt or each turn sets it anew."""
    set_anew = {"calls", "explain", "summarizer", "_scope", "_round", "_mark_under_way", "_calls_of_turn"}
    set_anew |= {"_remembered_turns", "_remembered_hash", "_is_last_round", "_may_reopen", "_digester"}
    calls = SimpleNamespace(journal=SimpleNamespace(digester=None))
    assert set(vars(Conversation(calls))) - set_anew == set(_STATE)

"""A task that goes on after a wait does not go through its past again, and does the same as one that does."""

from collections import Counter
from types import SimpleNamespace

import pytest
from lab import by_key, open_lab, until
from mcp_lab import PLAIN_SERVER

from retinue.agents.pydantic_ai.conversation import _STATE, Conversation
from retinue.journal.past import Past, Pasts
from retinue.testing import Call, Reply

PARTS = """
import re

from activities.marks import in_worker, is_set, note
from activities.subagents import QUICK
from activities.tools import block, lookup, pay, repeat, send_mail
from pydantic_ai import Agent, ModelRetry, RunContext
from pydantic_ai.capabilities import AbstractCapability
from temporalio import activity

from retinue import Task, ToolError, subagent, tool
from retinue.journal.effects import Ledger
from retinue.journal.journal import Journal
from retinue.journal.past import Pasts
from retinue.storage.store import Reader

real_execute, real_take = Reader.execute, Pasts.take
real_look_up = Ledger.look_up


def counted(find):
    def counted_find(journal, key, request_hash):
        noted = vars(journal).setdefault("noted", set())
        if (entry := find(journal, key, request_hash)) and key not in noted:
            noted.add(key)
            note("replayed", key)
        return entry

    return counted_find


async def counted_execute(reader, sql, *args):
    rows = await real_execute(reader, sql, *args)
    if activity.in_activity() and activity.info().activity_type in ("declared", "own", "function"):
        if re.search(r"FROM retinue.(calls|reviews|snapshots|tasks t JOIN)", sql):
            note("rows", f"{activity.info().activity_id} {len(rows)}")
    return rows


def noted_look_up(ledger, intent):
    note("asked", len(ledger.asked))
    return real_look_up(ledger, intent)


def take_unless_forgetful(pasts, task):
    past = real_take(pasts, task)
    return None if is_set("forgetful") else past


if in_worker():
    Journal.lookup, Journal.replayable = counted(Journal.lookup), counted(Journal.replayable)
    Reader.execute, Pasts.take = counted_execute, take_unless_forgetful
    Ledger.look_up = noted_look_up


@tool
def forward(to: str) -> str:
    return send_mail(to)


TOOLS = [lookup, pay, repeat, send_mail, forward]
_agent = Agent(name="own", tools=TOOLS, retries=3)


def checked(ctx, number: int):
    note("checked", number)
    if number % 2:
        raise ModelRetry("Even numbers only.")


@_agent.tool_plain(args_validator=checked)
def even(number: int) -> int:
    return number


@_agent.instructions
def where(ctx: RunContext) -> str:
    return f"Step {ctx.run_step} of {ctx.prompt}, after {ctx.usage.requests} requests."


own = subagent(_agent, delegates=["same"], explain=True, max_retries=0)
own_reviewed = subagent(_agent, name="own_reviewed", delegates=["same"], explain=True, max_retries=0, review="always")


class Counting(AbstractCapability):
    requests = 0

    async def for_run(self, ctx):
        return Counting()

    async def before_model_request(self, ctx, request_context):
        self.requests += 1
        note("counted", self.requests)
        return request_context


stateful = subagent(Agent(name="stateful", capabilities=[Counting()]), delegates=["same"])


@subagent
async def function(task: Task, text: str) -> str:
    call, count = text.split()
    for number in range(int(count)):
        await (task.delegate("same", [number]) if call == "delegate" else pay(number))
    return "done"


@subagent
async def alters(task: Task) -> list:
    (first := await task.delegate("same", [1])).append(2)
    await task.delegate("same", [])
    return first


@subagent(backoff=QUICK)
async def declined_at_first(task: Task) -> str:
    try:
        sent = await task.call(picky)
    except ToolError:
        sent = None
    await pay(1)
    if sent is None:
        await task.call(block, until="fail")
        raise ConnectionError("nothing was sent")
    return sent


@tool(effect="read")
def picky() -> str:
    if note("picky") == 1:
        raise ToolError("not now")
    return "sent"
"""
TEAM = """
agents:
  - {name: declared, tools: [lookup, pay, repeat, send_mail, forward], delegates: [same], max_retries: 0}
  - {name: declared_reviewed, tools: [lookup, pay, repeat, send_mail, forward], delegates: [same], review: always}
steps:
  - {id: lead, agent: %s, input: "${{ input }}"}
"""
FILES = {"activities/parts.py": PARTS}


@pytest.fixture(scope="module")
def shared_lab(retinue_servers, tmp_path_factory):
    """Its worker notes each call that it replays, and how many rows it reads. Marked `forgetful`, it keeps no past."""
    with open_lab(tmp_path_factory.mktemp("lab"), retinue_servers, files=FILES) as lab:
        lab.start_ready_worker()
        yield lab


def delegate(given):
    return Call("delegate", agent="same", input=[given], call_reason="it is their job")


def again_and_again(ask):
    call, count = ask.prompt.split()
    if ask.turn > int(count):
        return "done"
    return delegate(ask.turn) if call == "delegate" else Call("pay", amount=ask.turn)


def journal_keys(lab, run):
    rows = lab.sql("SELECT position FROM retinue.calls JOIN retinue.tasks USING (task_id) WHERE run_id = $1", run)
    return sorted(key for (key,) in rows)


def approve(lab, run, times=1):
    for _ in range(times):
        lab.do.decide(lab.reviews(run)[0].review_id, "approve")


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


class TwoWorkers:
    """Two workers of one slot each. One is kept busy, so all work goes to the other."""

    def __init__(self, lab):
        self._lab, self._number = lab, 0
        lab.start_worker("--slots", "1")
        self.occupy_free_one()
        self.wait_until_occupied()
        lab.start_worker("--slots", "1")

    def occupy_free_one(self):
        self._number += 1
        run = self._lab.start("one", {"agent": "work", "input": f"slow{self._number}"})
        until(lambda: self._lab.call(self._lab.handle(run).describe()).raw_description.pending_activities)

    def wait_until_occupied(self):
        until(lambda: self._lab.marks(f"waiting-slow{self._number}"))

    def free_other_one(self):
        self.wait_until_occupied()
        self._lab.mark(f"slow{self._number - 1}")


def workers_of(lab, run):
    ids = lab.sql(
        "SELECT worker_id FROM retinue.attempts WHERE task_id = $1 ORDER BY number", by_key(run)["lead"].task_id
    )
    return "".join("a" if one == ids[0] else "b" for one in ids)


@pytest.mark.slow
def test_a_worker_catches_up_with_what_another_did_meanwhile(new_lab):
    lab = new_lab(files=FILES)
    workers, lab.model.script = TwoWorkers(lab), again_and_again
    run = lab.start(lab.team(TEAM % "declared"), "pay 4")
    approve(lab, run)
    for approvals in (2, 1):
        lab.reviews(run)
        workers.occupy_free_one()
        workers.free_other_one()
        approve(lab, run, approvals)
    ended = lab.wait(run)
    assert (ended.output, workers_of(lab, ended), lab.marks("pay")) == ("done", "aabba", ["1", "2", "3", "4"])
    assert [ask.turn for ask in lab.model.asks] == [1, 2, 3, 4, 5]
    turns = [key.removeprefix("turn.") for key in lab.marks("replayed") if key.count(".") == 1]
    assert "".join(turns) == "1" + "12" + "3" + "234"


@pytest.mark.slow
def test_a_worker_does_not_replay_what_a_failure_elsewhere_has_taken_out(new_lab):
    lab = new_lab(files=FILES)
    workers = TwoWorkers(lab)
    run = lab.start(lab.team(TEAM % "declined_at_first"), {})
    lab.reviews(run)
    workers.occupy_free_one()
    workers.free_other_one()
    approve(lab, run)
    until(lambda: lab.marks("waiting-fail"))
    workers.occupy_free_one()
    lab.mark("fail")
    workers.free_other_one()
    ended = lab.wait(run)
    assert (ended.output, workers_of(lab, ended)) == ("sent", "aba")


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

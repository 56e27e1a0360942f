"""A project whose tasks wait again and again, and whose worker notes what it replays and reads."""

from retinue.testing import Call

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


def delegate(given):
    return Call("delegate", agent="same", input=[given], call_reason="it is their job")


def again_and_again(ask):
    call, count = ask.prompt.split()
    if ask.turn > int(count):
        return "done"
    return delegate(ask.turn) if call == "delegate" else Call("pay", amount=ask.turn)


def approve(lab, run, times=1):
    for _ in range(times):
        lab.do.decide(lab.reviews(run)[0].review_id, "approve")

import asyncio
import os
import signal
import time
from datetime import date

from activities.marks import is_set, note, wait_for
from activities.tools import lookup, pay, send_mail
from pydantic import BaseModel
from pydantic_ai import Agent, RunContext

from retinue import Task, TaskFailed, subagent

QUICK = {"initial": "10ms"}


@subagent
async def same(value):
    return value


@subagent(max_retries=0)
def work(name: str) -> str:
    """`bad...` fails until the mark `fixed` is set, and `slow...` waits for a mark of its name."""
    note("work", name)
    if name.startswith("slow"):
        wait_for(name)
    if name.startswith("bad") and not is_set("fixed"):
        raise ValueError(f"{name} went wrong")
    return name.upper()


@subagent(backoff=QUICK)
async def flaky(failures: int) -> int:
    if (tries := note("flaky")) <= failures:
        raise ConnectionError(f"failure number {tries}")
    return tries


@subagent(max_retries=0)
async def raises(text: str, times: int):
    raise ValueError(text * times)


@subagent(timeout="300ms", max_retries=1, backoff=QUICK)
async def hangs():
    await asyncio.sleep(120)


@subagent
async def killer():
    note("killer")
    os.kill(os.getpid(), signal.SIGKILL)


@subagent(backoff={"initial": 4})
async def staller(task: Task, seconds: float) -> str:
    """Stops its worker's event loop in the first attempt, and so its heartbeats."""
    if not is_set("stalled"):
        note("stalled")
        time.sleep(seconds)
    return await task.call(lookup, key="a")


@subagent(backoff=QUICK)
async def caller(task: Task, calls: list[dict]) -> list:
    """Does what its input lists, in order."""
    from activities import tools

    done = []
    for call in calls:
        match call:
            case {"tool": name, **arguments}:
                done.append(await task.call(getattr(tools, name), **arguments))
            case {"write": name, "content": content}:
                done.append(await task.write(name, bytes(content) if isinstance(content, list) else content))
            case {"read": name, **rest}:
                content = await task.read(name, rest.get("version"))
                done.append(list(content) if isinstance(content, bytes) else content)
            case {"delegate": name, "inputs": inputs}:
                children = [task.delegate(name, given, reason="it is their job") for given in inputs]
                results = await asyncio.gather(*children, return_exceptions=True)
                done.append([f"failed: {r.message}" if isinstance(r, TaskFailed) else r for r in results])
            case {"wait": name}:
                await asyncio.to_thread(wait_for, name)
            case {"fail_once": name} if note(name) == 1:
                raise ConnectionError("once")
    return done


@subagent
def direct(task: Task, amount: int) -> list[str]:
    """A blocking function that calls tools directly, and would swallow any error."""
    done = [lookup("a")]
    try:
        done.append(asyncio.run(pay(amount)))
    except Exception as error:
        done.append(str(error))
    task.decide("paid", reasoning="it was due", confidence=0.9)
    return done


@subagent(review="always")
async def drafter(task: Task, topic: str) -> str:
    return " / ".join([topic, *task.feedback])


class Bill(BaseModel):
    due: date


@subagent(review="always")
async def biller() -> Bill:
    return Bill(due=date(2030, 1, 1))


class Score(BaseModel):
    points: int


_helper = Agent(name="helper", instructions="Help.", tools=[lookup, send_mail], deps_type=str)


@_helper.tool
def plain(ctx: RunContext[str], text: str) -> str:
    note("plain", text)
    return f"{ctx.deps} {text}"


@_helper.tool_plain(requires_approval=True)
def guarded(text: str) -> str:
    note("guarded", text)
    return "allowed"


helper = subagent(_helper, backoff=QUICK, deps="hello")
scorer = subagent(Agent(name="scorer", output_type=Score), explain=True, backoff=QUICK)
counter = subagent(Agent(name="counter", output_type=dict[str, int]))
_asked = Agent(name="asked", output_type=Score)


@subagent(backoff=QUICK)
async def asker(task: Task, prompts: list[str]) -> list[int]:
    return [score.points for score in await asyncio.gather(*(task.ask(_asked, prompt) for prompt in prompts))]

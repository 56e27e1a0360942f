"""A subagent of each kind, and tools that log their calls. While the file `hold` exists, two runs stop halfway."""

import asyncio
import time
from pathlib import Path

from pydantic import BaseModel
from pydantic_ai import Agent, FunctionToolset

from retinue import Task, ToolError, idempotency_key, subagent, tool


def log(name, argument):
    with Path("calls.log").open("a") as file:
        file.write(f"{argument}: {name} {idempotency_key()}\n")


@tool(effect="read")
def lookup(key: str) -> str:
    """Looks a key up."""
    log("lookup", key)
    return f"value of {key}"


@tool(effect="idempotent")
def upsert(row: str) -> str:
    log("upsert", row)
    return f"saved {row}"


@tool
def send(to: str) -> str:
    log("send", to)
    while to == "in-tool clerk" and Path("hold").exists():
        time.sleep(0.05)
    return f"sent to {to}"


@tool(effect="idempotent")
def forward(to: str) -> str:
    log("forward", to)
    return send(f"{to}, forwarded")


@tool(approval=True)
def pay(to: str) -> str:
    log("pay", to)
    return f"paid {to}"


@tool
def decline(what: str) -> str:
    log("decline", what)
    raise ToolError(f"no {what}")


@tool(effect="read")
def dump(what: str) -> str:
    """Its result is too long to give to a model whole."""
    log("dump", what)
    return "." * 40_000 + what


def shout(text: str) -> str:
    """A tool of pydantic-ai's own."""
    log("shout", text)
    return text.upper()


class Report(BaseModel):
    results: list[str]


_assistant = Agent(
    name="assistant",
    instructions="assistant",
    system_prompt="Be brief.",
    output_type=Report,
    tools=[lookup, send],
    toolsets=[FunctionToolset([shout])],
    model_settings={"temperature": 0.5, "stop_sequences": ["END"]},
)


@_assistant.instructions
def tone() -> str:
    return "Be polite."


@_assistant.system_prompt
def language() -> str:
    return "Write English."


@_assistant.output_validator
def accept(report: Report) -> Report:
    return report


assistant = subagent(_assistant)
_adviser = Agent(name="adviser", instructions="adviser", tools=[lookup])


@subagent(version=2)
def echo(text: str) -> str:
    return text


async def use_everything(task, name):
    results = [await task.call(lookup, key=name), await task.call(lookup, key=name)]
    results += [await task.call(upsert, row=name), await task.call(send, to=name), await task.call(forward, to=name)]
    await task.decide("go on", reasoning=name, confidence=0.75)
    results += [await task.write("memo.txt", name), await task.read("memo.txt"), await task.read("memo.txt", 1)]
    try:
        await task.read("missing.txt")
    except ToolError:
        results.append("missing")
    return [*results, await task.delegate(echo, name, reason="its job"), await task.ask(_adviser, name)]


@subagent(max_retries=0)
async def routine(task: Task, name: str) -> list:
    before = await use_everything(task, f"{name} before")
    while name == "in-function" and Path("hold").exists():
        Path("held").touch()
        await asyncio.sleep(0.05)
    if name == "failed" and Path("hold").exists():
        raise ValueError("not yet")
    return [*before, *await use_everything(task, f"{name} after")]

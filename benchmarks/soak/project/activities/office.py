"""Tools that keep a log of their own, in `tools.log`, and the subagents of the Python team."""

import asyncio
import json
import os
import time

from pydantic_ai import Agent

from retinue import Task, subagent, tool


def _act(tool_name: str, name: str, result: str) -> str:
    """Takes a while before and after it acts, so that faults land on both sides."""
    for stage in ("began", "acted", "ended"):
        line = {"stage": stage, "tool": tool_name, "name": name, "result": result, "pid": os.getpid()}
        with open("tools.log", "a") as log:
            log.write(json.dumps(line | {"time": time.time()}) + "\n")
        time.sleep(0.15 * (stage != "ended"))
    return result


@tool(effect="read")
def price(name: str) -> str:
    return _act("price", name, f"price({name})")


@tool(effect="once")
def pay(name: str, text: str) -> str:
    return _act("pay", name, f"paid({text})")


@tool(effect="once")
def mail(name: str, text: str) -> str:
    return _act("mail", name, f"mailed({text})")


python_clerk = subagent(
    Agent(name="python_clerk", tools=[price, pay]),
    max_retries=10,
    backoff={"initial": "200ms", "max": "1s"},
    timeout="40s",
)


@subagent
async def python_lead(task: Task, order: str) -> str:
    return " + ".join(await asyncio.gather(*(task.delegate(python_clerk, f"{order}/{part}") for part in "ab")))


@subagent
async def python_mailer(task: Task, name: str, text: str) -> str:
    return await task.call(mail, name=name, text=text)

"""The tools, and the subagents of the Python team."""

import asyncio

from logbook import act
from pydantic_ai import Agent

from retinue import Task, subagent, tool


@tool(effect="read")
def price(name: str) -> str:
    return act("price", name, f"price({name})")


@tool(effect="once")
def pay(name: str, text: str) -> str:
    return act("pay", name, f"paid({text})")


@tool(effect="once")
def mail(name: str, text: str) -> str:
    return act("mail", name, f"mailed({text})")


python_clerk = subagent(
    Agent(name="python_clerk", tools=[price, pay]),
    max_retries=30,
    max_outage="15m",
    backoff={"initial": "200ms", "max": "1s"},
    timeout="60s",
)


@subagent
async def python_lead(task: Task, order: str) -> str:
    return " + ".join(await asyncio.gather(*(task.delegate(python_clerk, f"{order}/{part}") for part in "ab")))


@subagent
async def python_mailer(task: Task, name: str, text: str) -> str:
    return await task.call(mail, name=name, text=text)

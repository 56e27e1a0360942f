"""The agents alone. A fourth argument is the seconds that a model call takes."""

import asyncio
import sys

from workload import bounded, make_agent, report

agent = make_agent("bare", seconds=float(sys.argv[4]) if sys.argv[4:] else 0)


async def one(prompt):
    return (await agent.run(prompt)).output


asyncio.run(report(lambda prompts, at_once: bounded(one, prompts, at_once)))

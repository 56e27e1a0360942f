"""pydantic-ai on DBOS: a workflow for each subagent, and a step for each call."""

import asyncio
import os

from dbos import DBOS
from pydantic_ai.durable_exec.dbos import DBOSDurability
from workload import bounded, fetch_page, make_agent, report

DBOS(config={"name": "peer", "system_database_url": os.environ["RETINUE_DATABASE_URL"], "log_level": "WARNING"})
agent = make_agent("on_dbos", tool=DBOS.step()(fetch_page), capabilities=[DBOSDurability()])


@DBOS.workflow()
async def one(prompt):
    return (await agent.run(prompt)).output


async def main():
    DBOS.launch()
    await report(lambda prompts, at_once: bounded(one, prompts, at_once))
    DBOS.destroy()


asyncio.run(main())

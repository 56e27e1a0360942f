"""pydantic-ai's own Temporal integration: a workflow for each subagent, and an activity for each call."""

import asyncio
import os

from temporalio import workflow

with workflow.unsafe.imports_passed_through():
    from pydantic_ai.durable_exec.temporal import PydanticAIPlugin, PydanticAIWorkflow
    from temporal_agent import agent
    from temporalio.client import Client
    from temporalio.worker import Worker
    from workload import bounded, report


@workflow.defn
class Subagent(PydanticAIWorkflow):
    __pydantic_ai_agents__ = [agent]

    @workflow.run
    async def run(self, prompt: str) -> str:
        return (await agent.run(prompt)).output


async def main():
    client = await Client.connect(os.environ["TEMPORAL_ADDRESS"], plugins=[PydanticAIPlugin()])

    def one(prompt):
        return client.execute_workflow(Subagent.run, prompt, id=prompt, task_queue="peer")

    async with Worker(client, task_queue="peer", workflows=[Subagent]):
        await report(lambda prompts, at_once: bounded(one, prompts, at_once))


if __name__ == "__main__":
    asyncio.run(main())

"""pydantic-ai's suite for durable engines, against the journal in Postgres.

The suite builds its agents in this process, so the attempts are begun here and not by a worker.
"""

import asyncio
import uuid
from contextlib import asynccontextmanager

import pytest
from pydantic_ai.durable_exec.conformance import DurableEngineSuite, EngineRun

from retinue.agents.pydantic_ai.capability import Durability
from retinue.agents.pydantic_ai.conversation import Conversation
from retinue.agents.pydantic_ai.runner import journaled
from retinue.definitions.project import Project
from retinue.journal.journal import CURRENT, Attempt
from retinue.settings import Settings
from retinue.storage.rows import now
from retinue.storage.runs import NewExecution, add_execution
from retinue.tasks.creation import TaskCreator
from retinue.tasks.runtime import RunConfig, Runtime
from retinue.types.messages import RunOptions, TaskRequest
from retinue.types.specs import SubagentSpec, TeamSpec

SPEC = SubagentSpec(name="agent", kind="declared")


class Journal:
    name = "Retinue"

    def __init__(self, settings):
        self.settings, self.agents = settings, {}

    @asynccontextmanager
    async def connected(self):
        self.store = self.settings.new_store()
        self.runtime = Runtime(self.settings, Project(self.settings.root), self.store, "suite")
        await self.settings.open(self.store)
        yield
        await self.store.db.close()

    def durability(self):
        return Durability()

    async def run(self, agent, prompt):
        team = TeamSpec(name="suite", agents={"agent": SPEC})
        new = NewExecution(run_id=uuid.uuid4().hex, team=team, input=None, options=RunOptions(), task_queue="none")

        async def enrol(tx):
            root = await add_execution(tx, new, max_open_runs=10**6)
            enroller = TaskCreator(tx, self.runtime.project, await RunConfig.read(tx, root.task_id))
            return await enroller.enrol(root, [TaskRequest(key="agent", agent="agent", input=prompt)])

        async with self.connected():
            [ticket] = await self.store.transact(new.run_id, enrol)
            self.agents[ticket.job.task_id] = agent, prompt
            return await self.attempt(ticket.job.task_id, forget=[])

    async def recover(self, run, *, after=None):
        async with self.connected():
            return await self.attempt(run.id, forget=[] if after is None else list(run.units[after:]))

    async def attempt(self, task_id, forget):
        (agent, prompt), task = self.agents[task_id], await self.store.task(task_id)
        change = self.store.change(task).end_attempt("interrupted").discard(forget).begin_attempt("suite", b"", now())
        task.attempt = (await self.store.commit(change.set_status("running", "task_started"))).attempt
        attempt = Attempt(self.runtime, task, SPEC, await self.runtime.frozen(task.root_id), prompt)
        await attempt.load()
        CURRENT.set(attempt)
        with journaled(Conversation(attempt)):
            body = asyncio.create_task(agent.run(prompt))
        await attempt.gate.watch(body)
        output = (body.exception() or body.result().output) if body.done() else RuntimeError("waits for a review")
        await attempt.gate.land(body)
        units = [row["position"] for row in await self.store.fetch("tasks.journals", [task_id])]
        return EngineRun(task_id, output, units)


class TestJournal(DurableEngineSuite):
    @pytest.fixture
    def anyio_backend(self):
        return "asyncio"

    @pytest.fixture
    def engine(self, lab):
        return Journal(Settings(lab.project, lab.env))

"""pydantic-ai's suite for durable engines, against the journal in Postgres.

The suite builds its agents in this process, so the attempts are begun here and not by a worker.
"""

import asyncio
import uuid
from contextlib import asynccontextmanager

import pytest
from pydantic_ai.durable_exec.conformance import DurableEngineSuite, EngineRun

from retinue.agents.failures import diagnose
from retinue.agents.pydantic_ai.capability import Durability
from retinue.agents.pydantic_ai.conversation import Conversation
from retinue.definitions.project import Project
from retinue.journal.budgets import WaitingRequests
from retinue.journal.calls import Calls
from retinue.journal.context import RunConfig, TaskContext
from retinue.journal.drafts import Drafts
from retinue.journal.fence import Fence
from retinue.journal.past import Past
from retinue.journal.tracker import CallTracker
from retinue.settings import Settings
from retinue.storage import queries
from retinue.storage.rows import now
from retinue.storage.runs import NewExecution, add_execution
from retinue.tasks.creation import TaskCreator
from retinue.types.messages import RunOptions, TaskRequest
from retinue.types.options import Budget
from retinue.types.specs import SubagentSpec, TeamSpec

SPEC = SubagentSpec(name="agent", kind="declared")


async def never():
    return False


class Engine:
    name = "Retinue"

    def __init__(self, settings):
        self.settings, self.agents = settings, {}

    @asynccontextmanager
    async def connected(self):
        self.store = self.settings.new_store()
        await self.settings.open(self.store)
        yield
        await self.store.db.close()

    def durability(self):
        return Durability()

    async def run(self, agent, prompt):
        team = TeamSpec(name="suite", agents={"agent": SPEC})
        new = NewExecution(run_id=uuid.uuid4().hex, team=team, input=None, options=RunOptions(), task_queue="none")

        async def create(tx):
            root = await add_execution(tx, new, max_open_runs=10**6)
            run = await RunConfig.read(tx, root.task_id)
            creator = TaskCreator(tx, Project(self.settings.root), self.settings.config, run)
            return await creator.create(root, [TaskRequest(key="agent", agent="agent", input=prompt)])

        async with self.connected():
            [task] = await self.store.transact(new.run_id, create)
            self.agents[task.job.task_id] = agent, prompt
            return await self.attempt(task.job.task_id, forget=[])

    async def recover(self, run, *, after=None):
        async with self.connected():
            return await self.attempt(run.id, forget=[] if after is None else list(run.units[after:]))

    async def begin(self, task_id, forget):
        task, tracker = await self.store.task(task_id), CallTracker(SPEC.timeout)
        change = self.store.change(task).end_attempt("interrupted").discard(forget).begin_attempt("suite", b"", now())
        task.attempt = (await self.store.commit(change.set_status("running", "task_started"))).attempt
        run = await RunConfig.read(self.store, task.root_id)
        context = TaskContext(task=task, definition=SPEC, run=run, run_budget=Budget(), config=self.settings.config)
        fence = Fence(self.store, task, tracker, max_state_age=1, is_given_up=never)
        await (past := Past()).catch_up(self.store, task)
        return Calls(
            context,
            fence,
            tracker,
            past,
            waiting_requests=WaitingRequests(),
            drafts=Drafts(self.store),
            diagnose=diagnose,
            check_subagent=str,
            change_since=None,
        )

    async def attempt(self, task_id, forget):
        (agent, prompt), calls = self.agents[task_id], await self.begin(task_id, forget)

        async def converse():
            with Conversation(calls).active():
                return await agent.run(prompt)

        body = asyncio.create_task(converse())
        await calls.tracker.wait_until_idle(body)
        output = (body.exception() or body.result().output) if body.done() else RuntimeError("waits for a review")
        await calls.tracker.drain(body)
        return EngineRun(task_id, output, [row.position for row in await queries.tasks.journals(self.store, [task_id])])


class TestJournal(DurableEngineSuite):
    @pytest.fixture
    def anyio_backend(self):
        return "asyncio"

    @pytest.fixture
    def engine(self, lab):
        return Engine(Settings(lab.project, lab.env))

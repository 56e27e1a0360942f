"""A dry run: the real team and the real reuse, in a transaction that is rolled back."""

import asyncio
from collections.abc import Sequence

from retinue.definitions.project import Project
from retinue.inspection.views import Forecast
from retinue.orchestration.team import run_team
from retinue.settings import Settings
from retinue.storage.runs import add_execution
from retinue.storage.store import Store, Transaction
from retinue.tasks.creation import TaskCreator
from retinue.tasks.evaluate import evaluate
from retinue.tasks.launch import Launch, plan_of, prepare
from retinue.tasks.runtime import RunConfig
from retinue.types.errors import RetinueError
from retinue.types.messages import EvaluatedStep, EvaluateStep, TaskRequest, TaskResult


class _Dry:
    """A dispatcher that runs nothing: a branch that needs a task's work stops there for good."""

    def __init__(self, tx: Transaction, project: Project, frozen: RunConfig) -> None:
        self.root_id = frozen.root.task_id
        self.connection = asyncio.Lock()
        self.moves = 0
        self._tx, self._frozen, self._enroller = tx, frozen, TaskCreator(tx, project, frozen)

    async def fan_out(self, requests: Sequence[TaskRequest], concurrency: int | None, stop: bool) -> list[TaskResult]:
        async with self.connection:
            self.moves += 1
            tickets = await self._enroller.enrol(self._frozen.root, requests)
        results = [ticket.result for ticket in tickets if ticket.result]
        if len(results) < len(tickets):
            await asyncio.Future()
        return results

    async def evaluate(self, what: EvaluateStep) -> EvaluatedStep:
        async with self.connection:
            self.moves += 1
            return await evaluate(self._tx, self._frozen, what)


async def forecast(store: Store, project: Project, settings: Settings, launch: Launch) -> Forecast:
    new = await prepare(store, project, settings, launch)

    async def rehearse(tx: Transaction) -> Forecast:
        undo = tx.connection.transaction()
        await undo.start()
        root = await add_execution(tx, new, settings.config.max_open_runs)
        dry = _Dry(tx, project, await RunConfig.read(tx, root.task_id))
        team = asyncio.create_task(run_team(new.run_id, dry, plan_of(new.team, root.task_id, 0), new.input))
        seen = -1
        while seen != dry.moves:
            async with dry.connection:
                seen = dry.moves
            await asyncio.wait([team], timeout=0.05)
        if team.done() and (error := team.exception()):
            raise RetinueError(f"The dry run stopped: {error}")
        team.cancel()
        rows = await tx.fetch("views.tasks", root.task_id, None, 0)
        await undo.rollback()
        return Forecast(
            reused=[row["key"] for row in rows if row["reused_from"]],
            replaced=[row["key"] for row in rows if row["status"] == "succeeded" and not row["reused_from"]],
            to_run=[row["key"] for row in rows if row["status"] == "pending"],
        )

    return await store.transact(new.run_id, rehearse)

"""Forecasts a rerun or a fork by running the real team and reuse code in a transaction that is rolled back."""

import asyncio
from collections.abc import Sequence

from retinue.definitions.project import Project
from retinue.inspection.views import Forecast
from retinue.journal.context import RunConfig
from retinue.orchestration.team import run_team
from retinue.settings import Settings
from retinue.storage import queries
from retinue.storage.runs import add_execution
from retinue.storage.store import Store, Transaction
from retinue.tasks.creation import TaskCreator
from retinue.tasks.evaluate import evaluate
from retinue.tasks.launch import Launch, plan_of, prepare
from retinue.types.errors import RetinueError
from retinue.types.messages import EvaluatedStep, EvaluateStep, TaskRequest, TaskResult


class _DryRunDispatcher:
    """A dispatcher that runs nothing: a branch of the team stops at the first task that cannot be reused."""

    def __init__(self, tx: Transaction, project: Project, config: RunConfig) -> None:
        self.root_id = config.root.task_id
        self.lock = asyncio.Lock()
        """The team's branches share one connection, which runs one statement at a time."""
        self.requests_served = 0
        self._tx, self._config, self._creator = tx, config, TaskCreator(tx, project, config)

    async def fan_out(self, requests: Sequence[TaskRequest], concurrency: int | None, stop: bool) -> list[TaskResult]:
        async with self.lock:
            self.requests_served += 1
            tickets = await self._creator.create(self._config.root, requests)
        results = [ticket.result for ticket in tickets if ticket.result]
        if len(results) < len(tickets):
            await asyncio.Future()  # never resolves
        return results

    async def evaluate(self, what: EvaluateStep) -> EvaluatedStep:
        async with self.lock:
            self.requests_served += 1
            return await evaluate(self._tx, self._config, what)


async def forecast(store: Store, project: Project, settings: Settings, launch: Launch) -> Forecast:
    """Which tasks the launch would reuse, replace and run. Nothing is stored."""
    new = await prepare(store, project, settings, launch)

    async def dry_run(tx: Transaction) -> Forecast:
        savepoint = tx.connection.transaction()
        await savepoint.start()
        root = await add_execution(tx, new, settings.config.max_open_runs)
        dispatcher = _DryRunDispatcher(tx, project, await RunConfig.read(tx, root.task_id))
        team = asyncio.create_task(run_team(new.run_id, dispatcher, plan_of(new.team, root.task_id, 0), new.input))
        # The team has gone as far as it can once it makes no further request.
        seen = -1
        while seen != dispatcher.requests_served:
            async with dispatcher.lock:
                seen = dispatcher.requests_served
            await asyncio.wait([team], timeout=0.05)
        if team.done() and (error := team.exception()):
            raise RetinueError(f"The dry run stopped: {error}")
        team.cancel()
        rows = await queries.views.tasks(tx, root.task_id)
        await savepoint.rollback()
        return Forecast(
            reused=[row.key for row in rows if row.reused_from],
            replaced=[row.key for row in rows if row.status == "succeeded" and not row.reused_from],
            to_run=[row.key for row in rows if row.status == "pending"],
        )

    return await store.transact(new.run_id, dry_run)

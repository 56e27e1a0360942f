"""Forecasts a rerun or a fork by running the real team and reuse code in a transaction that is rolled back."""

import asyncio
from collections.abc import Sequence

from retinue.client.forecast_reasons import explain_forecast
from retinue.definitions.project import Project
from retinue.inspection.views import Forecast
from retinue.journal.context import RunConfig
from retinue.orchestration.team import run_team
from retinue.settings import Settings
from retinue.storage.runs import add_execution, existing_run
from retinue.storage.store import Store, Transaction
from retinue.storage.threads import previous_output
from retinue.tasks.creation import TaskCreator
from retinue.tasks.evaluate import evaluate
from retinue.tasks.launch import Launch, plan_of, prepare
from retinue.tasks.run_files import merge_left
from retinue.types.errors import RetinueError
from retinue.types.messages import EvaluatedStep, EvaluateStep, TaskRequest, TaskResult


class _DryRunDispatcher:
    """A dispatcher that runs nothing: a branch of the team stops at the first task that cannot be reused."""

    def __init__(self, tx: Transaction, creator: TaskCreator, config: RunConfig) -> None:
        self.root_id = config.root.task_id
        self.lock = asyncio.Lock()
        """The team's branches share one connection, which runs one statement at a time."""
        self.requests_served = 0
        self._tx, self._config, self._creator = tx, config, creator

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

    async def merge(self, versions: list[str]) -> str:
        async with self.lock:
            self.requests_served += 1
            return await merge_left(self._tx, self._config.root, versions)


async def forecast(store: Store, project: Project, settings: Settings, launch: Launch) -> Forecast:
    """Which tasks the launch would reuse, replace and run. Nothing is stored."""
    project.read_code()

    async def dry_run(tx: Transaction) -> Forecast:
        savepoint = tx.connection.transaction()
        await savepoint.start()
        new = await prepare(tx, project, settings, launch)
        source_root_id = (await existing_run(tx, new.forked_from or new.run_id)).root_id
        root = await add_execution(tx, new, settings.config.max_open_runs)
        config = await RunConfig.read(tx, root.task_id)
        dispatcher = _DryRunDispatcher(tx, TaskCreator(tx, project, settings.config, config), config)
        plan = plan_of(new.team, root.task_id, 0)
        plan.previous = await previous_output(tx, root)
        team = asyncio.create_task(run_team(new.run_id, dispatcher, plan, new.input))
        # The team has gone as far as it can once it makes no further request.
        seen = -1
        while seen != dispatcher.requests_served:
            async with dispatcher.lock:
                seen = dispatcher.requests_served
            await asyncio.wait([team], timeout=0.05)
        if team.done() and (error := team.exception()):
            raise RetinueError(f"The dry run stopped: {error}")
        is_complete = not team.cancel()
        explained = await explain_forecast(
            tx, project, settings.config, config, source_root_id, is_complete=is_complete
        )
        await savepoint.rollback()
        return explained

    return await store.transact(launch.run_id, dry_run)

"""Forecasts a rerun or a fork by running the real team and reuse code in a transaction that is rolled back."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import TypeVar

from retinue.client.forecast_reasons import explain_forecast
from retinue.definitions.project import Project
from retinue.inspection.views import Forecast
from retinue.journal.context import RunConfig
from retinue.orchestration.groups import run_body
from retinue.settings import Settings
from retinue.storage.runs import add_execution, existing_run
from retinue.storage.store import Store, Transaction
from retinue.storage.threads import previous_output
from retinue.tasks.creation import TaskCreator
from retinue.tasks.evaluate import evaluate
from retinue.tasks.groups import end_group, start_group
from retinue.tasks.launch import Launch, plan_of, prepare
from retinue.tasks.run_files import merge_left
from retinue.tasks.shared_values import SharedValues
from retinue.types.errors import RetinueError, TaskFailed
from retinue.types.messages import CreatedTask, EndGroup, EvaluatedStep, EvaluateStep, TaskRequest, TaskResult

Out = TypeVar("Out")


@dataclass
class _DryRun:
    """What all branches of the team share."""

    tx: Transaction
    project: Project
    settings: Settings
    config: RunConfig
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    """They have one connection, which runs one statement at a time."""
    values: SharedValues = field(default_factory=SharedValues)
    requests_served: int = 0

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[Transaction]:
        async with self.lock:
            self.requests_served += 1
            yield self.tx


class _DryRunDispatcher:
    """A dispatcher that runs nothing: a branch of the team stops at the first task that cannot be reused."""

    def __init__(self, dry_run: _DryRun, group: CreatedTask | None = None) -> None:
        self.root_id = dry_run.config.root.task_id
        self.key_prefix = f"{group.job.key}/" if group else ""
        self._dry_run, self._group = dry_run, group
        team = group.plan.scope.team if group and group.plan and group.plan.scope else ""
        self._creator = TaskCreator(dry_run.tx, dry_run.project, dry_run.settings.config, dry_run.config.within(team))

    async def fan_out(
        self,
        work: Iterable[TaskRequest],
        concurrency: int | None,
        stop: bool,
        keep: Callable[[int, TaskRequest, TaskResult], Out],
    ) -> list[Out]:
        requests = list(work)
        async with self._dry_run.turn() as tx:
            parent = await start_group(tx, self._group.job.task_id) if self._group else self._dry_run.config.root
            tickets = await self._creator.create(parent, requests)
        results = await asyncio.gather(*map(self._result_of, tickets))
        return [keep(index, *pair) for index, pair in enumerate(zip(requests, results, strict=True))]

    async def _result_of(self, task: CreatedTask) -> TaskResult:
        if task.result:
            return task.result
        if task.plan is None:
            return await asyncio.Future[TaskResult]()  # which never resolves
        config = self._dry_run.config
        body = run_body(config.root.run_id, _DryRunDispatcher(self._dry_run, task), task.plan, task.plan.input)
        try:
            result = await body
        except (TaskFailed, RetinueError) as error:
            result = TaskResult(status="failed", error_type=type(error).__name__, error=str(error))
        async with self._dry_run.turn() as tx:
            ending = EndGroup(root_id=self.root_id, task_id=task.job.task_id, result=result)
            recorded = await end_group(tx, config, ending)
        return result.model_copy(update={"files": recorded.files}) if recorded.status == "succeeded" else recorded

    async def evaluate(self, what: EvaluateStep) -> EvaluatedStep:
        async with self._dry_run.turn() as tx:
            return await evaluate(tx, self._dry_run.config, what, self._dry_run.values)

    async def merge(self, versions: list[str]) -> str:
        async with self._dry_run.turn() as tx:
            return await merge_left(tx, self._dry_run.config.root, versions)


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
        shared, plan = _DryRun(tx, project, settings, config), plan_of(new.team, root.task_id, 0)
        plan.previous, plan.labels = await previous_output(tx, root), config.labels
        team = asyncio.create_task(run_body(new.run_id, _DryRunDispatcher(shared), plan, new.input))
        # The team has gone as far as it can once it makes no further request.
        seen = -1
        while seen != shared.requests_served:
            async with shared.lock:
                seen = shared.requests_served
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

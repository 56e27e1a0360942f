"""Creates the tasks that a team requests, and has them run."""

import asyncio
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from temporalio import workflow
from temporalio.exceptions import ApplicationError

from retinue.orchestration.fan_out import FanOutRunner
from retinue.orchestration.local_activity import run_local_activity
from retinue.orchestration.slots import Slots
from retinue.orchestration.task_runner import Batch
from retinue.types.messages import (
    SUPERSEDED,
    CreatedTask,
    CreatedTasks,
    CreateTasks,
    EndTasks,
    EvaluatedStep,
    EvaluateStep,
    MergeFiles,
    TaskRequest,
    TaskResult,
    WorkflowMessage,
)
from retinue.types.values import BATCH_BYTES, encode

T = TypeVar("T")


class WorkflowDispatcher:
    """The `Dispatcher` of a run's own team, or with `group` of that sub-team, group or loop."""

    def __init__(self, root_id: str, runner: FanOutRunner, slots: Slots, group: CreatedTask | None = None) -> None:
        self.root_id = root_id
        self.key_prefix = f"{group.job.key}/" if group else ""
        self.runner = runner
        self.active_fan_outs: dict[int, Batch] = {}
        """The batches of the calls of `fan_out` that have not yet returned, by their `id`."""
        self.superseded = False
        """Whether the workflow was reset in Temporal, and so must start over as a rerun."""
        self.closing = False
        """Whether the run or the group is being ended from outside, which also ends all of its open tasks."""
        self._slots = slots
        self._parent_id = group.job.task_id if group else None
        self._team = group.plan.scope.team if group and group.plan and group.plan.scope else ""
        self._stopped = False
        self._queued: tuple[list[TaskRequest], asyncio.Task[list[CreatedTask]]] | None = None

    async def run_local_activity(self, name: str, argument: WorkflowMessage, result_type: type[T]) -> T:
        """Runs a local activity, and sets `superseded` if that reports that the workflow was reset."""
        try:
            return await run_local_activity(name, argument, result_type)
        except ApplicationError as error:
            self.superseded |= error.type == SUPERSEDED  # here, a team's `except` cannot hide it
            raise

    def stop(self) -> None:
        """Starts no further task, once the team's code has ended. Started tasks and groups run to their end."""
        self._stopped = True
        if self._parent_id is None:
            self.runner.stop()
        else:
            for batch in self.active_fan_outs.values():
                self.runner.stop(batch)

    async def evaluate(self, request: EvaluateStep) -> EvaluatedStep:
        """Evaluates the expressions of a team file's step, or of its output, in a local activity."""
        return await self.run_local_activity("evaluate", request, EvaluatedStep)

    async def merge(self, versions: list[str]) -> str:
        """Merges versions of the run's files, in a local activity."""
        return await self.run_local_activity("merge", MergeFiles(root_id=self.root_id, versions=versions), str)

    async def fan_out(
        self,
        requests: Iterable[TaskRequest],
        concurrency: int | None,
        stop_on_failure: bool,
        keep: Callable[[int, TaskRequest, TaskResult], T],
    ) -> list[T]:
        """Creates a task for each request, runs them all, and returns what `keep` makes of each result, in order."""
        if self._stopped:
            await asyncio.Future()  # the team has ended, so a branch that it left running waits here for ever
        task_ids: list[str] = []

        async def create(chunk: Sequence[TaskRequest]) -> list[CreatedTask]:
            tasks = await self._create_tasks(chunk)
            task_ids.extend(task.job.task_id for task in tasks)
            return tasks

        slots = Slots(concurrency, self._slots) if concurrency else self._slots
        batch = Batch(slots, stop_on_failure, ignores_team_stop=self._parent_id is not None)
        self.active_fan_outs[id(batch)] = batch
        try:
            return await self.runner.fan_out(requests, create, batch, keep)
        except asyncio.CancelledError:
            if task_ids and not self.closing:  # the team's own code cancelled them, as `asyncio.wait_for` does
                await run_local_activity(
                    "drop", EndTasks(task_ids=task_ids, status="cancelled", error="Cancelled by its team."), bool
                )
            raise
        finally:
            del self.active_fan_outs[id(batch)]

    async def _create_tasks(self, requests: Sequence[TaskRequest]) -> list[CreatedTask]:
        """Creates the tasks. Requests made in the same moment, as under `asyncio.gather`, share one local activity."""
        if self._queued is None:
            self._queued = ([], asyncio.create_task(self._create_queued()))
        queued, creation = self._queued
        start = len(queued)
        queued.extend(requests)
        return (await asyncio.shield(creation))[start : start + len(requests)]

    async def _create_queued(self) -> list[CreatedTask]:
        assert self._queued
        requests, self._queued = self._queued[0], None
        batches = _in_batches(requests)
        if len(batches) > 1 and not workflow.patched("create-in-batches"):
            batches = [requests]
        tasks = []
        for batch in batches:
            request = CreateTasks(root_id=self.root_id, requests=batch, parent_id=self._parent_id, team=self._team)
            tasks += (await self.run_local_activity("dispatch", request, CreatedTasks)).tickets
        return tasks


def _in_batches(requests: list[TaskRequest]) -> list[list[TaskRequest]]:
    """Splits the requests where their inputs have reached `BATCH_BYTES`."""
    batches: list[list[TaskRequest]] = [[]]
    size = 0
    for request in requests:
        if size >= BATCH_BYTES:
            batches.append([])
            size = 0
        batches[-1].append(request)
        size += request.stored_input.size if request.stored_input else len(encode(request.input))
    return batches

"""Creates the tasks that a team requests, and has them run."""

import asyncio
from collections.abc import Sequence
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
    Plan,
    TaskRequest,
    TaskResult,
    WorkflowMessage,
)
from retinue.types.values import BATCH_BYTES, encode

T = TypeVar("T")


class WorkflowDispatcher:
    """The `Dispatcher` of a team's workflow."""

    def __init__(self, plan: Plan) -> None:
        self.root_id = plan.root_id
        self.runner = FanOutRunner(
            plan.root_id,
            slots=plan.concurrency,
            concurrency=plan.concurrency,
            heartbeat=plan.heartbeat,
            paused=plan.paused,
        )
        self.active_fan_outs = 0
        """How many calls of `fan_out` have not yet returned."""
        self.superseded = False
        """Whether the workflow was reset in Temporal, and so must start over as a rerun."""
        self.closing = False
        """Whether the run is being closed, which also ends all of its open tasks."""
        self._queued: tuple[list[TaskRequest], asyncio.Task[list[CreatedTask]]] | None = None

    async def run_local_activity(self, name: str, argument: WorkflowMessage, result_type: type[T]) -> T:
        """Runs a local activity, and sets `superseded` if that reports that the workflow was reset."""
        try:
            return await run_local_activity(name, argument, result_type)
        except ApplicationError as error:
            self.superseded |= error.type == SUPERSEDED  # here, a team's `except` cannot hide it
            raise

    async def evaluate(self, request: EvaluateStep) -> EvaluatedStep:
        """Evaluates the expressions of a team file's step, or of its output, in a local activity."""
        return await self.run_local_activity("evaluate", request, EvaluatedStep)

    async def fan_out(
        self, requests: Sequence[TaskRequest], concurrency: int | None, stop_on_failure: bool
    ) -> list[TaskResult]:
        """Creates a task for each request, runs them all, and returns their results in the same order."""
        if self.runner.task_runner.stopping:
            await asyncio.Future()  # the team has ended, so a branch that it left running waits here for ever
        task_ids: list[str] = []

        async def create(chunk: Sequence[TaskRequest]) -> list[CreatedTask]:
            tasks = await self._create_tasks(chunk)
            task_ids.extend(task.job.task_id for task in tasks)
            return tasks

        slots = Slots(concurrency, self.runner.slots) if concurrency else self.runner.slots
        self.active_fan_outs += 1
        try:
            return await self.runner.fan_out(requests, create, Batch(slots, stop_on_failure))
        except asyncio.CancelledError:
            if task_ids and not self.closing:  # the team's own code cancelled them, as `asyncio.wait_for` does
                await run_local_activity(
                    "drop", EndTasks(task_ids=task_ids, status="cancelled", error="Cancelled by its team."), bool
                )
            raise
        finally:
            self.active_fan_outs -= 1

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
            request = CreateTasks(root_id=self.root_id, requests=batch)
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

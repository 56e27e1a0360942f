"""Puts a team's requests on record, and hands them to the engine."""

import asyncio
from collections.abc import Sequence
from typing import TypeVar

from temporalio.exceptions import ApplicationError

from retinue.orchestration.bookkeeping import book
from retinue.orchestration.engine import Engine
from retinue.orchestration.slots import Slots
from retinue.orchestration.tasks import Batch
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

T = TypeVar("T")


class WorkflowDispatcher:
    def __init__(self, plan: Plan) -> None:
        self.root_id = plan.root_id
        self.engine = Engine(
            plan.root_id,
            slots=plan.concurrency,
            concurrency=plan.concurrency,
            heartbeat=plan.heartbeat,
            paused=plan.paused,
        )
        self.active = 0
        """Fan-outs under way."""
        self.superseded = False
        self.closing = False
        self._gathering: tuple[list[TaskRequest], asyncio.Task[CreatedTasks]] | None = None

    async def book(self, name: str, argument: WorkflowMessage, result: type[T]) -> T:
        try:
            return await book(name, argument, result)
        except ApplicationError as error:
            self.superseded |= error.type == SUPERSEDED  # noted here, where a team's `except` cannot swallow it
            raise

    async def evaluate(self, what: EvaluateStep) -> EvaluatedStep:
        return await self.book("evaluate", what, EvaluatedStep)

    async def fan_out(self, requests: Sequence[TaskRequest], concurrency: int | None, stop: bool) -> list[TaskResult]:
        if self.engine.tasks.stopping:
            await asyncio.Future()  # a stray branch of a team that has ended
        enrolled: list[str] = []

        async def enrol(share: Sequence[TaskRequest]) -> list[CreatedTask]:
            tickets = await self._enrol(share)
            enrolled.extend(ticket.job.task_id for ticket in tickets)
            return tickets

        slots = Slots(concurrency, self.engine.slots) if concurrency else self.engine.slots
        self.active += 1
        try:
            return await self.engine.fan_out(requests, enrol, Batch(slots, stop))
        except asyncio.CancelledError:
            if enrolled and not self.closing:  # the team's own code gave up on them, as `asyncio.wait_for` does
                await book(
                    "drop", EndTasks(task_ids=enrolled, status="cancelled", error="Cancelled by its team."), bool
                )
            raise
        finally:
            self.active -= 1

    async def _enrol(self, requests: Sequence[TaskRequest]) -> list[CreatedTask]:
        """Requests made in the same moment, as under `asyncio.gather`, share one write."""
        if self._gathering is None:
            self._gathering = ([], asyncio.create_task(self._write()))
        gathered, written = self._gathering
        start = len(gathered)
        gathered.extend(requests)
        return (await asyncio.shield(written)).tickets[start : start + len(requests)]

    async def _write(self) -> CreatedTasks:
        assert self._gathering
        requests, self._gathering = self._gathering[0], None
        return await self.book("dispatch", CreateTasks(root_id=self.root_id, requests=requests), CreatedTasks)

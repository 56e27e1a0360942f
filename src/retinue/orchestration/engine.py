"""Fans tasks out: in this workflow while its history is small, and beyond that in child workflows, the shards."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar

from temporalio import workflow
from temporalio.exceptions import ApplicationError, FailureError

from retinue.orchestration.slots import Slots
from retinue.orchestration.tasks import SKIPPED, Batch, TaskRunner
from retinue.types.messages import (
    NOTICE_SIGNAL,
    REFUSED,
    SHARD_MARK,
    SHARD_WORKFLOW,
    CreatedTask,
    Notice,
    ShardCommand,
    ShardInput,
    ShardReport,
    ShardResults,
    TaskResult,
    WorkflowMessage,
)

T = TypeVar("T")

REPORT_SIGNAL = "retinue.report"
ORDER_SIGNAL = "retinue.order"

SHARD_SIZE = 500
_INLINE = 1000
"""Past this many tasks in one workflow, every fan-out is sharded."""
_CEILING = 5000
"""Single calls cannot be sharded. Each costs up to 7 of the 51,200 events that Temporal allows a history."""


@dataclass
class _Loan:
    """A running shard, and the slots lent to it."""

    batch: Batch
    held: int
    handle: Any = None
    drained: bool = False
    """It has given slots back, so all its tasks have started and the next shard may."""
    counts: dict[str, int] = field(default_factory=dict)
    reviews: dict[str, None] = field(default_factory=dict)
    asking: "asyncio.Task[None] | None" = None


class Engine:
    def __init__(self, root_id: str, *, slots: int, concurrency: int, heartbeat: float, paused: bool) -> None:
        self.slots = Slots(slots)
        self.tasks = TaskRunner(root_id, heartbeat, paused, self._run_children)
        self._terms = {"root_id": root_id, "concurrency": concurrency, "heartbeat": heartbeat}
        self._concurrency = concurrency
        self._inline = 0
        self._shard_count = 0
        self._loans: dict[str, _Loan] = {}
        self._background: set[asyncio.Task[None]] = set()

    def spawn(self, work: Coroutine[Any, Any, None]) -> "asyncio.Task[None]":
        task = asyncio.create_task(work)
        self._background.add(task)
        task.add_done_callback(self._background.discard)
        return task

    def counts(self) -> dict[str, int]:
        return dict(sum((Counter(loan.counts) for loan in self._loans.values()), +self.tasks.counts))

    def open_reviews(self) -> list[str]:
        names = [*self.tasks.open_reviews, *(name for loan in self._loans.values() for name in loan.reviews)]
        return [name for name in names if name not in self.tasks.decided]

    def hear(self, notice: Notice) -> None:
        self.tasks.hear(notice)
        for loan in self._loans.values():
            if notice.paused is not None or notice.cancelled or any(name in loan.reviews for name in notice.decided):
                self._tell(loan, NOTICE_SIGNAL, notice)

    def stop(self, batch: Batch | None = None) -> None:
        """Starts nothing more of `batch`, or of any."""
        if batch:
            batch.stopped = True
        else:
            self.tasks.stopping = True
        for loan in self._loans.values():
            if loan.batch is batch or (batch is None and not loan.batch.exempt):
                self._tell(loan, ORDER_SIGNAL, ShardCommand(stop=True))

    async def fan_out(
        self, work: Sequence[T], enrol: Callable[[Sequence[T]], Awaitable[list[CreatedTask]]], batch: Batch
    ) -> list[TaskResult]:
        """`enrol` puts a share of the work on record, just before that share runs."""
        if len(work) == 1 or (len(work) <= SHARD_SIZE and self._inline + len(work) <= _INLINE):
            self._inline += len(work)
            if self._inline > _CEILING:
                message = f"One team may make {_CEILING} direct calls. Use run.map for wide work, which has no ceiling."
                raise ApplicationError(message, type=REFUSED, non_retryable=True)
            return await self.tasks.run(await enrol(work), batch)

        shares: list[asyncio.Task[list[TaskResult]]] = []
        try:
            for start in range(0, len(work), SHARD_SIZE):
                if self.tasks.holds_back(batch):
                    break
                loan = _Loan(batch, 0)
                shares.append(asyncio.create_task(self._shard(await enrol(work[start : start + SHARD_SIZE]), loan)))
                await workflow.wait_condition(lambda loan=loan: loan.drained or shares[-1].done())  # type: ignore[misc]
            results = [result for share in await asyncio.gather(*shares) for result in share]
        finally:
            for share in shares:
                share.cancel()
        return results + [SKIPPED] * (len(work) - len(results))

    async def _run_children(self, tickets: list[CreatedTask]) -> list[TaskResult]:
        async def on_record(share: Sequence[CreatedTask]) -> list[CreatedTask]:
            return list(share)

        # Their parent has started, so they run even when the team is stopping.
        return await self.fan_out(tickets, on_record, Batch(self.slots, stop_on_failure=False, exempt=True))

    async def _shard(self, tickets: list[CreatedTask], loan: _Loan) -> list[TaskResult]:
        batch = loan.batch
        if all(ticket.result for ticket in tickets):
            return await self.tasks.run(tickets, batch)
        await workflow.wait_condition(lambda: not self.tasks.paused)
        loan.held = await batch.slots.take(min(self._concurrency, len(tickets)))
        self._shard_count += 1
        name = f"{workflow.info().workflow_id}{SHARD_MARK}{self._terms['root_id']!s:.8}.{self._shard_count}"
        terms = {**self._terms, "stop_on_failure": batch.stop_on_failure, "paused": self.tasks.paused}
        loan.counts = {"pending": len(tickets)}
        self._loans[name] = loan
        try:
            loan.handle = await workflow.start_child_workflow(
                SHARD_WORKFLOW,
                ShardInput.model_validate({**terms, "tickets": tickets, "slots": loan.held}),
                id=name,
                result_type=ShardResults,
                static_summary=f"{tickets[0].job.key} to {tickets[-1].job.key}",
            )
            if self.tasks.holds_back(batch):
                self._tell(loan, ORDER_SIGNAL, ShardCommand(stop=True))
            results: list[TaskResult] = (await loan.handle).results
        finally:
            del self._loans[name]
            if loan.asking:
                loan.asking.cancel()
            batch.slots.give(loan.held)
        for result in results:
            self.tasks.counts[result.status] += 1
            batch.note(result)
        return results

    def hear_report(self, report: ShardReport) -> None:
        if (loan := self._loans.get(report.workflow_id)) is None:
            return
        loan.counts = report.tasks
        loan.reviews |= dict.fromkeys(report.reviews_opened)
        for name in report.reviews_closed:
            loan.reviews.pop(name, None)
        if early := [name for name in report.reviews_opened if name in self.tasks.decided]:
            self._tell(loan, NOTICE_SIGNAL, Notice(decided=early))
        if report.failed and not loan.batch.stopped:
            self.stop(loan.batch)
        if report.freed:
            loan.held -= report.freed
            loan.drained = True
            loan.batch.slots.give(report.freed)
        if report.wanted:
            loan.asking = self.spawn(self._lend(loan, report.wanted))

    async def _lend(self, loan: _Loan, wanted: int) -> None:
        granted = await loan.batch.slots.take(wanted)
        loan.held += granted
        self._tell(loan, ORDER_SIGNAL, ShardCommand(granted=granted))

    def _tell(self, loan: _Loan, signal: str, message: WorkflowMessage) -> None:
        async def send() -> None:
            await workflow.wait_condition(lambda: loan.handle is not None)
            with suppress(FailureError):  # the shard has just ended
                await loan.handle.signal(signal, message)

        self.spawn(send())

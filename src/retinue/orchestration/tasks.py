"""Takes tasks to their end: an activity, whatever the task then waits for, and the next activity."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from datetime import timedelta

from temporalio import workflow
from temporalio.common import Priority, RetryPolicy
from temporalio.exceptions import ActivityError, ApplicationError, CancelledError

from retinue.orchestration.bookkeeping import book
from retinue.orchestration.slots import Slots
from retinue.types.messages import AttemptOutcome, ControlRequest, CreatedTask, EndTasks, Notice, OpenReview, TaskResult
from retinue.types.status import OPEN, Status

_SPARE_ATTEMPTS = 100
"""Temporal counts a lost worker as an attempt. The activity keeps the real count, and stops at `max_retries`."""

_BACKSTOP = timedelta(minutes=2)
"""Beyond the timeout, which the activity enforces itself: room to wait for a model's limits, and to record."""

SKIPPED = TaskResult(status="skipped", error_type="skipped", error="Not started, because another task failed.")
CANCELLED = TaskResult(status="cancelled", error_type="cancelled", error="Cancelled.")


@dataclass
class Batch:
    """The tasks of one fan-out."""

    slots: Slots
    stop_on_failure: bool
    stopped: bool = False
    exempt: bool = False
    """Runs on while the rest of the team is stopping."""

    def note(self, result: TaskResult) -> None:
        self.stopped |= self.stop_on_failure and result.status not in ("succeeded", "skipped")


class TaskRunner:
    def __init__(
        self,
        root_id: str,
        heartbeat: float,
        paused: bool,
        run_children: Callable[[list[CreatedTask]], Awaitable[object]],
    ) -> None:
        self.paused = paused
        self.stopping = False
        """Once set, no task starts that has not started."""
        self.counts: Counter[str] = Counter()
        self.open_reviews: dict[str, None] = {}
        self.decided: set[str] = set()
        self._root_id = root_id
        self._heartbeat = timedelta(seconds=heartbeat)
        self._run_children = run_children
        self._notice_number = 0
        self._resumes = 0
        self._cancelled: set[str] = set()
        self._running: dict[str, asyncio.Task[TaskResult]] = {}
        self._statuses: dict[str, Status] = {}

    def hear(self, notice: Notice) -> None:
        if notice.paused is not None and notice.number >= self._notice_number:  # a resent notice may come late
            self.paused, self._notice_number = notice.paused, notice.number
        self._resumes += notice.resumed
        self.decided.update(notice.decided)
        self._cancelled.update(notice.cancelled)
        for task_id in notice.cancelled:
            if task_id in self._running:
                self._running[task_id].cancel()

    def holds_back(self, batch: Batch) -> bool:
        return batch.stopped or (self.stopping and not batch.exempt)

    async def run(self, tickets: Sequence[CreatedTask], batch: Batch) -> list[TaskResult]:
        results = await asyncio.gather(*(self._run(ticket, batch) for ticket in tickets))
        if unstarted := [t.job.task_id for t, result in zip(tickets, results, strict=True) if result is SKIPPED]:
            await book("drop", EndTasks(task_ids=unstarted, status="skipped", error=SKIPPED.error or ""), bool)
        return results

    def _mark(self, ticket: CreatedTask, status: Status) -> None:
        if before := self._statuses.pop(ticket.job.task_id, None):
            self.counts[before] -= 1
        self.counts[status] += 1
        if status in OPEN:
            self._statuses[ticket.job.task_id] = status

    async def _run(self, ticket: CreatedTask, batch: Batch) -> TaskResult:
        task_id, result = ticket.job.task_id, ticket.result
        if result is None:
            self._mark(ticket, "pending")
            self._running[task_id] = asyncio.create_task(self._drive(ticket, batch))
            try:
                result = await self._running[task_id]
            except asyncio.CancelledError:
                if task_id not in self._cancelled:
                    self._mark(ticket, "cancelled")
                    raise
                result = CANCELLED
            finally:
                del self._running[task_id]
        self._mark(ticket, result.status)
        batch.note(result)
        return result

    async def _drive(self, ticket: CreatedTask, batch: Batch) -> TaskResult:
        started = False
        while True:
            if self.paused:
                await workflow.wait_condition(lambda: not self.paused)
            await batch.slots.take()
            try:
                if not started and self.holds_back(batch):
                    return SKIPPED
                if self.paused:
                    continue
                started, resumes = True, self._resumes
                self._mark(ticket, "running")
                outcome = await self._activity(ticket)
                if outcome.status not in OPEN:
                    batch.note(outcome)  # before the slot goes to the next task
                    return outcome
            finally:
                batch.slots.give()
            self._mark(ticket, outcome.status)
            await self._wait(outcome, resumes)

    async def _activity(self, ticket: CreatedTask) -> AttemptOutcome:
        backoff = ticket.backoff
        try:
            outcome: AttemptOutcome = await workflow.execute_activity(
                ticket.agent,
                ticket.job,
                result_type=AttemptOutcome,
                summary=ticket.job.key,
                start_to_close_timeout=timedelta(seconds=ticket.timeout) + _BACKSTOP,
                heartbeat_timeout=self._heartbeat,
                retry_policy=RetryPolicy(
                    initial_interval=timedelta(seconds=backoff.initial),
                    backoff_coefficient=backoff.factor,
                    maximum_interval=timedelta(seconds=max(backoff.max, backoff.initial)),
                    maximum_attempts=ticket.max_retries + 1 + _SPARE_ATTEMPTS,
                ),
                priority=Priority(fairness_key=self._root_id[:8]),
            )
        except ActivityError as error:
            cause = error.cause
            if isinstance(cause, CancelledError):
                raise asyncio.CancelledError from None
            if isinstance(cause, ApplicationError) and cause.non_retryable and cause.details:
                return AttemptOutcome.model_validate(cause.details[0])
            # Temporal gave up, so no attempt was there to close the row.
            message = f"Temporal gave up on the activity: {cause}"
            await book("drop", EndTasks(task_ids=[ticket.job.task_id], status="failed", error=message), bool)
            return AttemptOutcome(status="failed", error_type="abandoned", error=message)
        return outcome

    async def _wait(self, outcome: AttemptOutcome, resumes: int) -> None:
        """`resumes` is the count when the activity was scheduled: a resume may have overtaken its outcome."""
        if outcome.paused == "run" and self._resumes == resumes:
            self.paused = True
        waits: list[Awaitable[object]] = [self._review(review) for review in outcome.reviews]
        if outcome.children:
            waits.append(self._run_children(outcome.children))
        await asyncio.gather(*waits)
        if outcome.paused:
            await workflow.wait_condition(lambda: self._resumes > resumes)

    async def _review(self, review: OpenReview) -> None:
        name = review.review_id
        self.open_reviews[name] = None
        try:
            timeout = None if review.deadline is None else max(review.deadline, 0.001)
            await workflow.wait_condition(lambda: name in self.decided, timeout=timeout, timeout_summary=name)
        except TimeoutError:
            answer = {"review_id": name, "decision": review.otherwise, "reason": "Nobody decided before the deadline."}
            command = ControlRequest(
                root_id=self._root_id, name="review", payload=answer, channel="deadline", request_id=name
            )
            await book("command", command, Notice)
        finally:
            del self.open_reviews[name]

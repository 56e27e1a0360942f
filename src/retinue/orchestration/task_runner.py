"""Runs each task to its end: schedules its activity, waits for what the task waits for, and schedules it again."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta

from temporalio import workflow
from temporalio.common import Priority, RetryPolicy
from temporalio.exceptions import ActivityError, ApplicationError, CancelledError

from retinue.orchestration.local_activity import run_local_activity, when_idle
from retinue.orchestration.slots import Slots
from retinue.types.messages import (
    AttemptOutcome,
    ControlRequest,
    CreatedTask,
    EndTasks,
    Notice,
    OpenReview,
    OpenWait,
    TaskResult,
)
from retinue.types.status import OPEN, Status

_SPARE_ATTEMPTS = 100
"""Temporal counts a lost worker as an attempt. The activity keeps the real count, and stops at `max_retries`."""

_MOST_LONG_WAITS = 500
"""A wait that frees a slot adds about ten events to the history. After this many, waiting tasks keep their slots."""

_TIMEOUT_MARGIN = timedelta(minutes=2)
"""The activity enforces the task's timeout itself. Temporal allows this much more, for rate limits and recording."""

SKIPPED = TaskResult(status="skipped", error_type="skipped", error="Not started, because another task failed.")
CANCELLED = TaskResult(status="cancelled", error_type="cancelled", error="Cancelled.")


@dataclass
class Batch:
    """The state that the tasks of one fan-out share."""

    slots: Slots
    stop_on_failure: bool
    stopped: bool = False
    """Once set, those of its tasks that have not started are skipped."""
    ignores_team_stop: bool = False
    """Whether its tasks still start while the team is stopping, as the children of a started task must."""

    def record_result(self, result: TaskResult) -> None:
        """Stops the batch if this result is a failure and the batch is to stop on one."""
        self.stopped |= self.stop_on_failure and result.status not in ("succeeded", "skipped")


class TaskRunner:
    """Runs tasks as activities of this workflow, and keeps count of their statuses and open reviews."""

    def __init__(
        self,
        root_id: str,
        heartbeat: float,
        paused: bool,
        run_children: Callable[[list[CreatedTask]], Awaitable[object]],
        run_group: Callable[[CreatedTask, Slots], Awaitable[TaskResult]],
    ) -> None:
        self.paused = paused
        self.stopping = False
        """Once set, the tasks that have not started are skipped."""
        self.counts: Counter[str] = Counter()
        self.open_reviews: dict[str, None] = {}
        """The ids of the reviews that tasks wait for, and of their waits for messages."""
        self.decided: set[str] = set()
        self._root_id = root_id
        self._heartbeat = timedelta(seconds=heartbeat)
        self._run_children = run_children
        self._run_group = run_group
        self._notice_number = 0
        self._resume_count = 0
        self._long_waits = 0
        self._cancelled: set[str] = set()
        self._running: dict[str, asyncio.Task[TaskResult]] = {}
        self._statuses: dict[str, Status] = {}

    def apply_notice(self, notice: Notice) -> None:
        """Applies a pause, a resume, decided reviews and cancelled tasks, which Postgres has already recorded."""
        if notice.paused is not None and notice.number >= self._notice_number:  # a resent notice may come late
            self.paused, self._notice_number = notice.paused, notice.number
        self._resume_count += notice.resumed
        self.decided.update(notice.decided)
        self._cancelled.update(notice.cancelled)
        for task_id in notice.cancelled:
            if task_id in self._running:
                self._running[task_id].cancel()

    def is_stopped(self, batch: Batch) -> bool:
        """Whether the batch may start no further task, because it or the whole team was stopped."""
        return batch.stopped or (self.stopping and not batch.ignores_team_stop)

    async def run(self, tasks: Sequence[CreatedTask], batch: Batch) -> list[TaskResult]:
        """Runs the tasks, records which of them were skipped, and returns their results in the same order."""
        results = await asyncio.gather(*(self._run_task(task, batch) for task in tasks))
        if unstarted := [task.job.task_id for task, result in zip(tasks, results, strict=True) if result is SKIPPED]:
            await run_local_activity(
                "drop", EndTasks(task_ids=unstarted, status="skipped", error=SKIPPED.error or ""), bool
            )
        return results

    def _set_status(self, task: CreatedTask, status: Status) -> None:
        if previous := self._statuses.pop(task.job.task_id, None):
            self.counts[previous] -= 1
        self.counts[status] += 1
        if status in OPEN:
            self._statuses[task.job.task_id] = status

    async def _run_task(self, task: CreatedTask, batch: Batch) -> TaskResult:
        task_id, result = task.job.task_id, task.result
        if result is None:
            self._set_status(task, "pending")
            run = self._run_group_in_turn if task.plan else self._run_until_ended
            self._running[task_id] = asyncio.create_task(run(task, batch))
            try:
                result = await self._running[task_id]
            except asyncio.CancelledError:
                if task_id not in self._cancelled:
                    self._set_status(task, "cancelled")
                    raise
                result = CANCELLED
            finally:
                del self._running[task_id]
        self._set_status(task, result.status)
        batch.record_result(result)
        return result

    async def _run_group_in_turn(self, task: CreatedTask, batch: Batch) -> TaskResult:
        """A group needs a slot only to start. It gives that up once its first tasks have asked for theirs."""
        await batch.slots.acquire()
        while self.paused:
            batch.slots.release()
            await workflow.wait_condition(lambda: not self.paused)
            await batch.slots.acquire()
        if self.is_stopped(batch):
            batch.slots.release()
            return SKIPPED
        when_idle(batch.slots.release)
        self._set_status(task, "running")
        return await self._run_group(task, batch.slots)

    async def _run_until_ended(self, task: CreatedTask, batch: Batch) -> TaskResult:
        started = False
        while True:
            if self.paused:
                await workflow.wait_condition(lambda: not self.paused)
            await batch.slots.acquire()
            try:
                if not started and self.is_stopped(batch):
                    return SKIPPED
                if self.paused:
                    continue
                started, resumes_before = True, self._resume_count
                self._set_status(task, "running")
                outcome = await self._run_activity(task)
                if outcome.status not in OPEN:
                    batch.record_result(outcome)  # before the slot goes to the next task
                    return outcome
            finally:
                batch.slots.release()
            self._set_status(task, outcome.status)
            await self._wait(outcome, resumes_before)

    async def _run_activity(self, task: CreatedTask) -> AttemptOutcome:
        backoff = task.backoff
        try:
            outcome: AttemptOutcome = await workflow.execute_activity(
                task.agent,
                task.job.model_copy(update={"may_free_slot": self._long_waits < _MOST_LONG_WAITS}),
                result_type=AttemptOutcome,
                summary=task.job.key,
                start_to_close_timeout=timedelta(seconds=task.timeout) + _TIMEOUT_MARGIN,
                heartbeat_timeout=self._heartbeat,
                retry_policy=RetryPolicy(
                    initial_interval=timedelta(seconds=backoff.initial),
                    backoff_coefficient=backoff.factor,
                    maximum_interval=timedelta(seconds=max(backoff.max, backoff.initial)),
                    maximum_attempts=task.max_retries + 1 + _SPARE_ATTEMPTS,
                ),
                priority=Priority(fairness_key=self._root_id[:8]),
            )
        except ActivityError as error:
            cause = error.cause
            if isinstance(cause, CancelledError):
                raise asyncio.CancelledError from None
            if isinstance(cause, ApplicationError) and cause.non_retryable and cause.details:
                return AttemptOutcome.model_validate(cause.details[0])
            # Temporal gave up, so no attempt has recorded the task's end.
            message = f"Temporal gave up on the activity: {cause}"
            await run_local_activity(
                "drop", EndTasks(task_ids=[task.job.task_id], status="failed", error=message), bool
            )
            return AttemptOutcome(status="failed", error_type="abandoned", error=message)
        return outcome

    async def _wait(self, outcome: AttemptOutcome, resumes_before: int) -> None:
        """Waits for the reviews, the children, the provider and the resume that a suspended task needs.

        `resumes_before` is the count of resumes when the activity was scheduled, since a resume may arrive before the
        outcome that reports the pause.
        """
        if outcome.paused == "run" and self._resume_count == resumes_before:
            self.paused = True
        waits: list[Awaitable[object]] = [self._wait_for_review(review) for review in outcome.reviews]
        waits += map(self._wait_for_message, outcome.waits)
        if outcome.children:
            waits.append(self._run_children(outcome.children))
        if outcome.retry_in:  # needs no `workflow.patched`, since no outcome in an older history has it
            self._long_waits += 1
            waits.append(workflow.sleep(outcome.retry_in, summary="Waits for a provider"))
        await asyncio.gather(*waits)
        if outcome.paused:
            await workflow.wait_condition(lambda: self._resume_count > resumes_before)

    async def _wait_for_message(self, wait: OpenWait) -> None:
        """Only wakes the task. Its next attempt finds out from Postgres whether a message came in time."""
        if (wait_id := wait.wait_id) is None:
            return await workflow.sleep(wait.seconds or 0, summary="Sleeps")
        self.open_reviews[wait_id] = None
        try:
            with suppress(TimeoutError):
                await workflow.wait_condition(
                    lambda: wait_id in self.decided, timeout=wait.seconds, timeout_summary="Waits for a message"
                )
        finally:
            del self.open_reviews[wait_id]

    async def _wait_for_review(self, review: OpenReview) -> None:
        review_id = review.review_id
        self.open_reviews[review_id] = None
        try:
            timeout = None if review.deadline is None else max(review.deadline, 0.001)
            await workflow.wait_condition(lambda: review_id in self.decided, timeout=timeout, timeout_summary=review_id)
        except TimeoutError:
            answer = {
                "review_id": review_id,
                "decision": review.otherwise,
                "reason": "Nobody decided before the deadline.",
            }
            request = ControlRequest(
                root_id=self._root_id, name="review", payload=answer, channel="deadline", request_id=review_id
            )
            await run_local_activity("command", request, Notice)
        finally:
            del self.open_reviews[review_id]

"""Runs a fan-out's tasks: in this workflow while its history is small, and beyond that in child workflows (shards).

The team's concurrency holds across shards, because a shard runs only on slots that its parent lends it.
"""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any, TypeVar

from temporalio import workflow
from temporalio.exceptions import ApplicationError, FailureError

from retinue.orchestration.local_activity import local_queue
from retinue.orchestration.slots import GroupSlots, Slots
from retinue.orchestration.task_runner import SKIPPED, Batch, TaskRunner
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
    TaskRequest,
    TaskResult,
    WorkflowMessage,
)

T = TypeVar("T", TaskRequest, CreatedTask)
Out = TypeVar("Out")

RunGroup = Callable[["FanOutRunner", CreatedTask, Slots], Awaitable[TaskResult]]
"""Runs the body of a sub-team, a group or a loop in this workflow, within those slots."""

REPORT_SIGNAL = "retinue.report"
"""Carries a `ShardReport` from a shard to its parent."""
COMMAND_SIGNAL = "retinue.order"
"""Carries a `ShardCommand` from a parent to its shard."""

SHARD_SIZE = 500
_SHARD_ALL_AFTER = 1000
"""Once a workflow has run this many tasks itself, every fan-out of more than one task is sharded."""
_SHARD_GROUPS_AFTER = 2000
"""Past this many, groups have proved larger than their `size`, so each that is yet to start gets a shard of its own."""
_MAX_EVENTS = 45_000
"""A workflow starts no further shard or group once its history is this long. Temporal ends it at 51,200."""
_MAX_INLINE_TASKS = 5000
"""Single calls cannot be sharded, and each costs up to 7 of the 51,200 events that Temporal allows a history."""


@dataclass
class _Shard:
    """What a parent knows of one of its running shards."""

    batch: Batch
    slots_held: int
    handle: Any = None
    drained: bool = False
    """Whether it has given slots back. Then all of its tasks have started, and the next shard may start."""
    counts: dict[str, int] = field(default_factory=dict)
    reviews: dict[str, None] = field(default_factory=dict)
    slot_request: "asyncio.Task[None] | None" = None
    """Waits for the further slots that the shard has asked for."""


class FanOutRunner:
    """Runs the fan-outs of one workflow, and passes notices and slots on to its shards."""

    def __init__(
        self, root_id: str, *, slots: int, concurrency: int, heartbeat: float, paused: bool, run_group: RunGroup
    ) -> None:
        self.slots = Slots(slots)
        self.task_runner = TaskRunner(root_id, heartbeat, paused, self._run_children, self._place_group)
        self._run_group = run_group
        self._root_id = root_id
        self._heartbeat = heartbeat
        self._concurrency = concurrency
        self._inline_count = 0
        self._shard_count = 0
        self._shards: dict[str, _Shard] = {}
        self._background: set[asyncio.Task[None]] = set()

    def start_background(self, work: Coroutine[Any, Any, None]) -> "asyncio.Task[None]":
        """Starts an asyncio task that nobody awaits, and holds a reference so that it is not garbage collected."""
        task = asyncio.create_task(work)
        self._background.add(task)
        task.add_done_callback(self._background.discard)
        return task

    def counts(self) -> dict[str, int]:
        """Returns how many tasks have each status, with those of shards as they last reported."""
        return dict(sum((Counter(shard.counts) for shard in self._shards.values()), +self.task_runner.counts))

    def open_reviews(self) -> list[str]:
        """Returns the ids of the reviews that tasks are waiting for, here and in shards."""
        review_ids = [
            *self.task_runner.open_reviews,
            *(review_id for shard in self._shards.values() for review_id in shard.reviews),
        ]
        return [review_id for review_id in review_ids if review_id not in self.task_runner.decided]

    def apply_notice(self, notice: Notice) -> None:
        """Applies a notice to this workflow's tasks, and forwards it to the shards that it may concern."""
        self.task_runner.apply_notice(notice)
        for shard in self._shards.values():
            if (
                notice.paused is not None
                or notice.cancelled
                or any(review_id in shard.reviews for review_id in notice.decided)
            ):
                self._signal(shard, NOTICE_SIGNAL, notice)

    def stop(self, batch: Batch | None = None) -> None:
        """Starts no further task of `batch`, or without one, of the whole team. Started tasks run to their end."""
        if batch:
            batch.stopped = True
        else:
            self.task_runner.stopping = True
        for shard in self._shards.values():
            if shard.batch is batch or (batch is None and not shard.batch.ignores_team_stop):
                self._signal(shard, COMMAND_SIGNAL, ShardCommand(stop=True))

    async def fan_out(
        self,
        work: Iterable[T],
        create: Callable[[Sequence[T]], Awaitable[list[CreatedTask]]],
        batch: Batch,
        keep: Callable[[int, T, TaskResult], Out],
    ) -> list[Out]:
        """Runs one task for each item of `work`, and returns what `keep` makes of each index, item and result.

        It takes the items a chunk at a time, and `create` creates a chunk's tasks just before they run. Once the batch
        is stopped, the list ends with the next chunk, all of it skipped.
        """

        def kept(start: int, chunk: list[T], results: list[TaskResult]) -> list[Out]:
            return [keep(index, *pair) for index, pair in enumerate(zip(chunk, results, strict=True), start)]

        async def run_chunk(start: int, chunk: list[T], tasks: list[CreatedTask], shard: _Shard) -> list[Out]:
            return kept(start, chunk, await self._run_shard(tasks, shard))

        chunks = _chunks(work)
        first = list(islice(chunks, 2))
        size = sum(item.size for _, chunk in first for item in chunk)
        if size == 1 or (size <= SHARD_SIZE and self._inline_count + size <= _SHARD_ALL_AFTER):
            if local_queue():
                _check_history()
            self._inline_count += size
            if self._inline_count > _MAX_INLINE_TASKS:
                message = f"One team may make {_MAX_INLINE_TASKS} direct calls. Use run.map for wide work."
                raise ApplicationError(message, type=REFUSED, non_retryable=True)
            [(_, chunk)] = first
            return kept(0, chunk, await self.task_runner.run(await create(chunk), batch))

        shard_runs: list[asyncio.Task[list[Out]]] = []
        skipped: list[Out] = []
        try:
            for start, chunk in chain(first, chunks):
                if self.task_runner.is_stopped(batch):
                    skipped = kept(start, chunk, [SKIPPED] * len(chunk))
                    break
                _check_history()
                shard = _Shard(batch, 0)
                shard_runs.append(asyncio.create_task(run_chunk(start, chunk, await create(chunk), shard)))
                await _until_drained(shard, shard_runs[-1])
            return [*chain.from_iterable(await asyncio.gather(*shard_runs)), *skipped]
        finally:
            for shard_run in shard_runs:
                shard_run.cancel()

    async def _run_children(self, tasks: list[CreatedTask]) -> list[TaskResult]:
        async def already_created(chunk: Sequence[CreatedTask]) -> list[CreatedTask]:
            return list(chunk)

        # Their parent has started, so they run even when the team is stopping.
        batch = Batch(self.slots, stop_on_failure=False, ignores_team_stop=True)
        return await self.fan_out(tasks, already_created, batch, lambda index, task, result: result)

    async def _place_group(self, task: CreatedTask, slots: Slots) -> TaskResult:
        if self._inline_count <= _SHARD_GROUPS_AFTER:
            return await self._run_group(self, task, slots)
        batch = Batch(GroupSlots(self._concurrency, slots), stop_on_failure=False, ignores_team_stop=True)
        [result] = await self._run_shard([task], _Shard(batch, 0))
        self.task_runner.counts[result.status] -= 1  # the task runner, which has started it, counts it too
        return result

    async def _run_shard(self, tasks: list[CreatedTask], shard: _Shard) -> list[TaskResult]:
        batch = shard.batch
        if all(task.result for task in tasks):  # nothing is left to run, so no child workflow is needed
            return await self.task_runner.run(tasks, batch)
        await workflow.wait_condition(lambda: not self.task_runner.paused)
        shard.slots_held = await batch.slots.acquire(min(self._concurrency, len(tasks)))
        self._shard_count += 1
        workflow_id = f"{workflow.info().workflow_id}{SHARD_MARK}{self._root_id[:8]}.{self._shard_count}"
        shard.counts = {"pending": len(tasks)}
        self._shards[workflow_id] = shard
        try:
            shard.handle = await workflow.start_child_workflow(
                SHARD_WORKFLOW,
                ShardInput(
                    root_id=self._root_id,
                    tickets=tasks,
                    slots=shard.slots_held,
                    concurrency=self._concurrency,
                    heartbeat=self._heartbeat,
                    stop_on_failure=batch.stop_on_failure,
                    paused=self.task_runner.paused,
                    has_groups=local_queue() is not None,
                ),
                id=workflow_id,
                result_type=ShardResults,
                static_summary=f"{tasks[0].job.key} to {tasks[-1].job.key}",
            )
            if self.task_runner.is_stopped(batch):
                self._signal(shard, COMMAND_SIGNAL, ShardCommand(stop=True))
            results: list[TaskResult] = (await shard.handle).results
        finally:
            del self._shards[workflow_id]
            if shard.slot_request:
                shard.slot_request.cancel()
            batch.slots.release(shard.slots_held)
        for result in results:
            self.task_runner.counts[result.status] += 1
            batch.record_result(result)
        return results

    def apply_report(self, report: ShardReport) -> None:
        """Applies a shard's report: notes its progress, takes back its spare slots, and lends it those it wants."""
        if (shard := self._shards.get(report.workflow_id)) is None:
            return
        shard.counts = report.tasks
        shard.reviews |= dict.fromkeys(report.reviews_opened)
        for review_id in report.reviews_closed:
            shard.reviews.pop(review_id, None)
        if already_decided := [
            review_id for review_id in report.reviews_opened if review_id in self.task_runner.decided
        ]:
            self._signal(shard, NOTICE_SIGNAL, Notice(decided=already_decided))
        if report.failed and not shard.batch.stopped:
            self.stop(shard.batch)
        if report.freed:
            shard.slots_held -= report.freed
            shard.drained = True
            shard.batch.slots.release(report.freed)
        if report.wanted:
            shard.slot_request = self.start_background(self._lend_slots(shard, report.wanted))

    async def _lend_slots(self, shard: _Shard, wanted: int) -> None:
        granted = await shard.batch.slots.acquire(wanted)
        shard.slots_held += granted
        self._signal(shard, COMMAND_SIGNAL, ShardCommand(granted=granted))

    def _signal(self, shard: _Shard, signal: str, message: WorkflowMessage) -> None:
        async def send() -> None:
            await workflow.wait_condition(lambda: shard.handle is not None)
            with suppress(FailureError):  # the shard has just ended
                await shard.handle.signal(signal, message)

        self.start_background(send())


async def _until_drained(shard: _Shard, shard_run: "asyncio.Task[Any]") -> None:
    await workflow.wait_condition(lambda: shard.drained or shard_run.done())


def _chunks(work: Iterable[T]) -> Iterator[tuple[int, list[T]]]:
    """Splits the work into the shares of shards, each with its first index. A larger group is a share by itself."""
    chunk: list[T] = []
    start = size = 0
    for item in work:
        if size and size + item.size > SHARD_SIZE:
            yield start, chunk
            start, chunk, size = start + len(chunk), [], 0
        chunk.append(item)
        size += item.size
    yield start, chunk


def _check_history() -> None:
    if workflow.info().get_current_history_length() > _MAX_EVENTS:
        message = (
            f"One workflow of the run has more than {_MAX_EVENTS:,} events in Temporal's history. "
            "Split the widest list into batches, with a group for each batch."
        )
        raise ApplicationError(message, type=REFUSED, non_retryable=True)

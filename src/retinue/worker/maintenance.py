"""A worker's background jobs. Every worker does them, and each is harmless when done twice."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime, timedelta

from temporalio.client import Client, WorkflowExecutionStatus
from temporalio.service import RPCError, RPCStatusCode

from retinue.inspection.indexing import index_backlog
from retinue.journal.errors import Superseded
from retinue.storage import queries
from retinue.storage.queries.runs import OpenRunRow
from retinue.storage.runs import close_execution
from retinue.tasks.launch import NOT_STARTED
from retinue.tasks.outcomes import retry_at_once
from retinue.tasks.runtime import Runtime
from retinue.tools.workdirs.pool import Workdirs
from retinue.types.messages import CloseRun, Notice
from retinue.worker.archiving import archive_old_runs
from retinue.worker.notices import deliver

log = logging.getLogger("retinue")

_START_SECONDS = 120
"""A run whose workflow is unknown to Temporal after this long will never have one."""


async def every(seconds: float, job: Callable[[], Awaitable[None]]) -> None:
    """Does a job again and again, with that pause. Of failures in a row, only the first is logged."""
    failing = False
    while True:
        try:
            await job()
            failing = False
        except Exception as error:  # a server is away; the next round tries again
            if not failing:
                log.warning("%s failed: %r", job.__name__.strip("_"), error)
            failing = True
        await asyncio.sleep(seconds)


class Maintenance:
    """Recovers from dead workers, delivers overdue notices and closes stopped runs."""

    def __init__(self, runtime: Runtime, temporal: Client, task_queue: str) -> None:
        self._runtime, self._temporal, self._queue = runtime, temporal, task_queue
        self._store = runtime.store
        self._connected_at: float | None = None

    async def run(self) -> None:
        """Does all jobs until it is cancelled."""
        jobs = [
            (0.25, self._send_heartbeat),
            (0.25, self._recover_dead_workers),
            (1, self._send_notices),
            (3, self._close_stopped_runs),
            (300, self._sweep),
            (2, self._index_for_search),
            (1, self._remove_ended_workdirs),
            (300, self._runtime.resources.shared(Workdirs).remove_abandoned),
        ]
        jobs += [(archive.every, self._archive)] if (archive := self._runtime.settings.config.archive) else []
        await asyncio.gather(*(every(*job) for job in jobs))

    async def _send_heartbeat(self) -> None:
        """Says that this worker lives, and stops its attempts that were cancelled or replaced."""
        runtime, pooled = self._runtime, self._store.db.pooled
        task_ids, numbers = [task_id for task_id, _ in runtime.running], [number for _, number in runtime.running]
        ended = await queries.workers.heartbeat(self._store, runtime.worker_id, self._queue, task_ids, numbers, pooled)
        self._connected_at = self._connected_at or time.monotonic()
        for attempt in ended:
            if tracker := runtime.running.get((attempt.task_id, attempt.number)):
                tracker.abort(Superseded(), cancel_calls=attempt.status == "cancelled")

    async def _recover_dead_workers(self) -> None:
        """Fails a dead worker's activities, so that Temporal need not wait for their heartbeats."""
        if self._connected_at is None:
            return
        runtime, age = self._runtime, time.monotonic() - self._connected_at
        timeout = runtime.settings.config.heartbeat_timeout
        for worker_id in await queries.workers.dead(self._store, self._queue, runtime.worker_id, age, timeout):
            log.warning("Worker %s is lost; its attempts go on elsewhere", worker_id)
            orphans = await queries.workers.orphans(self._store, worker_id)
            await asyncio.gather(*(self._fail_activity(token) for token in orphans))
            await queries.workers.leave(self._store, worker_id)

    async def _fail_activity(self, token: bytes) -> None:
        try:
            await self._temporal.get_async_activity_handle(task_token=token).fail(retry_at_once("Its worker was lost."))
        except RPCError as error:
            if error.status not in (RPCStatusCode.NOT_FOUND, RPCStatusCode.INVALID_ARGUMENT):
                raise

    async def _remove_ended_workdirs(self) -> None:
        await self._runtime.resources.shared(Workdirs).remove_ended(self._store)

    async def _archive(self) -> None:
        await archive_old_runs(self._runtime.settings, self._store, self._temporal)

    async def _index_for_search(self) -> None:
        await index_backlog(self._store)

    async def _send_notices(self) -> None:
        for row in await queries.notices.overdue(self._store, self._queue):
            notice = Notice.model_validate_json(row.body).model_copy(update={"number": row.number})
            await deliver(self._temporal, self._store, row.run_id, notice)

    async def _close_stopped_runs(self) -> None:
        """A workflow that is terminated or timed out runs no code of ours, so its rows are closed here."""
        since = (datetime.now(UTC) - timedelta(minutes=1)).isoformat()
        ended = f"ExecutionStatus IN ('Terminated', 'TimedOut', 'Failed') AND CloseTime > '{since}'"
        if stopped := [found.id async for found in self._temporal.list_workflows(ended, limit=1000)]:
            for run in await queries.runs.open(self._store, self._queue, stopped):
                await self._close_if_stopped(run)

    async def _sweep(self) -> None:
        """Finds what ended while no worker was looking."""
        await queries.reservations.sweep(self._store)
        await queries.pieces.sweep(self._store)
        if runs := await queries.runs.open(self._store, self._queue, None):
            running = {found.id async for found in self._temporal.list_workflows("ExecutionStatus = 'Running'")}
            for run in runs:
                if run.run_id not in running:
                    await self._close_if_stopped(run)

    async def _close_if_stopped(self, run: OpenRunRow) -> None:
        close = CloseRun(root_id=run.root_id, status="failed", error_type="abandoned")
        taken_up = await queries.runs.execution_of(self._store, run.root_id)
        if not taken_up and run.age < _START_SECONDS:
            return
        try:
            status = (await self._temporal.get_workflow_handle(run.run_id).describe()).status
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND:
                raise
            close.error = "Temporal has no workflow for this run."
            close.error_type = "abandoned" if taken_up or run.revision > 1 else NOT_STARTED
        else:
            if status in (None, WorkflowExecutionStatus.RUNNING, WorkflowExecutionStatus.CONTINUED_AS_NEW):
                return
            close.error = f"Its workflow ended in Temporal as {status.name.lower()}."
            if status == WorkflowExecutionStatus.TERMINATED:
                close.status, close.error_type = "cancelled", "terminated"
            elif status == WorkflowExecutionStatus.TIMED_OUT and taken_up:
                close.status, close.error_type = "timed_out", "timeout"
        await self._store.transact(run.run_id, lambda tx: close_execution(tx, close))

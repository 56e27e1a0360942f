"""A worker's chores. Every worker does them, and each is harmless when done twice."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

from temporalio.client import Client, WorkflowExecutionStatus
from temporalio.service import RPCError, RPCStatusCode

from retinue.definitions.config_file import expand
from retinue.journal.journal import Superseded
from retinue.storage.runs import close_execution
from retinue.tasks.endings import hand_back
from retinue.tasks.launch import NOT_STARTED
from retinue.tasks.runtime import Runtime
from retinue.types.messages import CloseRun, Notice
from retinue.worker.notices import deliver

log = logging.getLogger("retinue")

_START_SECONDS = 120
"""A run whose workflow is unknown to Temporal after this long will never have one."""


async def every(seconds: float, chore: Callable[[], Awaitable[None]]) -> None:
    failing = False
    while True:
        try:
            await chore()
            failing = False
        except Exception as error:  # a server or the webhook is away; the next round tries again
            if not failing:
                log.warning("%s failed: %r", chore.__name__.strip("_"), error)
            failing = True
        await asyncio.sleep(seconds)


class Janitor:
    def __init__(self, runtime: Runtime, temporal: Client, task_queue: str) -> None:
        self._runtime, self._temporal, self._queue = runtime, temporal, task_queue
        self._store = runtime.store
        self._connected_at: float | None = None

    async def run(self) -> None:
        chores = [
            (0.5, self._pulse),
            (0.25, self._reap),
            (1, self._send_notices),
            (3, self._close_stopped),
            (300, self._audit),
        ]
        chores += [(1, self._announce)] if self._runtime.settings.config.review_webhook else []
        await asyncio.gather(*(every(*chore) for chore in chores))

    async def _pulse(self) -> None:
        """Says that this worker lives, and stops its attempts that were cancelled or replaced."""
        runtime, pooled = self._runtime, self._store.db.pooled
        mine = ([task_id for task_id, _ in runtime.attempts], [number for _, number in runtime.attempts])
        ended = await self._store.fetch("workers.heartbeat", runtime.worker_id, self._queue, *mine, pooled)
        self._connected_at = self._connected_at or time.monotonic()
        for task_id, number, status in ended:
            if attempt := runtime.attempts.get((task_id, number)):
                attempt.gate.abort(Superseded(), urgent=status == "cancelled")

    async def _reap(self) -> None:
        """Fails a dead worker's activities, so that Temporal need not wait for their heartbeats."""
        if self._connected_at is None:
            return
        runtime, age = self._runtime, time.monotonic() - self._connected_at
        timeout = runtime.settings.config.heartbeat_timeout
        for (worker_id,) in await self._store.fetch("workers.dead", self._queue, runtime.worker_id, age, timeout):
            log.warning("Worker %s is lost; its attempts go on elsewhere", worker_id)
            orphans = await self._store.fetch("workers.orphans", worker_id)
            await asyncio.gather(*(self._fail(token) for (token,) in orphans))
            await self._store.fetch("workers.leave", worker_id)

    async def _fail(self, token: bytes) -> None:
        try:
            await self._temporal.get_async_activity_handle(task_token=token).fail(hand_back("Its worker was lost."))
        except RPCError as error:
            if error.status not in (RPCStatusCode.NOT_FOUND, RPCStatusCode.INVALID_ARGUMENT):
                raise

    async def _send_notices(self) -> None:
        for row in await self._store.fetch("notices.overdue", self._queue):
            notice = Notice.model_validate_json(row["body"]).model_copy(update={"number": row["number"]})
            await deliver(self._temporal, self._store, row["run_id"], notice)

    async def _close_stopped(self) -> None:
        """A workflow that is terminated or timed out runs no code of ours, so its rows are closed here."""
        since = (datetime.now(UTC) - timedelta(minutes=1)).isoformat()
        ended = f"ExecutionStatus IN ('Terminated', 'TimedOut', 'Failed') AND CloseTime > '{since}'"
        if stopped := [found.id async for found in self._temporal.list_workflows(ended, limit=1000)]:
            for run in await self._store.fetch("runs.open", self._queue, stopped):
                await self._check(run)

    async def _audit(self) -> None:
        """Finds what ended while no worker was looking."""
        await self._store.fetch("permits.sweep")
        if runs := await self._store.fetch("runs.open", self._queue, None):
            running = {found.id async for found in self._temporal.list_workflows("ExecutionStatus = 'Running'")}
            for run in runs:
                if run["run_id"] not in running:
                    await self._check(run)

    async def _check(self, run: Any) -> None:
        close = CloseRun(root_id=run["root_id"], status="failed", error_type="abandoned")
        taken_up = await self._store.one("runs.execution_of", run["root_id"])
        if not taken_up and run["age"] < _START_SECONDS:
            return
        try:
            status = (await self._temporal.get_workflow_handle(run["run_id"]).describe()).status
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND:
                raise
            close.error = "Temporal has no workflow for this run."
            close.error_type = "abandoned" if taken_up or run["revision"] > 1 else NOT_STARTED
        else:
            if status in (None, WorkflowExecutionStatus.RUNNING, WorkflowExecutionStatus.CONTINUED_AS_NEW):
                return
            close.error = f"Its workflow ended in Temporal as {status.name.lower()}."
            if status == WorkflowExecutionStatus.TERMINATED:
                close.status, close.error_type = "cancelled", "terminated"
            elif status == WorkflowExecutionStatus.TIMED_OUT and taken_up:
                close.status, close.error_type = "timed_out", "timeout"
        await self._store.transact(run["run_id"], lambda tx: close_execution(tx, close))

    async def _announce(self) -> None:
        """The message holds no content, since the receiver may be a chat room."""
        import httpx2

        url = expand(self._runtime.settings.config.review_webhook or "", where="review_webhook in retinue.yaml")
        for review in await self._store.fetch("reviews.claim_unannounced", self._queue) if url else ():
            task = await self._store.task(review["task_id"])
            message = {name: review[name] for name in ("review_id", "run_id", "kind", "decisions")}
            message |= {"task_key": task.key, "deadline": review["deadline_at"] and review["deadline_at"].isoformat()}
            message["text"] = f"Review {review['review_id']} is waiting."
            with suppress(httpx2.HTTPError):  # its text would name the URL, which is a secret
                async with httpx2.AsyncClient(timeout=5) as http:
                    (await http.post(url, json=message)).raise_for_status()
                await self._store.fetch("reviews.announced", review["review_id"])
                continue
            log.warning("The review webhook did not take review %s; it will be tried again", review["review_id"])

"""The activity of every subagent: begins an attempt, keeps it alive, and sees it to its end."""

import asyncio
import contextvars
from contextlib import suppress
from typing import Any

from temporalio import activity

from retinue.agents.kinds import Done, perform
from retinue.journal.journal import Attempt, Superseded
from retinue.storage.rows import TaskRow
from retinue.tasks import endings
from retinue.tasks.heartbeat import Heartbeat
from retinue.tasks.runtime import Runtime
from retinue.types.messages import ActivityInput, AttemptOutcome
from retinue.types.options import Budget
from retinue.types.status import OPEN
from retinue.types.values import decode

MAX_STALLS = 5
"""A task fails once it has lost this many workers in a row without finishing a call."""

_LOST = "Its worker was lost."


async def run_subagent(runtime: Runtime, job: ActivityInput) -> AttemptOutcome:
    heartbeat = Heartbeat()
    beating = asyncio.create_task(heartbeat.keep())
    try:
        begun = await _begin(runtime, job.task_id)
        if not isinstance(begun, Attempt):
            return begun
        begun.heartbeat = heartbeat
        return await _see_through(begun)
    finally:
        beating.cancel()


async def _begin(runtime: Runtime, task_id: str) -> Attempt | AttemptOutcome:
    store, info = runtime.store, activity.info()
    row = await store.one("tasks.for_attempt", task_id)
    if row is None or row["status"] not in OPEN:
        return await endings.as_recorded(store, task_id)
    if row["last_dispatched_at"] and row["last_dispatched_at"] > info.started_time:
        raise endings.hand_back("A newer attempt has begun.")
    task = TaskRow.of(row)
    spec, frozen = await runtime.spec(task.definition), await runtime.frozen(task.root_id)

    change = store.change(task).only_if(*OPEN, attempt=task.attempt, unless_paused=True)
    if row["last_status"] == "running":
        lost = store.change(task).only_if("running", attempt=task.attempt)
        stalls = (0 if row["progressed"] else task.stalls) + (not row["worker_lives"])
        cause = lost.error_ref("interrupted", _LOST)
        lost.end_attempt("interrupted", cause).set(stalls=stalls).set_status(
            "retrying", "task_interrupted", error=cause
        )
        if stalls >= MAX_STALLS:
            why = f"It lost {stalls} workers in a row without finishing a call. It may be what kills them."
            lost.fail("failed", lost.error_ref("worker_lost", why))
        task.status = (await store.commit(lost)).status
    if task.attempt == 0:
        change.event("subagent_received", worker=runtime.worker_id)
    change.begin_attempt(runtime.worker_id, info.task_token, info.started_time)
    # Python code cannot be frozen, so the record says which ran.
    code = (
        runtime.project.subagents[spec.name]._spec.code
        if spec.name in runtime.project.subagents and spec.code
        else None
    )
    resumed = row["last_status"] == "suspended"
    change.set_status("running", "task_resumed" if resumed else "task_started", worker=runtime.worker_id, code=code)
    answer = await store.commit(change)
    if answer.status not in OPEN:
        return await endings.as_recorded(store, task_id)
    if answer.paused and not answer.applied:
        held = store.change(task).only_if("pending", "running", "retrying", "needs_review", attempt=task.attempt)
        head = (await store.commit(held.set_status("paused", "task_paused"))).head
        return AttemptOutcome(status="paused", paused=answer.paused, head=head)
    if not answer.applied:
        raise endings.hand_back("A newer attempt has begun.")

    task.attempt, task.status = answer.attempt, "running"
    attempt = Attempt(
        runtime, task, spec, frozen, decode(store.keyring.decrypt(row["input_key_id"], row["input_body"]))
    )
    attempt.run_budget = Budget.model_construct(tokens=row["run_budget_tokens"], usd=row["run_budget_usd"])
    if task.attempt > 1 or row["has_calls"]:
        await attempt.load()
    return attempt


async def _see_through(attempt: Attempt) -> AttemptOutcome:
    gate, name = attempt.gate, (attempt.task.task_id, attempt.task.attempt)
    attempt.runtime.attempts[name] = attempt
    body = asyncio.create_task(_contained(attempt), context=contextvars.copy_context())
    stopping = asyncio.create_task(_drain(attempt))
    try:
        with suppress(asyncio.CancelledError):
            await gate.watch(body)
        finished = body.done() and not gate.error
        if details := activity.cancellation_details():
            # An attempt that Temporal has merely given up on lets its calls finish, so that their spend is counted.
            urgent = details.worker_shutdown or details.cancel_requested
            gate.abort(endings.Stopping() if details.worker_shutdown else Superseded(), urgent=urgent)
        with suppress(asyncio.CancelledError):
            await gate.land(body)
        ending = asyncio.create_task(_end(attempt, body, finished))
        while not ending.done():
            with suppress(asyncio.CancelledError):
                await asyncio.wait([ending])
        return ending.result()
    finally:
        stopping.cancel()
        del attempt.runtime.attempts[name]


async def _drain(attempt: Attempt) -> None:
    await activity.wait_for_worker_shutdown()
    attempt.gate.abort(endings.Stopping())


async def _contained(attempt: Attempt) -> Done:
    try:
        return await perform(attempt)
    except (SystemExit, KeyboardInterrupt) as error:  # raised in a task, these would end the worker's event loop
        raise RuntimeError(f"{type(error).__name__}: {error}") from error


async def _end(attempt: Attempt, body: "asyncio.Task[Any]", finished: bool) -> AttemptOutcome:
    error = None if body.cancelled() or not body.done() else body.exception()
    if finished and body.cancelled():
        error = RuntimeError("The subagent's own code raised CancelledError.")
    if finished:
        return await (endings.fail(attempt, error) if error else endings.succeed(attempt, body.result()))
    if isinstance(attempt.gate.error, endings.Stopping | Superseded):
        return await endings.interrupt(attempt)
    if attempt.gate.error:
        return await endings.fail(attempt, attempt.gate.error)
    return await endings.suspend(attempt)

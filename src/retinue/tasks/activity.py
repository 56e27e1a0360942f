"""The activity of every subagent: begins an attempt, runs it until it is over, and records how it ended."""

import asyncio
from contextlib import suppress

from temporalio import activity

from retinue.agents.output_review import run_with_review
from retinue.agents.runner import Output
from retinue.journal.errors import Superseded
from retinue.journal.tracker import CallTracker
from retinue.tasks import endings
from retinue.tasks.attempts import Attempt, begin_attempt
from retinue.tasks.heartbeat import Heartbeat
from retinue.tasks.runtime import Runtime
from retinue.tasks.suspension import suspend
from retinue.types.errors import RetinueError
from retinue.types.messages import ActivityInput, AttemptOutcome
from retinue.types.status import OPEN


class _WorkerStopping(Exception):
    """The worker is shutting down."""


async def run_subagent(runtime: Runtime, given: ActivityInput) -> AttemptOutcome:
    """Makes one attempt at a task. A failure is raised, so that Temporal retries it or shows it."""
    heartbeat = Heartbeat()
    beating = asyncio.create_task(heartbeat.send_regularly())
    try:
        begun = await begin_attempt(runtime, given.task_id, heartbeat)
        return await _run_attempt(runtime, begun, given) if isinstance(begun, Attempt) else begun
    finally:
        beating.cancel()


async def _run_attempt(runtime: Runtime, attempt: Attempt, given: ActivityInput) -> AttemptOutcome:
    """Each await here ignores Temporal's cancellation, because the attempt's end must still go on record."""
    tracker, task = attempt.calls.tracker, attempt.context.task
    runtime.running[task.task_id, task.attempt] = tracker
    subagent = asyncio.create_task(_run_contained(attempt))
    stopping = asyncio.create_task(_abort_on_shutdown(tracker))
    try:
        with suppress(asyncio.CancelledError):
            await tracker.wait_until_idle(subagent)
        finished = subagent.done() and not tracker.error
        if details := activity.cancellation_details():
            # An attempt that Temporal has merely given up on lets its calls finish, so that their spend is counted.
            cancel_calls = details.worker_shutdown or details.cancel_requested
            tracker.abort(_WorkerStopping() if details.worker_shutdown else Superseded(), cancel_calls=cancel_calls)
        with suppress(asyncio.CancelledError):
            await tracker.drain(subagent)
        ending = asyncio.create_task(_end(attempt, given, subagent, finished))
        while not ending.done():
            with suppress(asyncio.CancelledError):
                await asyncio.wait([ending])
        outcome = ending.result()
        if outcome.status in OPEN:
            runtime.pasts.keep(task, attempt.calls.past, attempt.calls.journal.committed_bytes)
        return outcome
    finally:
        stopping.cancel()
        del runtime.running[task.task_id, task.attempt]


async def _abort_on_shutdown(tracker: CallTracker) -> None:
    await activity.wait_for_worker_shutdown()
    tracker.abort(_WorkerStopping())


async def _run_contained(attempt: Attempt) -> Output:
    try:
        return await run_with_review(attempt.runner, attempt.context, attempt.input)
    except (SystemExit, KeyboardInterrupt) as error:  # raised in a task, these would end the worker's event loop
        raise RuntimeError(f"{type(error).__name__}: {error}") from error


async def _end(
    attempt: Attempt, given: ActivityInput, subagent: "asyncio.Task[Output]", finished: bool
) -> AttemptOutcome:
    error = subagent.exception() if subagent.done() and not subagent.cancelled() else None
    if finished and subagent.cancelled():
        error = RuntimeError("The subagent's own code raised CancelledError.")
    if finished and error:
        return await endings.fail(attempt, error, given.may_free_slot)
    if finished:
        return await endings.succeed(attempt, subagent.result())
    aborted_by = attempt.calls.tracker.error
    if isinstance(aborted_by, _WorkerStopping | Superseded):
        return await endings.interrupt(attempt)
    if attempt.calls.playback and (shortfall := attempt.calls.budgets.shortfall) and shortfall.scope != "run":
        aborted_by = aborted_by or RetinueError(shortfall.message)  # one trial's own budget must not pause the eval
    return await (endings.fail(attempt, aborted_by, given.may_free_slot) if aborted_by else suspend(attempt))

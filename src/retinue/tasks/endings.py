"""The ways that an attempt ends: what goes on record, and what Temporal is told."""

import logging
from datetime import timedelta

from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from retinue.agents.failures import Failure, diagnose
from retinue.agents.kinds import Done
from retinue.journal.delegation import create_children
from retinue.journal.journal import Attempt, Shortfall
from retinue.journal.tracker import TimedOut
from retinue.storage.change import Change
from retinue.storage.control import post
from retinue.storage.results import results_of
from retinue.storage.reviews import open_review
from retinue.storage.rows import TaskState
from retinue.storage.store import Store, Transaction
from retinue.types.errors import NotFound
from retinue.types.messages import AttemptOutcome, Notice, OpenReview
from retinue.types.status import OPEN, Status

log = logging.getLogger("retinue")


class Stopping(Exception):
    """The worker is shutting down."""


def _error(message: str, kind: str | None, *details: object, delay: float | None = None) -> ApplicationError:
    """With no `delay` it is final. Benign, because the SDK would log a traceback that says nothing."""
    return ApplicationError(
        message,
        *details,
        type=kind,
        non_retryable=delay is None,
        next_retry_delay=None if delay is None else timedelta(seconds=delay),
        category=ApplicationErrorCategory.BENIGN,
    )


def hand_back(why: str) -> ApplicationError:
    """Has Temporal offer the task again at once."""
    return _error(why, "interrupted", delay=0.01)


async def as_recorded(store: Store, task_id: str) -> AttemptOutcome:
    """The outcome of a task that this attempt did not end."""
    try:
        task = await store.task(task_id)
    except NotFound as error:
        raise _error(str(error), "NotFound") from None
    if task.status in OPEN:
        raise hand_back("The attempt was superseded.")
    [result] = await results_of(store, [task])
    outcome = AttemptOutcome(**dict(result), head=task.head)
    if task.status in ("failed", "timed_out"):
        raise _error(outcome.error or "", outcome.error_type, outcome)
    return outcome


async def succeed(attempt: Attempt, done: Done) -> AttemptOutcome:
    change = attempt.change().end_attempt("succeeded")
    output = change.snapshot_ref(done.output)
    change.set(
        output=output["snapshot"],
        reasoning=change.store_snapshot(attempt.reasoning) if attempt.reasoning else None,
        confidence=attempt.confidence,
        review=done.review and change.store_snapshot(done.review),
    )
    change.set_status(
        "succeeded", "task_succeeded", reasoning=attempt.reasoning, output=output, confidence=attempt.confidence
    )
    answer = await attempt.store.commit(change)
    if not answer.applied:
        return await as_recorded(attempt.store, attempt.task.task_id)
    return AttemptOutcome(
        status="succeeded", output=done.output, confidence=attempt.confidence, review=done.review, head=answer.head
    )


async def fail(attempt: Attempt, error: BaseException) -> AttemptOutcome:
    task, spec = attempt.task, attempt.spec
    timed_out = isinstance(error, TimedOut)
    status: Status = "timed_out" if timed_out else "failed"
    failure = Failure("timeout", f"The attempt took more than {spec.timeout:g} s.") if timed_out else diagnose(error)
    change = attempt.change()
    cause = change.error_ref(failure.type, failure.message, failure.traceback)
    change.end_attempt("timed_out" if timed_out else "failed", cause).set(stalls=0)
    # A function may have failed because a tool declined, so the tool gets another chance. A model was told.
    declined = [at for at, entry in attempt.journal.items() if entry.row.format == "error" and entry.row.kind == "tool"]
    change.discard(declined * (spec.kind not in ("declared", "agent")) + attempt.doubtful * failure.unsound)
    said = failure.type if attempt.store.keyring.key_id else cause["summary"]  # a log is not encrypted
    log.warning("run %s: %s, attempt %d: %s", task.run_id, task.key, task.attempt, said)

    if failure.final or task.retry_count >= task.max_retries:
        for number in reversed(range(len(attempt.reviews)) if failure.type == "rejected" else ()):
            if review := attempt.reviews.get(f"output.{number}"):
                change.set(review=review["answer"], confidence=attempt.confidence)
                break
        await attempt.store.commit(change.fail(status, cause))
        return await as_recorded(attempt.store, task.task_id)
    delay = max(spec.backoff.delay(task.retry_count + 1), failure.delay or 0)
    change.set(retry_count=task.retry_count + 1).set_status("retrying", "task_retrying", error=cause, delay=delay)
    answer = await attempt.store.commit(change)
    if not answer.applied:
        return await as_recorded(attempt.store, task.task_id)
    raise _error(cause["summary"], failure.type, {"head": answer.head}, delay=delay)


async def interrupt(attempt: Attempt) -> AttemptOutcome:
    change = attempt.change()
    cause = change.error_ref(
        "interrupted", "Its worker stopped." if activity.is_worker_shutdown() else "Temporal let it go."
    )
    change.end_attempt("interrupted", cause).set_status("retrying", "task_interrupted", error=cause)
    await attempt.store.commit(change)
    return await as_recorded(attempt.store, attempt.task.task_id)


async def suspend(attempt: Attempt) -> AttemptOutcome:
    task, waits = attempt.task, attempt.waits

    async def record(tx: Transaction) -> AttemptOutcome | None:
        state = TaskState(*(await tx.fetch("tasks.state", task.task_id))[0])
        if state.status != "running" or state.attempt != task.attempt:
            return None
        if tx.is_retry and (await tx.fetch("tasks.for_attempt", task.task_id))[0]["last_status"] != "running":
            return None  # it did commit; the next attempt finds all that it must wait for
        change = tx.change(task).end_attempt("suspended").set(stalls=0)
        outcome = AttemptOutcome(status="running", paused=state.paused)
        if waits.requests or waits.children:
            outcome.children = await create_children(tx, attempt, change)
        for question in waits.questions.values():
            if question.position not in attempt.reviews:
                await open_review(tx, change, question)
        for review in await tx.fetch("reviews.of_task", task.task_id) if waits.questions else ():
            if review["decision"] is None:
                terms = {"deadline": review["seconds_left"], "otherwise": review["otherwise"]}
                outcome.reviews.append(OpenReview(review_id=review["review_id"], **terms))
        if waits.shortfall and await _run_out(tx, attempt, waits.shortfall, change):
            outcome.paused = "run"
        outcome.status = "needs_review" if outcome.reviews else "paused" if outcome.paused else "running"
        if outcome.status == "paused":
            change.set_status("paused", "task_paused", reasoning=waits.shortfall.message if waits.shortfall else None)
        else:
            awaited = "review" if outcome.reviews else "children" if waits.requests or waits.children else "limit"
            change.set_status(outcome.status, "task_suspended", waits_for=awaited)
        outcome.head = (await tx.apply(change))[0].head
        return outcome

    return await attempt.store.transact(task.run_id, record) or await as_recorded(attempt.store, task.task_id)


async def _run_out(tx: Transaction, attempt: Attempt, shortfall: Shortfall, change: Change) -> bool:
    """Pauses the run, unless the ceiling has been raised meanwhile."""
    task = attempt.task
    [run] = await tx.fetch("runs.get", task.run_id)
    now = dict(run) if shortfall.scope == "run" else vars(await tx.task(task.task_id))
    if (now["budget_tokens"], now["budget_usd"]) != (shortfall.ceiling.tokens, shortfall.ceiling.usd):
        return False
    root = await tx.task(task.root_id)
    pause = tx.change(root)
    (pause if shortfall.scope == "run" else change).set(out_of_budget=True)
    if root.status != "paused":
        pause.set_status("paused", "run_paused", reasoning=shortfall.message, channel="budget", task=task.key)
        await post(tx, task.run_id, Notice(paused=True))
    await tx.apply(pause)
    return True

"""Records that an attempt has succeeded, failed or been interrupted. For one that must wait, see `suspension.py`."""

import logging
from dataclasses import asdict

from temporalio import activity

from retinue.agents.failures import diagnose
from retinue.agents.output_review import output_reviews
from retinue.agents.runner import Output
from retinue.journal.errors import Failure, TimedOut
from retinue.storage.change import Change
from retinue.storage.versions import END, version_row
from retinue.tasks.attempts import Attempt
from retinue.tasks.outages import current_outage, workflow_waits
from retinue.tasks.outcomes import activity_error, recorded_outcome
from retinue.types.messages import AttemptOutcome
from retinue.types.specs import MODEL_LED_KINDS

log = logging.getLogger("retinue")


async def succeed(attempt: Attempt, output: Output) -> AttemptOutcome:
    """Ends the task with its output."""
    store, change = attempt.fence.store, attempt.fence.change().end_attempt("succeeded")
    output_ref, reasoning, confidence = change.snapshot_ref(output.value), output.reasoning, output.confidence
    change.set(
        output=output_ref["snapshot"],
        reasoning=change.store_snapshot(reasoning) if reasoning else None,
        confidence=confidence,
        review=output.review and change.store_snapshot(output.review),
    )
    if output.files:
        change.call(version_row(END, output.files, change.attempt))
    change.set_status("succeeded", "task_succeeded", reasoning=reasoning, output=output_ref, confidence=confidence)
    state = await store.commit(change)
    if not state.applied:
        return await recorded_outcome(store, attempt.context.task.task_id)
    return AttemptOutcome(
        status="succeeded",
        output=output.value,
        confidence=confidence,
        review=output.review,
        files=output.files,
        head=state.head,
    )


async def fail(attempt: Attempt, error: BaseException, may_free_slot: bool) -> AttemptOutcome:
    """Has the task tried again after a delay, or ends it if it has no retry left or none could help."""
    store, task, spec = attempt.fence.store, attempt.context.task, attempt.context.definition
    timed_out = isinstance(error, TimedOut)
    failure = Failure("timeout", f"The attempt took more than {spec.timeout:g} s.") if timed_out else diagnose(error)
    outage = await current_outage(attempt, failure)
    gives_up = failure.final or (outage.is_too_long(attempt) if outage else task.retry_count >= task.max_retries)
    message = f"{failure.message}\n{outage.last_words()}" if outage and gives_up else failure.message
    change = attempt.fence.change()
    error_ref = change.error_ref(failure.type, message, failure.traceback)
    change.end_attempt("timed_out" if timed_out else "failed", error_ref).set(stalls=0)
    change.discard(_calls_to_make_anew(attempt, failure))
    logged = failure.type if store.keyring.key_id else error_ref["summary"]  # a log is not encrypted
    log.warning("run %s: %s, attempt %d: %s", task.run_id, task.key, task.attempt, logged)

    if gives_up:
        if failure.type == "rejected":
            await _note_last_output_review(attempt, change)
        await store.commit(change.fail("timed_out" if timed_out else "failed", error_ref))
        return await recorded_outcome(store, task.task_id)
    if outage:
        delay = outage.delay(attempt, failure)
    else:
        delay = max(spec.backoff.delay(task.retry_count + 1), failure.retry_after or 0)
        change.set(retry_count=task.retry_count + 1)
    change.set_status("retrying", "task_retrying", error=error_ref, delay=delay, outage=outage and asdict(outage))
    state = await store.commit(change)
    if not state.applied:
        return await recorded_outcome(store, task.task_id)
    if outage and workflow_waits(delay, may_free_slot):
        return AttemptOutcome(status="retrying", retry_in=delay, head=state.head)
    raise activity_error(error_ref["summary"], failure.type, {"head": state.head}, retry_in=delay)


async def interrupt(attempt: Attempt) -> AttemptOutcome:
    """Ends an attempt that is not to blame, so no retry is used up."""
    store, change = attempt.fence.store, attempt.fence.change()
    why = "Its worker stopped." if activity.is_worker_shutdown() else "Temporal let it go."
    error_ref = change.error_ref("interrupted", why)
    change.end_attempt("interrupted", error_ref).set_status("retrying", "task_interrupted", error=error_ref)
    await store.commit(change)
    return await recorded_outcome(store, attempt.context.task.task_id)


def _calls_to_make_anew(attempt: Attempt, failure: Failure) -> list[str]:
    journal, keys = attempt.calls.journal, []
    # Code may have failed because of a tool's error, so that tool gets another chance. An agent keeps the recorded
    # errors, because its model has already answered them.
    if attempt.context.definition.kind not in MODEL_LED_KINDS:
        keys = [
            key for key, entry in journal.entries.items() if (entry.row.kind, entry.row.format) == ("tool", "error")
        ]
    return keys + journal.unconfirmed_keys if failure.bad_answer else keys


async def _note_last_output_review(attempt: Attempt, change: Change) -> None:
    reviews = attempt.calls.reviews
    if rounds := output_reviews(reviews.recorded):
        review = rounds[-1]
        confidence = (await reviews.subject(review.position))["confidence"] if review.decision == "reject" else None
        change.set(review=review.answer, confidence=confidence)

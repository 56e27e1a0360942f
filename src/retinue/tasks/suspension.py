"""Ends an attempt whose calls all wait: opens their reviews, creates their child tasks, or pauses the run."""

from retinue.journal.budgets import Shortfall
from retinue.storage import queries
from retinue.storage.change import Change
from retinue.storage.notices import queue_notice
from retinue.storage.notifications import queue_notification
from retinue.storage.reviews import open_review
from retinue.storage.rows import TaskRow
from retinue.storage.runs import existing_run
from retinue.storage.store import Transaction
from retinue.tasks.approvals import answer_as_before
from retinue.tasks.attempts import Attempt
from retinue.tasks.children import create_children
from retinue.tasks.outcomes import recorded_outcome
from retinue.types.messages import AttemptOutcome, Notice, OpenReview


async def suspend(attempt: Attempt) -> AttemptOutcome:
    """The outcome tells the workflow what to wait for. It then schedules the activity again."""
    store, task = attempt.fence.store, attempt.context.task
    outcome = await store.transact(task.run_id, lambda tx: _record(tx, attempt))
    return outcome or await recorded_outcome(store, task.task_id)


async def _record(tx: Transaction, attempt: Attempt) -> AttemptOutcome | None:
    task, calls = attempt.context.task, attempt.calls
    state = await queries.tasks.state(tx, task.task_id)
    if state is None or not state.is_running(task.attempt):
        return None
    if tx.is_retry and (found := await queries.tasks.for_attempt(tx, task.task_id)) and found.last_status != "running":
        return None  # this was committed before the connection was lost, so it must not be written again

    change = tx.change(task).end_attempt("suspended").set(stalls=0)
    outcome = AttemptOutcome(status="running", paused=state.paused, waits=calls.mailbox.open_waits())
    if has_children := bool(calls.delegations.requested or calls.delegations.awaited):
        outcome.children = await create_children(tx, attempt, change)
    if calls.reviews.pending:
        outcome.reviews = await _open_reviews(tx, attempt, change)
    if (shortfall := calls.budgets.shortfall) and await _pause_for_budget(tx, task, shortfall, change):
        outcome.paused = "run"

    outcome.status = "needs_review" if outcome.reviews else "paused" if outcome.paused else "running"
    if outcome.status == "paused":
        change.set_status("paused", "task_paused", reasoning=shortfall.message if shortfall else None)
    else:
        awaited = "review" if calls.reviews.pending else "children" if has_children else "limit"
        if outcome.waits and awaited == "limit":
            awaited = "message" if any(wait.wait_id for wait in outcome.waits) else "time"
        change.set_status(outcome.status, "task_suspended", waits_for=awaited)
    outcome.head = (await tx.apply(change))[0].head
    return outcome


async def _open_reviews(tx: Transaction, attempt: Attempt, change: Change) -> list[OpenReview]:
    reviews = attempt.calls.reviews
    new = [question for key, question in reviews.pending.items() if key not in reviews.recorded]
    for question in new:
        await open_review(tx, change, question)
    if new and attempt.context.run.has_predecessors:
        await answer_as_before(tx, change, new, reviews.recorded.values())
    return [
        OpenReview(review_id=review.review_id, deadline=review.seconds_left, otherwise=review.otherwise)
        for review in await queries.reviews.of_task(tx, change.task.task_id, attempt.calls.past.decided_reviews())
        if review.decision is None
    ]


async def _pause_for_budget(tx: Transaction, task: TaskRow, shortfall: Shortfall, change: Change) -> bool:
    """Pauses the run, unless the ceiling has been raised meanwhile."""
    owner_id = task.task_id if shortfall.scope == "task" else shortfall.scope
    owner = await existing_run(tx, task.run_id) if shortfall.scope == "run" else await tx.task(owner_id)
    if (owner.budget_tokens, owner.budget_usd) != (shortfall.ceiling.tokens, shortfall.ceiling.usd):
        return False
    root = await tx.task(task.root_id)
    pause = tx.change(root)
    if isinstance(owner, TaskRow) and owner_id != task.task_id:
        await tx.apply(tx.change(owner).set(out_of_budget=True))
    else:
        (pause if shortfall.scope == "run" else change).set(out_of_budget=True)
    if root.status != "paused":
        pause.set_status("paused", "run_paused", reasoning=shortfall.message, channel="budget", task=task.key)
        await queue_notice(tx, task.run_id, Notice(paused=True))
        await queue_notification(tx, task.run_id, "budget", task_key=task.key)
    await tx.apply(pause)
    return True

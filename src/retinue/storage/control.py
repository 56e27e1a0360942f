"""What people do to a run. Each takes effect in Postgres at once, and leaves a notice for the run's workflow."""

from dataclasses import dataclass

from retinue.storage import attested, queries
from retinue.storage.notices import queue_notice
from retinue.storage.rows import TaskRow
from retinue.storage.runs import close_execution, end_tasks, existing_run
from retinue.storage.store import Reader, Transaction
from retinue.types.errors import Conflict, NotFound, suggest
from retinue.types.messages import CloseRun, Notice
from retinue.types.options import Budget
from retinue.types.specs import GROUP_KINDS
from retinue.types.status import OPEN
from retinue.types.values import Json, storable

MARKED_WRONG = "marked_wrong"
"""The error type of a task that a person has failed."""


@dataclass(frozen=True)
class Actor:
    """Who asks for a change, through what (such as the command line or a signal), and why."""

    by: str | None
    channel: str
    reason: str | None = None

    def fields(self) -> dict[str, Json]:
        """For an event. `by` is not masked: it is often an e-mail address, and the record exists to name it."""
        return {"by": self.by and storable(self.by[:200]), "channel": self.channel}


async def find_task(reader: Reader, root: TaskRow, key: str) -> TaskRow:
    """An execution's task with that key. Raises `NotFound`, with the nearest keys."""
    if found := await queries.tasks.by_key(reader, root.task_id, storable(key)):
        return found
    if key.strip() not in (key, ""):  # as a copied key often has spaces
        return await find_task(reader, root, key.strip())
    keys = await queries.tasks.keys(reader, root.task_id)
    raise NotFound(f"Run {root.run_id} has no task {key!r}.{suggest(key, keys)}")


async def _targets(tx: Transaction, root: TaskRow, key: str | None, verb: str) -> list[TaskRow]:
    """The open tasks at and below `key`."""
    top = root if key is None else await find_task(tx, root, key)
    if top.status not in OPEN:
        what = f"Run {root.run_id}" if key is None else f"Task {key}"
        raise Conflict(f"{what} has already ended ({top.status}), so there is nothing to {verb}.")
    if key is None:
        return await queries.tasks.still_open(tx, root.task_id)
    return [task for task in await queries.tasks.subtrees(tx, [top.task_id]) if task.status in OPEN]


async def pause(tx: Transaction, root: TaskRow, key: str | None, actor: Actor) -> Notice:
    """Pauses task `key` and all below it, or with no key the run."""
    targets = await _targets(tx, root, key, "pause")
    who = actor.fields()
    if key is not None:
        changes = [tx.change(task).set(pause_requested=True) for task in targets if not task.pause_requested]
        await tx.apply(*(change.event("pause_requested", reasoning=actor.reason, **who) for change in changes))
    elif root.status != "paused":
        await tx.apply(tx.change(root).set_status("paused", "run_paused", reasoning=actor.reason, **who))
    return await queue_notice(tx, root.run_id, Notice(paused=key is None or root.status == "paused"))


async def last_pause(reader: Reader, task_id: str) -> Actor | None:
    """Who last paused a task, or an execution by its root. If a budget did, the channel is `budget`."""
    if not (event := await queries.views.last_pause_event(reader, task_id)):
        return None
    reason, payload = reader.event_body(event)
    return Actor(payload.get("by"), payload.get("channel", ""), reason)


async def describe_resume(tx: Transaction, root: TaskRow, key: str | None, budget: Budget | None) -> str:
    """Says what `resume` is about to do, which may be nothing, or more than was asked."""
    targets = await _targets(tx, root, key, "resume")
    is_paused, starved = root.status == "paused", [task for task in targets if task.out_of_budget]
    lifts_run = key is None or targets[0].out_of_budget
    if lifts_run and (spender := root if key is None and root.out_of_budget else next(iter(starved), None)):
        owner = await existing_run(tx, root.run_id) if spender is root else spender
        if not (budget and budget.is_above(owner.budget_tokens, owner.budget_usd)):
            return "The budget is still used up, so the run pauses again at once. Resume it with a higher budget."
    held = [task for task in targets if task.pause_requested]
    if key is None and held:
        held_ids = {task.task_id for task in held}
        tops = [task.key for task in held if task.parent_id not in held_ids]
        names = ", ".join(tops[:5]) + f" and {len(tops) - 5:,} more" * (len(tops) > 5)
        return f"Resumed the run, and lifted the separate pause of {names}." if is_paused else f"Resumed {names}."
    if is_paused and not lifts_run:
        done = f"The pause of {key} is lifted" if held else "Nothing was resumed"
        return f"{done}. The whole run is paused, and {key} waits until that is resumed."
    if is_paused or held:
        return "Resumed."
    return f"{'The budget is set' if budget else 'Nothing was resumed'}. {key or 'The run'} was not paused."


async def resume(tx: Transaction, root: TaskRow, key: str | None, actor: Actor, budget: Budget | None) -> Notice:
    """Lifts a pause. `budget` is the new ceiling of task `key`; with no key, of what ran out, or else of the run."""
    targets = await _targets(tx, root, key, "resume")
    who = actor.fields() | {"budget": budget and budget.model_dump(exclude_none=True)}
    ceilings = {f"budget_{unit}": amount for unit, amount in (who["budget"] or {}).items()}
    raised = {task.task_id for task in (targets[:1] if key else filter(lambda task: task.out_of_budget, targets))}
    changes = []
    for task in targets:
        if task.pause_requested or task.out_of_budget or (budget and task.task_id in raised):
            change = tx.change(task).set(pause_requested=False, out_of_budget=False)
            change.set(**(own := ceilings if task.task_id in raised else {}))
            ceiling = attested.ceiling(vars(task) | own) if budget else None
            changes.append(change.event("task_resumed", reasoning=actor.reason, ceiling=ceiling, **who))
    if budget and key is None and (root.out_of_budget or not raised):
        await queries.runs.set_budget(tx, root.run_id, budget.tokens, budget.usd)
    resumes_run = key is None or targets[0].out_of_budget  # a task's ceiling paused the whole run
    if resumes_run and (root.status == "paused" or budget):
        change = tx.change(root).set(out_of_budget=False)
        ceiling = attested.ceiling(vars(await existing_run(tx, root.run_id))) if budget else None
        changes.append(change.set_status("running", "run_resumed", reasoning=actor.reason, ceiling=ceiling, **who))
    await tx.apply(*changes)
    return await queue_notice(tx, root.run_id, Notice(paused=root.status == "paused" and not resumes_run, resumed=True))


async def cancel(tx: Transaction, root: TaskRow, key: str | None, actor: Actor) -> Notice:
    """Cancels task `key` and all below it, or with no key the run."""
    targets = await _targets(tx, root, key, "cancel")
    error = f"Cancelled{f' by {actor.by}' if actor.by else ''}{f': {actor.reason}' if actor.reason else '.'}"
    if key is None:
        await close_execution(tx, CloseRun(root_id=root.task_id, status="cancelled", error=error), **actor.fields())
        return await queue_notice(tx, root.run_id, Notice(run_cancelled=True))
    await end_tasks(tx, targets, "cancelled", error, **actor.fields())
    return await queue_notice(tx, root.run_id, Notice(cancelled=[task.task_id for task in targets]))


async def mark_wrong(tx: Transaction, root: TaskRow, key: str, actor: Actor) -> None:
    """Fails a task, so that the next rerun does it afresh and keeps none of its calls. So too the tasks of a group."""
    task = await find_task(tx, root, key)
    if task.error_type == MARKED_WRONG:
        return
    if task.status not in ("succeeded", "failed"):
        raise Conflict(f"Task {key} is {task.status}. Only a succeeded or failed task can be marked as wrong.")
    message = f"Marked as wrong{f': {actor.reason}' if actor.reason else '.'}"
    groups, changes = set(), []
    for row in await queries.tasks.subtrees(tx, [task.task_id]):
        if row.task_id == task.task_id or row.parent_id in groups:
            if row.kind in GROUP_KINDS:
                groups.add(row.task_id)
            if row.status in ("succeeded", "failed") and row.error_type != MARKED_WRONG:
                change = tx.change(row)
                changes.append(change.fail("failed", change.error_ref(MARKED_WRONG, message), **actor.fields()))
    await tx.apply(*changes)

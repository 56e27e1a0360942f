"""Creates the child tasks that an attempt has delegated to, within the team's limits."""

from collections import Counter

from retinue.storage import queries
from retinue.storage.change import Change
from retinue.storage.rows import CallRow
from retinue.storage.store import Transaction
from retinue.tasks.attempts import Attempt
from retinue.tasks.creation import TaskCreator
from retinue.types.messages import CreatedTask, TaskRequest


async def create_children(tx: Transaction, attempt: Attempt, change: Change) -> list[CreatedTask]:
    """Puts the children on record, and their calls into `change`. Returns all that the task must wait for."""
    task, run, delegations = attempt.context.task, attempt.context.run, attempt.calls.delegations
    limits = run.team.delegation
    if run.trial:
        room = limits.max_tasks - await queries.evals.delegated_count(tx, task.task_id)
    else:
        room = limits.max_tasks - await queries.tasks.delegated_count(tx, task.root_id)
    depth = task.depth - (len(await queries.tasks.groups_above(tx, task.task_id)) if task.depth > 1 else 0)
    numbers = Counter(child.agent for child in delegations.children.values())
    accepted: list[TaskRequest] = []
    for key, request in delegations.requested.items():
        row = CallRow(position=key, kind="delegate", name=request.agent, attempt=task.attempt, reusable=False)
        row.request_hash = change.digester.fingerprint(request.agent, request.input)
        row.arguments = change.store_snapshot(request.input)
        row.reasoning = change.store_snapshot(request.reason) if request.reason else None
        too_deep = depth > limits.max_depth
        if too_deep or len(accepted) >= room:
            limit = f"max_depth ({limits.max_depth})" if too_deep else f"max_tasks ({limits.max_tasks})"
            message = f"The team's delegation.{limit} is reached. Do without delegating."
            refusal = change.error_ref("delegation_limit", message)
            row.result, row.format = refusal["snapshot"], "error"
            change.event("request_refused", reasoning=request.reason, request="delegate", error=refusal)
        else:
            label = f"{request.agent}.{numbers[request.agent]}"
            numbers[request.agent] += 1
            row.result = change.store_snapshot({"child": label})
            accepted.append(request.model_copy(update={"key": f"{task.key}/{label}"}))
        change.call(row)
    if accepted:
        await queries.effects.leave_behind(tx, run.lineage, task.task_id, list(attempt.calls.ledger.asked))
    creator = TaskCreator(tx, attempt.runner.resources.project, attempt.context.config, run)
    children = await creator.create(task, accepted) + await creator.describe(delegations.awaited)
    return [child for child in children if child.result is None]

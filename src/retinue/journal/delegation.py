"""A subagent hands work to another. The parent suspends, and its workflow runs the children."""

from collections import Counter

from retinue.journal.journal import Attempt
from retinue.storage.change import Change
from retinue.storage.results import results_of
from retinue.storage.store import Transaction
from retinue.tasks.creation import TaskCreator
from retinue.types.errors import TaskFailed, ToolError
from retinue.types.messages import CreatedTask, TaskRequest
from retinue.types.status import OPEN
from retinue.types.values import Json, fingerprint


async def delegate(attempt: Attempt, agent: str, input: Json, reason: str | None) -> Json:
    """The child's output. Raises `TaskFailed` if it has none, and `ToolError` past a limit."""
    basis = fingerprint(agent, input)
    occurrence = attempt.count("delegate", basis)
    position = f"delegate:{agent}:{basis[:12]}.{occurrence}"
    if (entry := attempt.recall(position, basis)) is None:
        attempt.store.change(attempt.task).store_snapshot(input)  # too large an input fails here, in the caller
        attempt.runtime.project.resolve(attempt.frozen.team, TaskRequest(key="", agent=agent))
        request = TaskRequest(key="", agent=agent, input=input, occurrence=occurrence, reason=reason)
        attempt.waits.requests[position] = request
        await attempt.gate.park()
    if entry.row.format == "error":
        raise ToolError(entry.value["message"])
    child = attempt.children[f"{attempt.task.key}/{entry.value['child']}"]
    if child.status in OPEN:
        attempt.waits.children.append(child)
        await attempt.gate.park()
    [result] = await attempt.gate.fly(results_of(attempt.store, [child], masked=False))
    if result.status != "succeeded":
        raise TaskFailed(child.key, result.status, result.error_type or result.status, result.error or "")
    return result.output


async def create_children(tx: Transaction, attempt: Attempt, change: Change) -> list[CreatedTask]:
    """Puts the children on record, and their calls into `change`. Returns all that the task must wait for."""
    task, limits = attempt.task, attempt.frozen.team.delegation
    enroller = TaskCreator(tx, attempt.runtime.project, attempt.frozen)
    room = limits.max_tasks - (await tx.fetch("tasks.delegated_count", task.root_id))[0]["count"]
    numbers = Counter(child.agent for child in attempt.children.values())
    accepted: list[TaskRequest] = []
    for position, request in attempt.waits.requests.items():
        row = attempt.call(position=position, kind="delegate", name=request.agent, reusable=False)
        row.request_hash, row.arguments = (
            fingerprint(request.agent, request.input),
            change.store_snapshot(request.input),
        )
        row.reasoning = change.store_snapshot(request.reason) if request.reason else None
        if task.depth > limits.max_depth or len(accepted) >= room:
            limit = (
                f"max_depth ({limits.max_depth})"
                if task.depth > limits.max_depth
                else f"max_tasks ({limits.max_tasks})"
            )
            refusal = change.error_ref(
                "delegation_limit", f"The team's delegation.{limit} is reached. Do without delegating."
            )
            row.result, row.format = refusal["snapshot"], "error"
            change.event("request_refused", reasoning=request.reason, request="delegate", error=refusal)
        else:
            label = f"{request.agent}.{numbers[request.agent]}"
            numbers[request.agent] += 1
            row.result = change.store_snapshot({"child": label})
            accepted.append(request.model_copy(update={"key": f"{task.key}/{label}"}))
        change.call(row)
    tickets = await enroller.enrol(task, accepted) + await enroller.tickets(attempt.waits.children)
    return [ticket for ticket in tickets if ticket.result is None]

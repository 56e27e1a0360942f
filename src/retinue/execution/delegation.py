"""A subagent hands work to another. The parent suspends, and its workflow runs the children."""

from collections import Counter

from retinue.audit.change import Change
from retinue.audit.store import Transaction
from retinue.execution.attempt import Attempt
from retinue.execution.dispatch import Enroller
from retinue.execution.results import results_of
from retinue.model.errors import TaskFailed, ToolError
from retinue.model.messages import Request, Ticket
from retinue.model.status import OPEN
from retinue.model.values import Json, fingerprint


async def delegate(attempt: Attempt, agent: str, input: Json, reason: str | None) -> Json:
    """The child's output. Raises `TaskFailed` if it has none, and `ToolError` past a limit."""
    basis = fingerprint(agent, input)
    occurrence = attempt.count("delegate", basis)
    position = f"delegate:{agent}:{basis[:12]}.{occurrence}"
    if (entry := attempt.recall(position, basis)) is None:
        attempt.store.change(attempt.task).keep(input)  # too large an input fails here, in the caller
        attempt.runtime.project.resolve(attempt.frozen.team, Request(key="", agent=agent))
        request = Request(key="", agent=agent, input=input, occurrence=occurrence, reason=reason)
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


async def create_children(tx: Transaction, attempt: Attempt, change: Change) -> list[Ticket]:
    """Puts the children on record, and their calls into `change`. Returns all that the task must wait for."""
    task, limits = attempt.task, attempt.frozen.team.delegation
    enroller = Enroller(tx, attempt.runtime.project, attempt.frozen)
    room = limits.max_tasks - (await tx.fetch("tasks.delegated_count", task.root_id))[0]["count"]
    numbers = Counter(child.agent for child in attempt.children.values())
    accepted: list[Request] = []
    for position, request in attempt.waits.requests.items():
        row = attempt.call(position=position, kind="delegate", name=request.agent, heritable=False)
        row.basis, row.arguments = fingerprint(request.agent, request.input), change.keep(request.input)
        row.reasoning = change.keep(request.reason) if request.reason else None
        if task.depth > limits.max_depth or len(accepted) >= room:
            limit = (
                f"max_depth ({limits.max_depth})"
                if task.depth > limits.max_depth
                else f"max_tasks ({limits.max_tasks})"
            )
            refusal = change.error(
                "delegation_limit", f"The team's delegation.{limit} is reached. Do without delegating."
            )
            row.result, row.format = refusal["snapshot"], "error"
            change.event("request_refused", reasoning=request.reason, request="delegate", error=refusal)
        else:
            label = f"{request.agent}.{numbers[request.agent]}"
            numbers[request.agent] += 1
            row.result = change.keep({"child": label})
            accepted.append(request.model_copy(update={"key": f"{task.key}/{label}"}))
        change.call(row)
    tickets = await enroller.enrol(task, accepted) + await enroller.tickets(attempt.waits.children)
    return [ticket for ticket in tickets if ticket.result is None]

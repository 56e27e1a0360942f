"""Checks one task's hash chain of events, link by link."""

from retinue.integrity.rows import ExportedEvent, ExportedTask
from retinue.integrity.views import Problem, ProblemKind
from retinue.storage import chain
from retinue.types.status import ENDINGS, OPEN

NEVER_ERASED = ("tasks_sealed", "run_forgotten")
"""The types of events that hold none of the run's content, so that `forget` leaves their bodies in place."""

_ALLOWED_AFTER_END = {
    "task_failed", "request_refused", "content_revealed", "run_forgotten", "notification_sent", "notification_failed",
    "model_call_finished", "model_call_failed", "tool_call_started", "tool_call_finished",  # from a stale attempt
}  # fmt: skip


def _label(key: str) -> str:
    return f"task {key}" if key else "the run itself"


def task_problem(kind: ProblemKind, task_id: str, key: str, message: str) -> Problem:
    """Makes a `Problem` about a task. `message` completes a sentence that begins with "In task KEY,"."""
    return Problem(kind=kind, message=f"In {_label(key)}, {message}.", task_id=task_id, task_key=key)


def event_problem(event: ExportedEvent, fault: str) -> Problem:
    """Makes a `Problem` about an event. `fault` completes a sentence whose subject is that event."""
    problem = task_problem("event", event.task_id, event.task_key, f"event {event.seq} ({event.event_type}) {fault}")
    problem.seq, problem.event_id, problem.event_type = event.seq, event.event_id, event.event_type
    return problem


def first_chain_problem(task: ExportedTask, events: list[ExportedEvent], forgotten: bool) -> tuple[int, Problem] | None:
    """Returns the first problem in a task's chain, with its position in the run's timeline, or None if it is whole."""
    previous: ExportedEvent | None = None
    for seq, event in enumerate(events, 1):
        if event.seq > seq:
            return event.n, _missing_event(task, seq, f"event {seq} is missing, before {event.event_type}")
        if fault := _fault(event, previous, forgotten):
            return event.n, event_problem(event, fault)
        previous = event
    if previous is None or previous.seq < task.seq:
        message = f"the chain is cut short: it has {len(events)} of {task.seq} events"
        return previous.n if previous else 0, _missing_event(task, len(events) + 1, message)
    if (previous.seq, previous.hash) != (task.seq, task.head):
        return previous.n, event_problem(previous, "is not the event that the task ends with")
    return None


def _missing_event(task: ExportedTask, seq: int, message: str) -> Problem:
    return task_problem("event", task.task_id, task.key, message).model_copy(update={"seq": seq})


def _fault(event: ExportedEvent, previous: ExportedEvent | None, forgotten: bool) -> str | None:
    if event.version > chain.VERSION and event.hash != _expected_hash(event, previous):
        return f"has format version {event.version}: it was edited, or is from a newer Retinue"
    if event.seq != (previous.seq if previous else 0) + 1 or event.hash != _expected_hash(event, previous):
        return "was edited or moved: its hash does not follow from the event before"
    if previous and event.n <= previous.n:
        return "was moved in the timeline"
    if event.salt is None or event.payload is None:
        fully_erased = event.salt is event.payload is event.reasoning is None
        if not (fully_erased and forgotten) or event.event_type in NEVER_ERASED:
            return "has lost its body, and not by `retinue forget`"
    elif chain.body_digest(event.salt, event.reasoning, event.payload) != event.body_digest:
        return "was edited: its reasoning or payload does not match its digest"
    if event.status not in OPEN and event.status not in ENDINGS:
        return "has an unknown status"
    if previous and previous.status not in OPEN:
        status = "failed" if event.event_type == "task_failed" else previous.status
        if event.event_type not in _ALLOWED_AFTER_END or event.status != status:
            return "cannot follow the end of its task"
    return None


def _expected_hash(event: ExportedEvent, previous: ExportedEvent | None) -> str | None:
    try:
        entry = chain.entry(vars(event) | {"timestamp": chain.stamp(event.timestamp)})
    except OverflowError:  # a time at the edge of the calendar
        return None
    return chain.link(previous.hash if previous else "", event.seq, event.status, entry)

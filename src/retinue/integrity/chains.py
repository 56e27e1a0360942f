"""Checks one task's chain of events, link by link."""

from retinue.integrity.rows import Event, Task
from retinue.integrity.views import Problem, ProblemKind
from retinue.storage import chain
from retinue.types.status import ENDINGS, OPEN

KEPT_BODIES = ("tasks_sealed", "run_forgotten")
"""These events hold none of the run's content, so `forget` leaves them whole."""

_AFTER_THE_END = {
    "task_failed", "request_refused", "content_revealed", "run_forgotten",
    "model_call_finished", "model_call_failed", "tool_call_started", "tool_call_finished",  # of a superseded attempt
}  # fmt: skip


def label(key: str) -> str:
    return f"task {key}" if key else "the run itself"


def about_task(kind: ProblemKind, task_id: str, key: str, message: str) -> Problem:
    return Problem(kind=kind, message=f"In {label(key)}, {message}.", task_id=task_id, task_key=key)


def about_event(event: Event, fault: str) -> Problem:
    problem = about_task("event", event.task_id, event.task_key, f"event {event.seq} ({event.event_type}) {fault}")
    problem.seq, problem.event_id, problem.event_type = event.seq, event.event_id, event.event_type
    return problem


def first_break(task: Task, events: list[Event], forgotten: bool) -> tuple[int, Problem] | None:
    """The first thing wrong, and where it is in the run's timeline."""
    before: Event | None = None
    for seq, event in enumerate(events, 1):
        if event.seq > seq:
            return event.n, _missing(task, seq, f"event {seq} is missing, before {event.event_type}")
        if fault := _fault(event, before, forgotten):
            return event.n, about_event(event, fault)
        before = event
    if before is None or before.seq < task.seq:
        text = f"the chain is cut short: it has {len(events)} of {task.seq} events"
        return before.n if before else 0, _missing(task, len(events) + 1, text)
    if (before.seq, before.hash) != (task.seq, task.head):
        return before.n, about_event(before, "is not the event that the task ends with")
    return None


def _missing(task: Task, seq: int, message: str) -> Problem:
    return about_task("event", task.task_id, task.key, message).model_copy(update={"seq": seq})


def _fault(event: Event, before: Event | None, forgotten: bool) -> str | None:
    if event.version > chain.VERSION and event.hash != _hash(event, before):
        return f"has format version {event.version}: it was edited, or is from a newer Retinue"
    if event.seq != (before.seq if before else 0) + 1 or event.hash != _hash(event, before):
        return "was edited or moved: its hash does not follow from the event before"
    if before and event.n <= before.n:
        return "was moved in the timeline"
    if event.salt is None or event.payload is None:
        whole = event.salt is event.payload is event.reasoning is None
        if not (whole and forgotten) or event.event_type in KEPT_BODIES:
            return "has lost its body, and not by `retinue forget`"
    elif chain.body_digest(event.salt, event.reasoning, event.payload) != event.body_digest:
        return "was edited: its reasoning or payload does not match its digest"
    if event.status not in OPEN and event.status not in ENDINGS:
        return "has an unknown status"
    if before and before.status not in OPEN:
        status = "failed" if event.event_type == "task_failed" else before.status
        if event.event_type not in _AFTER_THE_END or event.status != status:
            return "cannot follow the end of its task"
    return None


def _hash(event: Event, before: Event | None) -> str | None:
    try:
        entry = chain.entry(vars(event) | {"timestamp": chain.stamp(event.timestamp)})
    except OverflowError:  # a time at the edge of the calendar
        return None
    return chain.link(before.hash if before else "", event.seq, event.status, entry)

"""Checks the rows that `storage/attested.py` and the seal tell of: budgets, deadlines, times and the order of events.

What an older Retinue recorded has none of these values, and is then reported as not covered.
"""

import hashlib
from collections.abc import Iterable, Iterator

from retinue.integrity.rows import ExportedRun, ExportedTask
from retinue.integrity.state import EventsWithPayloads, TaskRecord
from retinue.storage import attested
from retinue.types.values import Json

_SETS_CEILING = ("run_created", "task_created")
_RAISES_CEILING = ("run_resumed", "task_resumed")


def _last_ceiling(events: EventsWithPayloads) -> Json:
    """The budget that the events leave, or None if an older Retinue was the last to set it."""
    ceiling = None
    for event, payload in events:
        if event.event_type in _SETS_CEILING or (event.event_type in _RAISES_CEILING and "budget" in payload):
            ceiling = payload.get("ceiling")
    return ceiling


def attested_differences(record: TaskRecord, events: EventsWithPayloads, run: ExportedRun) -> Iterator[str]:
    """Names what differs between the events and the rows of a task. A root also answers for the run's own row."""
    task = record.task
    if task.parent_id is not None:
        if _last_ceiling(events) not in (None, attested.ceiling(vars(task))):
            yield "budget"
    elif task.task_id == run.root_id:
        if _last_ceiling(events) not in (None, attested.ceiling(vars(run))):
            yield "budget"
        said, stored = events[0][1].get("run", {}), attested.run_facts(vars(run))
        yield from (name.replace("_", " ") for name in stored if said.get(name, stored[name]) != stored[name])
    terms = {row.review_id: attested.review_terms(vars(row)) for row in record.reviews}
    for _, payload in events:
        if "terms" in payload and terms.get(payload["review_id"], payload["terms"]) != payload["terms"]:
            yield "deadline or decisions of a review"


def sealed_differences(root: ExportedTask, events: EventsWithPayloads, run: ExportedRun) -> Iterator[str]:
    """Like `attested_differences`, for those of a root's events that `forget` leaves."""
    times = [attested.stamp(moment) for moment in (root.created_at, root.started_at, root.ended_at)]
    for event, payload in events:
        if event.event_type == "tasks_sealed" and payload.get("times", times) != times:
            yield "times"
        if event.event_type == "run_forgotten" and payload.get("at") not in (None, attested.stamp(run.forgotten_at)):
            yield "time of erasure"


def timeline_digest(timeline: Iterable[tuple[int, str]], start: int, end: int) -> str:
    """The digest of the order of the events from one number up to another. `runs.closing` computes the same in SQL."""
    links = sorted(pair for pair in timeline if start <= pair[0] < end)
    return hashlib.sha256("".join(link[:16] for _, link in links).encode(errors="replace")).hexdigest()

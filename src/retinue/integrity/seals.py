"""Checks that an execution's tasks are those that its seal lists.

When an execution ends, its `tasks_sealed` event names a snapshot of heads: for each task its id, the length and last
hash of its chain, and a digest of its other state. The seal is the hash of the next event, so it covers that list.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

from retinue.integrity.rows import ExportedEvent, ExportedTask
from retinue.integrity.views import ProblemKind
from retinue.types.values import Json


@dataclass(slots=True)
class CheckedTask:
    """What is remembered of a task once its rows have been checked, to compare with the seal and with Temporal."""

    task_id: str
    key: str
    root_id: str
    depth: int
    revision: int
    hashes: list[str]
    """Those of its events, in order."""
    state_digests: set[str]
    """The digests of its state that the seal may list."""
    input_tokens: int
    cached_tokens: int
    output_tokens: int
    usd: float
    ok: bool = True
    """False once a problem was reported for it. Further ones, which may only follow from that, are left out."""


@dataclass(frozen=True)
class SealedDigests:
    """The digests in a `tasks_sealed` event, besides that of the heads."""

    timeline: str
    effect_times: str
    end: int
    """The event's own number. `timeline` is of the events before it."""


@dataclass
class CheckedExecution:
    """What is remembered of one execution of a run."""

    root: ExportedTask
    finished: ExportedEvent | None
    """Its `run_finished` event, whose hash is the seal."""
    start: int
    """The number of its first event."""
    digests: SealedDigests | None = None
    """None if it is open, or an older Retinue sealed it."""
    heads: list[list[Json]] | None = None
    """The list of heads, once its snapshot has been read."""
    tasks: list[CheckedTask] = field(default_factory=list)
    """All tasks below the root."""


def seal_problems(
    execution: CheckedExecution, forgotten: bool
) -> Iterator[tuple[ProblemKind, str, CheckedTask | None]]:
    """Yields each difference between the execution's tasks and its list of heads, with the task that it concerns."""
    if execution.heads is None:
        return
    unlisted = {task.task_id: task for task in execution.tasks}
    for task_id, seq, *digests in execution.heads:
        if (task := unlisted.pop(task_id, None)) is None:
            yield "state", f"Task {task_id}, which the run's seal lists, was removed.", None
        elif seq < 1 or task.hashes[seq - 1 : seq] != digests[:1]:
            yield "event", f"the first {seq} events are not those that the run's seal lists", task
        elif not forgotten and not task.state_digests.issuperset(map(str, digests[1:])):
            yield "state", "its calls, attempts or other state changed after the run was sealed", task
    for task in unlisted.values():
        yield "state", "the task was added after the run was sealed", task

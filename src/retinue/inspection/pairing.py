"""Decides for `diff` which tasks and calls of two runs correspond, and where the runs first part."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import zip_longest

from retinue.inspection.execution import ExecutionReader
from retinue.storage import queries
from retinue.storage.queries.views import TaskOutline
from retinue.storage.rows import CallRow

_SETUP = ("version", "model", "input")
"""The columns that are fixed when a task is created."""
_MAX_CANDIDATES = 50
"""How many of the earliest differing tasks have their calls read, to find the very first."""


@dataclass
class TaskPair:
    """A task of run `a` and its counterpart in run `b`. One of them is None if that run has no such task."""

    a: TaskOutline | None
    b: TaskOutline | None
    forgotten: bool
    """Whether either run was forgotten."""
    calls_differ: bool = False

    @property
    def either(self) -> TaskOutline:
        """The task of run `b`, or else that of run `a`."""
        task = self.b or self.a
        assert task
        return task

    @property
    def same(self) -> bool:
        """Whether the tasks differ in nothing but time and cost."""
        # Errors count by type alone: a traceback differs with any edit of the file.
        return not (self.calls_differ or self.differ(*_SETUP, "status", "output", "error_type"))

    def differ(self, *columns: str) -> bool:
        """Whether the tasks differ in any of those columns, or one of them is missing."""
        if self.forgotten:  # these digests were erased with the content
            columns = tuple(name for name in columns if name not in ("input", "output"))
        return not (self.a and self.b) or any(getattr(self.a, name) != getattr(self.b, name) for name in columns)


async def pair_tasks(a: ExecutionReader, b: ExecutionReader, forgotten: bool) -> list[TaskPair]:
    """Pairs tasks by identity, so that an inserted item shifts nothing, and the rest by key."""
    partners: dict[str, TaskOutline] = {}
    unpaired = {task.task_id: task for task in a.tasks}
    for column in ("identity", "key"):
        free = {getattr(task, column): task for task in unpaired.values()}
        for task in b.tasks:
            if task.task_id not in partners and (match := free.pop(getattr(task, column), None)):
                partners[task.task_id] = unpaired.pop(match.task_id)
    digests: dict[str, str] = {}
    for execution in () if forgotten else (a, b):
        rows = await queries.questions.call_digests(execution.reader, execution.root.task_id)
        digests |= {row.task_id: row.digest for row in rows}
    pairs = []
    for task in b.tasks:
        partner = partners.get(task.task_id)
        calls_differ = partner is not None and digests.get(partner.task_id) != digests.get(task.task_id)
        pairs.append(TaskPair(partner, task, forgotten, calls_differ))
    return pairs + [TaskPair(task, None, forgotten) for task in unpaired.values()]


async def first_to_differ(a: ExecutionReader, b: ExecutionReader, differing: list[TaskPair]) -> str | None:
    """The key of the task at which the runs first part.

    The clocks of two runs cannot be compared, so the first difference is found in each run by itself. That of `b`
    counts, unless `a` began with a task that `b` lacks.
    """
    firsts = [pair for side in (0, 1) if (pair := await _first_on_side(a, b, differing, side))]
    if not firsts:
        return None
    return (firsts[0] if firsts[0].b is None and firsts[-1].a else firsts[-1]).either.key


async def _first_on_side(
    a: ExecutionReader, b: ExecutionReader, differing: list[TaskPair], side: int
) -> TaskPair | None:
    """The pair that began to differ first, by the clock of `a` (side 0) or of `b` (side 1)."""

    def earliest(pair: TaskPair, task: TaskOutline) -> datetime:
        from_the_start = pair.calls_differ or pair.differ(*_SETUP)
        return task.created_at if from_the_start else task.ended_at or datetime.now(UTC)

    estimates = [(earliest(pair, task), pair) for pair in differing if (task := (pair.a, pair.b)[side])]
    exact = []
    for when, pair in sorted(estimates, key=lambda entry: entry[0])[:_MAX_CANDIDATES]:
        if pair.calls_differ and not pair.differ(*_SETUP):  # a parent may differ only after its first child has
            calls = next(iter(await unmatched_calls(a, b, pair)), (None, None))
            when = max(when, call.started_at) if (call := calls[side]) else when
        exact.append((when, pair))
    return min(exact, key=lambda entry: entry[0])[1] if exact else None


async def unmatched_calls(
    a: ExecutionReader, b: ExecutionReader, pair: TaskPair
) -> list[tuple[CallRow | None, CallRow | None]]:
    """The calls of either task that the other did not make with the same arguments and result, paired by name."""
    assert pair.a and pair.b
    by_name: dict[tuple[str, str], tuple[list[CallRow], list[CallRow]]] = defaultdict(lambda: ([], []))
    journals = await a.journal(pair.a), await b.journal(pair.b)
    for side, journal in enumerate(journals):
        available = Counter(map(_call_identity, journals[1 - side]))
        for call in journal:
            if available[_call_identity(call)]:
                available[_call_identity(call)] -= 1
            elif call.kind not in ("model", "decision"):
                by_name[call.kind, call.name][side].append(call)
    return [calls for left, right in by_name.values() for calls in zip_longest(left, right)]


def _call_identity(call: CallRow) -> tuple[object, ...]:
    return call.kind, call.name, call.arguments, call.result

"""Decides for `diff` which tasks and calls of two runs correspond, and where the runs first part."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import zip_longest

from retinue.inspection.checksums import checksums
from retinue.inspection.execution import ExecutionReader
from retinue.storage import queries
from retinue.storage.digests import key_id_in
from retinue.storage.queries.views import TaskOutline
from retinue.storage.rows import CallRow
from retinue.types.files import FILES_FORMAT, contents_of, read_changes
from retinue.types.values import Json, fingerprint

_SETUP = ("version", "model", "input")
"""The columns that are fixed when a task is created."""
_COMPARED_CALLS = ("tool", "read", "write", "delegate", "hint")
"""As in the query `call_digests`."""
_MAX_CANDIDATES = 50
"""How many of the earliest differing tasks have their calls read, to find the very first."""


@dataclass
class TaskPair:
    """A task of run `a` and its counterpart in run `b`. One of them is None if that run has no such task."""

    a: TaskOutline | None
    b: TaskOutline | None
    forgotten: bool
    """Whether either run was forgotten."""
    plain: Mapping[str, str]
    """As `plain_digests` gives it."""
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
        if not (self.a and self.b):
            return True
        values = [(getattr(self.a, name), getattr(self.b, name)) for name in columns]
        return any(self.plain.get(left, left) != self.plain.get(right, right) for left, right in values)


async def plain_digests(a: ExecutionReader, b: ExecutionReader) -> dict[str, str]:
    """For runs whose digests have different keys, an unkeyed digest for each that is compared. For others, nothing."""
    if key_id_in(a.root.definition) == key_id_in(b.root.definition):
        return {}
    names: list[str | None] = []
    with_files: dict[str, Json] = {}
    for execution in (a, b):
        await execution.load(tasks := [execution.root, *execution.tasks])
        for task in tasks:
            names += [
                task.input,
                task.output,
                *(name for call in await execution.journal(task) for name in _content(call)),
            ]
            results = [call.result for call in await execution.journal(task) if call.format == FILES_FORMAT]
            with_files |= {name: await execution.unmasked(name) for name in results if name}
    names += [name for result in with_files.values() for name in contents_of(read_changes(result))]
    plain = await checksums(a.reader, set(filter(None, names)))
    for name, result in with_files.items():  # these have keyed digests within them
        files = {
            path: [entry and (entry.mode, plain.get(entry.content)) for entry in pair]
            for path, pair in read_changes(result).items()
        }
        plain[name] = fingerprint(files, result["output"])
    return plain


async def pair_tasks(
    a: ExecutionReader, b: ExecutionReader, forgotten: bool, plain: Mapping[str, str]
) -> list[TaskPair]:
    """Pairs tasks by identity, so that an inserted item shifts nothing, and the rest by key."""
    partners: dict[str, TaskOutline] = {}
    unpaired = {task.task_id: task for task in a.tasks}
    for column in ("identity", "key"):
        free = {getattr(task, column): task for task in unpaired.values()}
        for task in b.tasks:
            if task.task_id not in partners and (match := free.pop(getattr(task, column), None)):
                partners[task.task_id] = unpaired.pop(match.task_id)
    digests: dict[str, object] = {}
    for execution in () if forgotten else (a, b):
        if plain:
            for task in execution.tasks:
                calls = [call for call in await execution.journal(task) if call.kind in _COMPARED_CALLS]
                digests[task.task_id] = Counter(_call_identity(call, plain) for call in calls)
        else:
            rows = await queries.questions.call_digests(execution.reader, execution.root.task_id)
            digests |= {row.task_id: row.digest for row in rows}
    pairs = []
    for task in b.tasks:
        partner = partners.get(task.task_id)
        calls_differ = partner is not None and digests.get(partner.task_id) != digests.get(task.task_id)
        pairs.append(TaskPair(partner, task, forgotten, plain, calls_differ))
    return pairs + [TaskPair(task, None, forgotten, plain) for task in unpaired.values()]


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
        available = Counter(_call_identity(call, pair.plain) for call in journals[1 - side])
        for call in journal:
            if available[identity := _call_identity(call, pair.plain)]:
                available[identity] -= 1
            elif call.kind not in ("model", "decision"):
                by_name[call.kind, call.name][side].append(call)
    return [calls for left, right in by_name.values() for calls in zip_longest(left, right)]


def _content(call: CallRow) -> tuple[str | None, str | None]:
    """The snapshots of what it was given and what it gave. A write's arguments only name its content."""
    return call.request_hash if call.kind == "write" else call.arguments, call.result


def _call_identity(call: CallRow, plain: Mapping[str, str]) -> tuple[object, ...]:
    return call.kind, call.name, *(plain.get(name, name) for name in _content(call) if name)

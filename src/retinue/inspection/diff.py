"""`diff`: compares two runs, task by task."""

import os
from collections.abc import Iterator
from itertools import islice, zip_longest
from typing import Any

from retinue.inspection import messages
from retinue.inspection.answers import Diff, Difference, DifferenceKind, Side, TaskDiff
from retinue.inspection.checksums import checksums
from retinue.inspection.execution import ExecutionReader
from retinue.inspection.matching import excerpt
from retinue.inspection.pairing import TaskPair, first_to_differ, pair_tasks, plain_digests, unmatched_calls
from retinue.inspection.results import result_value
from retinue.inspection.runs import run_summary, usage_of
from retinue.inspection.snapshots import SnapshotReader
from retinue.storage import queries
from retinue.storage.queries.views import TaskOutline
from retinue.storage.rows import CallRow
from retinue.types.values import Json, as_text

_ABSENT: Any = object()
"""Stands for a value that one side does not have, which is not the same as null."""
_MAX_DIFFERENCES = 5
"""How many are listed for one value."""
_MAX_VALUE_CHARS = 4000
"""A larger object or list is given only as an excerpt."""


async def diff(a: ExecutionReader, b: ExecutionReader, include_same: bool, limit: int, offset: int) -> Diff:
    """How the runs differ, with a page of the tasks that differ, or with `include_same` of all tasks."""
    forgotten = bool(a.run.forgotten_at or b.run.forgotten_at)
    roots = TaskPair(a.root, b.root, forgotten, {} if forgotten else await plain_digests(a, b))
    pairs = await pair_tasks(a, b, forgotten, roots.plain)
    differing = [pair for pair in pairs if not pair.same]
    page = (pairs if include_same else differing)[offset : offset + limit]
    for execution, tasks in ((a, [pair.a for pair in page]), (b, [pair.b for pair in page])):
        await execution.snapshots.load(digest for task in tasks if task for digest in (task.output, task.error))
    await a.load([a.root, *(pair.a for pair in page if pair.a and not pair.same)])
    await b.load([b.root, *(pair.b for pair in page if pair.b and not pair.same)])
    task_diffs = [
        TaskDiff(
            key=pair.either.key,
            agent=pair.either.agent,
            a=_side(a.snapshots, pair.a),
            b=_side(b.snapshots, pair.b),
            differences=[] if pair.same else await _differences(a, b, pair),
        )
        for pair in page
    ]
    return Diff(
        a=run_summary(a.snapshots, a.run),
        b=run_summary(b.snapshots, b.run),
        differences=await _differences(a, b, roots),
        first=await first_to_differ(a, b, differing),
        forgotten=roots.forgotten,
        same=len(pairs) - len(differing),
        differing=len(differing),
        tasks=task_diffs,
    )


def _side(snapshots: SnapshotReader, task: TaskOutline | None) -> Side | None:
    if task is None:
        return None
    output = snapshots.shown(task.output)
    return Side(
        key=task.key,
        status=task.status,
        reused=task.reused_from is not None,
        seconds=(task.ended_at - task.started_at).total_seconds() if task.started_at and task.ended_at else None,
        usage=usage_of(task),
        output=None if output is None else excerpt(as_text(output)),
    )


async def _differences(a: ExecutionReader, b: ExecutionReader, pair: TaskPair) -> list[Difference]:
    if not (pair.a and pair.b):
        return []
    differences: list[Difference] = []

    def add(what: DifferenceKind, where: str, left: Json, right: Json) -> None:
        erased = pair.forgotten and what not in ("model", "status")
        parts = [] if erased else list(islice(_differing_values(where, left, right), _MAX_DIFFERENCES))
        hidden = "(forgotten)" if pair.forgotten else "(differs in what is masked, or in the order of keys)"
        for at, x, y in parts or [(where, hidden, hidden)]:
            texts = _excerpts(x, y)
            differences.append(
                Difference(what=what, where=at, a=texts[0], b=texts[1], a_value=_whole(x), b_value=_whole(y))
            )

    sides = ((a.snapshots, pair.a), (b.snapshots, pair.b))
    for snapshots, task in sides:
        await snapshots.load([task.error])
    if pair.differ("version"):
        add("definition", "", *(snapshots.shown(task.definition) for snapshots, task in sides))
    if pair.differ("model"):
        add("model", "", pair.a.model, pair.b.model)
    if pair.differ("input"):
        add("input", "", *(snapshots.shown(task.input) for snapshots, task in sides))
    if pair.a is a.root and not pair.forgotten:
        files = await _input_files(a), await _input_files(b)
        if files[0] != files[1]:
            add("input", "files", *map(a.snapshots.mask, files))
    for left, right in (await unmatched_calls(a, b, pair))[:_MAX_DIFFERENCES] if pair.calls_differ else ():
        name = next(call.name for call in (left, right) if call)
        values = _call_value(a.snapshots, pair.a, left), _call_value(b.snapshots, pair.b, right)
        add("calls", a.snapshots.mask(name), *values)
    if pair.differ("status"):
        add("status", "", pair.a.status, pair.b.status)
    if pair.differ("output"):
        add("output", "", *(snapshots.shown(task.output) if task.output else _ABSENT for snapshots, task in sides))
    errors = [snapshots.error_message(task.error) or _ABSENT for snapshots, task in sides]
    if pair.differ("error_type") or (errors[0] != errors[1] and not pair.forgotten):
        add("error", "", *errors)
    return differences


async def _input_files(execution: ExecutionReader) -> dict[str, str]:
    files = await queries.artifacts.written_by(execution.reader, [execution.root.task_id])
    sums = await checksums(execution.reader, [file.content for file in files])
    return {file.name: f"sha256 {sums[file.content][:12]}" for file in files}


def _call_value(snapshots: SnapshotReader, task: TaskOutline, call: CallRow | None) -> Json:
    """What a call asked and got, as one value to compare."""
    if call is None:
        return _ABSENT
    if call.kind == "write":
        return {"write": _artifact_value(snapshots, call.request_hash), "version": snapshots.shown(call.result)}
    if call.kind == "hint":
        return (snapshots.shown(call.result) or {}).get("text")
    arguments = snapshots.shown(call.arguments)
    if call.kind == "read" and call.name != messages.LISTING:
        return {"read": _artifact_value(snapshots, call.result), "version": (arguments or {}).get("version")}
    if call.format == "error":
        return {"arguments": arguments, "error": snapshots.error_message(call.result)}
    result = snapshots.shown(call.result)
    return {"arguments": arguments, "result": result_value(snapshots, result) if task.kind == "gateway" else result}


def _artifact_value(snapshots: SnapshotReader, digest: str | None) -> Json:
    return snapshots.mask(messages.artifact_text(snapshots.raw(digest))) or digest


def differing_parts(where: str, a: Json, b: Json) -> Iterator[tuple[str, str | None, str | None]]:
    """Yields the smallest parts that differ: where each is, and an excerpt from either side."""
    for at, left, right in _differing_values(where, a, b):
        yield at, *_excerpts(left, right)


def _differing_values(where: str, a: Json, b: Json) -> Iterator[tuple[str, Json, Json]]:
    if a == b and as_text(a) == as_text(b):  # in Python, 1 equals True
        return
    if isinstance(a, dict) and isinstance(b, dict):
        for name in a | b:
            at = f"{where}.{name}" if where else name
            yield from _differing_values(at, a.get(name, _ABSENT), b.get(name, _ABSENT))
    elif isinstance(a, list) and isinstance(b, list):
        end = 0  # their common ending is left out, so that an inserted item shifts nothing
        while end < min(len(a), len(b)) and a[-1 - end] == b[-1 - end]:
            end += 1
        for index, items in enumerate(zip_longest(a[: len(a) - end], b[: len(b) - end], fillvalue=_ABSENT)):
            yield from _differing_values(f"{where}[{index}]", *items)
    else:
        yield where, a, b


def _excerpts(a: Json, b: Json) -> tuple[str | None, str | None]:
    """Of either value, around the place where their texts begin to differ."""
    texts = [None if value is _ABSENT else as_text(value) for value in (a, b)]
    at = len(os.path.commonprefix([text or "" for text in texts]))  # noqa: RUF071
    left, right = (text if text is None else excerpt(text, at, at + 40) or '""' for text in texts)
    return left, right


def _whole(value: Json) -> Json:
    return value if isinstance(value, dict | list) and len(as_text(value)) <= _MAX_VALUE_CHARS else None

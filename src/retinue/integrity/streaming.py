"""Streams a run's rows out of the database a page at a time, in the order of an export file."""

from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import TypeVar

from retinue.integrity.rows import (
    ExportedArtifact,
    ExportedAttempt,
    ExportedCall,
    ExportedEffect,
    ExportedEvent,
    ExportedExecution,
    ExportedReview,
    ExportedRun,
    ExportedSnapshot,
    ExportedTask,
    Row,
    TaskPart,
)
from retinue.storage import queries
from retinue.storage.bulk import read_consistently
from retinue.storage.queries.exports import SnapshotSize
from retinue.storage.store import Reader, Store
from retinue.types.errors import NotFound

T = TypeVar("T")

PAGE_BYTES = 16 * 2**20
"""About this many bytes of snapshots are in memory at a time."""
_PAGE_TASKS = 200
_SNAPSHOT_OVERHEAD = 4096
"""Added to each snapshot's size, so that a page of tiny ones is bounded too."""

_TASK_PARTS = (
    (queries.exports.attempts, ExportedAttempt),
    (queries.exports.calls, ExportedCall),
    (queries.exports.reviews, ExportedReview),
    (queries.exports.artifacts, ExportedArtifact),
    (queries.exports.events, ExportedEvent),
)


async def stream_rows(store: Store, run_id: str, consume: Callable[[AsyncIterator[Row]], Awaitable[T]]) -> T:
    """Calls `consume` with the run's rows, all as of one moment, and returns its result.

    After a lost connection, `consume` is called again from the first row.
    """
    return await read_consistently(store, lambda reader: consume(_rows(reader, run_id)))


async def _rows(reader: Reader, run_id: str) -> AsyncIterator[Row]:
    if (run := await queries.exports.run(reader, run_id)) is None:
        raise NotFound(f"Run {run_id} has just been archived.")
    yield ExportedRun(**run)
    for columns in await queries.exports.executions(reader, run_id):
        yield ExportedExecution(**columns)
    task_ids = await queries.exports.task_ids(reader, run_id)
    for start in range(0, len(task_ids), _PAGE_TASKS):
        page = task_ids[start : start + _PAGE_TASKS]
        parts: dict[str, list[TaskPart]] = defaultdict(list)
        for read_parts, row_type in _TASK_PARTS:
            for columns in await read_parts(reader, page):
                parts[columns["task_id"]].append(row_type(**columns))
        for columns in await queries.exports.tasks(reader, page):
            yield ExportedTask(**columns)
            for part in parts[columns["task_id"]]:
                yield part
    for columns in await queries.exports.orphaned_events(reader, run_id):
        yield ExportedEvent(**columns)
    for columns in await queries.exports.effects(reader, run_id):
        effect = ExportedEffect(**columns)
        yield effect if effect.run_id == run_id else effect.as_mark()
    for page in _snapshot_pages(await queries.exports.snapshot_sizes(reader, run_id)):
        for columns in await queries.exports.snapshots(reader, page):
            yield ExportedSnapshot(**columns)


def _snapshot_pages(snapshots: list[SnapshotSize]) -> list[list[str]]:
    pages: list[list[str]] = []
    room = 0
    for snapshot in snapshots:
        if room <= 0:
            pages.append([])
            room = PAGE_BYTES
        pages[-1].append(snapshot.digest)
        room -= snapshot.size + _SNAPSHOT_OVERHEAD
    return pages

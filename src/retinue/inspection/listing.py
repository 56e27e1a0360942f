"""Lists runs and tasks. An index narrows a search, and it is decided here, on content as it is shown."""

from collections.abc import Awaitable, Callable, Sequence
from itertools import islice
from typing import TypeVar

from retinue.inspection.filters import ListFilters
from retinue.inspection.matching import excerpt
from retinue.inspection.runs import task_summaries
from retinue.inspection.search import SearchText
from retinue.inspection.snapshots import SnapshotReader
from retinue.inspection.views import TaskContent, TaskEntry
from retinue.storage import queries
from retinue.storage.queries.views import ListedTask
from retinue.storage.rows import RunRow
from retinue.storage.store import Reader
from retinue.types.values import as_text

Row = TypeVar("Row", RunRow, ListedTask)

_BATCH = 1000


async def find_runs(reader: Reader, filters: ListFilters, reveal: bool, forked_from: str | None) -> list[RunRow]:
    """A page of the runs that match, the newest first."""
    labels = SnapshotReader(reader, reveal=reveal).label_filter(filters.labels)

    async def page(after: RunRow | None, limit: int, offset: int) -> list[RunRow]:
        cursor = after.run_id if after else None
        return await queries.views.runs(
            reader,
            **filters.columns(),
            labels=labels,
            search=_index_query(reader, filters),
            thread=filters.thread,
            forked_from=forked_from,
            after=cursor,
            limit=limit,
            offset=offset,
        )

    return await _search(reader, filters, reveal, page)


async def find_tasks(reader: Reader, root_id: str | None, filters: ListFilters, reveal: bool) -> list[ListedTask]:
    """A page of the tasks that match: those of one execution in order, or of all runs with the newest first."""
    labels = SnapshotReader(reader, reveal=reveal).label_filter(filters.labels)

    async def page(after: ListedTask | None, limit: int, offset: int) -> list[ListedTask]:
        cursor = after.n if after else None
        return await queries.views.listed_tasks(
            reader,
            **filters.columns(),
            labels=labels,
            search=_index_query(reader, filters),
            step=filters.step,
            root_id=root_id,
            after=cursor,
            limit=limit,
            offset=offset,
        )

    return await _search(reader, filters, reveal, page)


def _index_query(reader: Reader, filters: ListFilters) -> str | None:
    """With a key nothing is indexed, so asking the index would only add work."""
    return filters.search.index_query() if filters.search and not reader.keyring.key_id else None


async def _search(
    reader: Reader, filters: ListFilters, reveal: bool, page: Callable[[Row | None, int, int], Awaitable[list[Row]]]
) -> list[Row]:
    """Reads page after page until enough rows hold the text, in their name or in their content."""
    search = filters.search
    if search is None:
        return await page(None, filters.limit, filters.offset)
    matches: list[Row] = []
    after, end = None, filters.offset + filters.limit
    size = min(2 * end, _BATCH)  # most of the rows that the index gives do match
    while len(matches) < end and (rows := await page(after, size, 0)):
        snapshots = SnapshotReader(reader, reveal=reveal)  # a new one for each batch, so that memory stays bounded
        await snapshots.load(digest for row in rows for digest in _searchable(row).values())
        found = (row for row in rows if _match_excerpt(snapshots, row, search) is not None)
        matches += islice(found, end - len(matches))
        if len(rows) < size:
            break
        after, size = rows[-1], _BATCH
    return matches[filters.offset :]


def _searchable(row: RunRow | ListedTask) -> dict[str, str | None]:
    return {} if row.forgotten_at else {"input": row.input, "output": row.output, "error": row.error}


def _match_excerpt(snapshots: SnapshotReader, row: RunRow | ListedTask, search: SearchText) -> str | None:
    values = {name: snapshots.unmasked(digest) for name, digest in _searchable(row).items()}
    if values.get("error"):
        values["error"] = values["error"]["message"]
    if isinstance(row, RunRow):
        return search.find(row.run_id, values | {"labels": snapshots.labels(row.labels)}, snapshots.mask)
    return search.find(row.key, values, snapshots.mask)


async def task_entries(
    snapshots: SnapshotReader, rows: Sequence[ListedTask], filters: ListFilters | None = None, *, content: bool = False
) -> list[TaskEntry]:
    """The tasks as entries of a list. With `filters`, each has an excerpt of the match, or else of its input."""
    search = filters.search if filters else None
    if search or content:
        await snapshots.load(digest for row in rows for digest in _searchable(row).values())
    elif filters:
        await snapshots.load(row.input for row in rows if not row.forgotten_at)
    counts = await queries.views.child_counts(snapshots.reader, [row.task_id for row in rows])
    children = {count.parent_id: count.count for count in counts}
    entries = []
    for row, fields in zip(rows, await task_summaries(snapshots, rows), strict=True):
        entry = TaskEntry(
            **fields,
            run_id=row.run_id,
            team=row.team,
            step=row.step,
            children=children.get(row.task_id, 0),
            excerpt=None,
        )
        if row.forgotten_at:
            entry.error = None
            for attempt in entry.attempts:
                attempt.error = None
        elif filters:
            entry.excerpt = (search and _match_excerpt(snapshots, row, search)) or _input_excerpt(snapshots, row)
        if content:  # a forgotten task names no snapshots
            entry.content = TaskContent(input=snapshots.shown(row.input), output=snapshots.shown(row.output))
        entries.append(entry)
    return entries


def _input_excerpt(snapshots: SnapshotReader, task: ListedTask) -> str:
    value = snapshots.unmasked(task.input)
    return excerpt(as_text(value)) if snapshots.reveal else snapshots.reader.masker.summary(value, 140)

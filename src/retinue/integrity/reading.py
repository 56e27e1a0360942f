"""Streams a run's rows out of the database, a page at a time, all as of one moment."""

from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any, TypeVar

from retinue.integrity import rows as r
from retinue.storage.store import Reader, Store, Transaction
from retinue.types.errors import NotFound

T = TypeVar("T")

_PAGE_TASKS = 200
PAGE_BYTES = 16 * 2**20
_PARTS: dict[str, type[r.Part]] = {
    "attempts": r.Attempt, "calls": r.Call, "reviews": r.Review, "artifacts": r.Artifact, "events": r.Event,
}  # fmt: skip


async def with_rows(store: Store, run_id: str, work: Callable[[AsyncIterator[r.Row]], Awaitable[T]]) -> T:
    """Holds up no writer. After a lost connection, `work` is called again with all rows."""

    async def at_one_moment(connection: Any, again: bool) -> T:
        async with connection.transaction(isolation="repeatable_read", readonly=True):
            return await work(_rows(Transaction(connection, again, store.masker, store.keyring), run_id))

    return await store.db.use(at_one_moment)


async def _rows(reader: Reader, run_id: str) -> AsyncIterator[r.Row]:
    if (run := await reader.one("keeping.run", run_id)) is None:
        raise NotFound(f"Run {run_id} has just been archived.")
    yield r.Run(**run)
    for found in await reader.fetch("keeping.executions", run_id):
        yield r.Execution(**found)
    ids = [task_id for (task_id,) in await reader.fetch("keeping.task_ids", run_id)]
    for start in range(0, len(ids), _PAGE_TASKS):
        page, parts = ids[start : start + _PAGE_TASKS], defaultdict(list)
        for table, kind in _PARTS.items():
            for found in await reader.fetch(f"keeping.{table}", page):
                parts[found["task_id"]].append(kind(**found))
        for found in await reader.fetch("keeping.tasks", page):
            yield r.Task(**found)
            for part in parts[found["task_id"]]:
                yield part
    for found in await reader.fetch("keeping.stray_events", run_id):
        yield r.Event(**found)
    for found in await reader.fetch("keeping.effects", run_id):
        yield r.Effect(**found)
    for page in _by_size(await reader.fetch("keeping.snapshot_sizes", run_id)):
        for found in await reader.fetch("keeping.snapshots", page):
            yield r.Snapshot(**found)


def _by_size(sizes: list[Any]) -> list[list[str]]:
    pages: list[list[str]] = []
    room = 0
    for name, size in sizes:
        if room <= 0:
            pages.append([])
            room = PAGE_BYTES
        pages[-1].append(name)
        room -= size + 4096
    return pages

"""Stores and reads the versions of a run's files. They are snapshots, and so are the contents that they name."""

from collections.abc import AsyncIterator, Iterable, Sequence

from cachetools import LRUCache

from retinue.storage import queries
from retinue.storage.digests import Digester
from retinue.storage.rows import CallRow
from retinue.storage.store import Reader
from retinue.types.errors import NotFound
from retinue.types.files import (
    Changes,
    Tree,
    Version,
    changed_tree,
    combined,
    contents_of,
    names_contents,
    read_changes,
    undone,
)
from retinue.types.values import encode

START, END = "files.start", "files.end"
"""The keys of the journal entries that name the version that a task began with, and the one that it left.

A task that has changed nothing has no `END`.
"""

_BATCH_BYTES = 16 * 2**20

_VERSIONS: LRUCache[str, Version] = LRUCache(200_000, lambda version: len(version.changes) + 1)
"""By digest, so an entry is right for any run and any database."""


def version_row(key: str, version: str, attempt: int = 0) -> CallRow:
    """The journal entry for `START` or `END`. A task that runs again works its own out, so it is not reusable."""
    return CallRow(position=key, kind="files", name="", result=version, attempt=attempt, reusable=False)


async def versions_at(reader: Reader, key: str, task_ids: Sequence[str]) -> dict[str, str]:
    """By task id, the version at the `START` or the `END` of those of the tasks that have one."""
    rows = await queries.tasks.file_versions(reader, task_ids, key) if task_ids else []
    return {row.task_id: row.result for row in rows if row.result}


async def read_version(reader: Reader, name: str) -> Version:
    """Raises `NotFound` if it has been erased."""
    if (version := _VERSIONS.get(name)) is None:
        if (stored := await reader.snapshot_value(name)) is None:
            raise NotFound(f"The record lacks the files {name[:12]}. `retinue verify` says what else is missing.")
        version = _VERSIONS[name] = Version.from_json(stored)
    return version


async def store_version(reader: Reader, run_id: str, version: Version, digester: Digester) -> str:
    """Stores a version whose contents are stored, has the run retain those, and returns its digest."""
    name = await reader.store_bytes(run_id, encode(version.to_json()), digester)
    await reader.retain_snapshots(run_id, contents_of(version.changes))
    return name


async def retain_files(reader: Reader, run_id: str, calls: Iterable[CallRow]) -> None:
    """Has a run retain the contents that calls of another run name, when it takes copies of those calls."""
    if naming := [call.result for call in calls if names_contents(call.kind, call.format)]:
        values = (await reader.snapshot_values(naming)).values()
        await reader.retain_snapshots(run_id, {name for value in values for name in contents_of(read_changes(value))})


async def _first_parents(reader: Reader, name: str) -> list[Version]:
    """From the frozen source to that version."""
    line = [await read_version(reader, name)]
    while line[-1].parents:
        line.append(await read_version(reader, line[-1].parents[0]))
    return line[::-1]


async def tree_of(reader: Reader, name: str) -> Tree:
    """All files of a version."""
    return changed_tree({}, combined(version.changes for version in await _first_parents(reader, name)))


async def changes_between(reader: Reader, before: str, after: str) -> Changes:
    """For two versions of one frozen source. Its cost does not depend on the number of unchanged files."""
    back, forth = (await _first_parents(reader, before))[1:], (await _first_parents(reader, after))[1:]
    return combined([*(undone(version.changes) for version in reversed(back)), *(v.changes for v in forth)])


async def ancestors(reader: Reader, names: Iterable[str]) -> set[str]:
    """Those versions, and all that they came from."""
    found, queue = set(), list(names)
    for name in queue:
        if name not in found:
            found.add(name)
            queue += (await read_version(reader, name)).parents
    return found


async def content_batches(reader: Reader, digests: Iterable[str]) -> AsyncIterator[dict[str, bytes]]:
    """Those contents by digest, some megabytes at a time. Raises `NotFound` if one is missing."""
    wanted = set(digests)
    sizes = await queries.snapshots.sizes(reader, list(wanted)) if wanted else []
    if len(sizes) < len(wanted):
        raise NotFound("The record lacks the content of a file. `retinue verify` says what else is missing.")
    batch, total = [], 0
    for row in sizes:
        batch.append(row.digest)
        total += row.size
        if total >= _BATCH_BYTES or row is sizes[-1]:
            yield await reader.snapshot_bytes(batch)
            batch, total = [], 0

"""Writes a run to an export file."""

import asyncio
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import IO

from retinue.integrity.export_file import KEYED_VERSION, VERSION, ExportWriter, file_stem
from retinue.integrity.locations import Location
from retinue.integrity.preconditions import require_ended
from retinue.integrity.rows import ExportedEvent, ExportedRun, Row
from retinue.integrity.streaming import stream_rows
from retinue.integrity.views import RunFile
from retinue.storage import queries
from retinue.storage.store import Store
from retinue.types.errors import Conflict


@dataclass(frozen=True)
class WrittenExport:
    """The run's seal, and the checksum and the size of its file."""

    seal: str
    checksum: str
    size: int


async def write_export(store: Store, run_id: str, draft: IO[bytes], destination: Location) -> WrittenExport:
    """Writes all of a finished run to `draft`. `destination` is for messages."""
    version = KEYED_VERSION if await queries.exports.has_keyed_digests(store, run_id) else VERSION

    async def write(rows: AsyncIterator[Row]) -> WrittenExport:
        writer, seal, root_id = ExportWriter(draft, str(destination), version), None, None
        async for row in rows:
            writer.add(row)
            if isinstance(row, ExportedRun):
                root_id = row.root_id
            elif isinstance(row, ExportedEvent) and (row.task_id, row.event_type) == (root_id, "run_finished"):
                seal = row.hash
        if seal is None:
            raise Conflict(f"Run {run_id} has no seal. It is open again, or is damaged: see `retinue verify {run_id}`.")
        return WrittenExport(seal, writer.finish(), draft.tell())

    return await stream_rows(store, run_id, write)


async def export_run(store: Store, run_id: str, to: Location, *, overwrite: bool) -> RunFile:
    """Writes a finished run to that file or folder. The file appears there only once it is complete."""
    file = to.export_target(f"{file_stem(run_id)}.jsonl")
    if not overwrite and await asyncio.to_thread(file.exists):
        raise Conflict(f"{file} exists. Give another name, or overwrite it with --force.")
    await require_ended(store, run_id, "exported")
    with file.draft() as draft:
        written = await write_export(store, run_id, draft, file)
        await asyncio.to_thread(file.publish, draft)
    return RunFile(run_id=run_id, path=str(file), seal=written.seal, bytes=written.size)

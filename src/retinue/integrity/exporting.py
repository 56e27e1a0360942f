"""Writes a run to an export file. Archiving then verifies that file, and removes the run from the database."""

from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from retinue.integrity.export_file import DRAFT_SUFFIX, ExportReader, ExportWriter, file_errors, file_stem
from retinue.integrity.preconditions import require_ended, require_no_open_fork
from retinue.integrity.rows import (
    ExportedEvent,
    ExportedRun,
    Row,
)
from retinue.integrity.streaming import stream_rows
from retinue.integrity.verification import verify_export
from retinue.integrity.verifier import RunVerifier
from retinue.integrity.views import RunFile
from retinue.storage import queries
from retinue.storage.erasures import record_erasure
from retinue.storage.store import Store, Transaction
from retinue.types.errors import Conflict


async def _write(rows: AsyncIterator[Row], writer: ExportWriter) -> tuple[str, str]:
    """Writes all rows, and returns the run's seal and the file's checksum."""
    seal, root_id, run_id = None, None, None
    async for row in rows:
        writer.add(row)
        if isinstance(row, ExportedRun):
            root_id, run_id = row.root_id, row.run_id
        elif isinstance(row, ExportedEvent) and (row.task_id, row.event_type) == (root_id, "run_finished"):
            seal = row.hash
    if seal is None:
        raise Conflict(f"Run {run_id} has no seal. It is open again, or is damaged: see `retinue verify {run_id}`.")
    return seal, writer.finish()


async def export_run(store: Store, run_id: str, path: Path) -> RunFile:
    """Writes a finished run to `path`. The file appears there only once it is complete."""

    async def write(rows: AsyncIterator[Row]) -> RunFile:
        with ExportWriter(path.parent) as writer:
            seal, _ = await _write(rows, writer)
            writer.publish(path)
        return RunFile(run_id=run_id, path=str(path), seal=seal, bytes=path.stat().st_size)

    await require_ended(store, run_id, "exported")
    return await stream_rows(store, run_id, write)


@contextmanager
def lock_archive_folder(folder: Path) -> Iterator[None]:
    """Creates the folder, keeps other processes from archiving to it, and deletes drafts that a killed one left."""
    lock = FileLock(folder / ".lock", timeout=0)
    with file_errors("write to", folder):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            lock.acquire()
        except Timeout:
            raise Conflict(f"Another process is archiving to {folder}. Wait for it to end.") from None
        for draft in folder.glob(f".retinue-*{DRAFT_SUFFIX}"):
            draft.unlink()
    try:
        yield
    finally:
        lock.release()


async def archive_run(store: Store, run_id: str, folder: Path) -> RunFile:
    """Moves a finished run to a file in `folder`. Raises `Conflict` if the run must stay in the database.

    If the process is killed at any point, the run is whole in the database, in the file, or in both.
    """

    async def write(rows: AsyncIterator[Row]) -> tuple[Path, str]:
        with ExportWriter(folder) as writer:
            seal, checksum = await _write(rows, writer)
            # The checksum in the name makes a second try write the same file, and another run of this id a new one.
            writer.publish(path := folder / f"{file_stem(run_id)}.{checksum[:12]}.jsonl")
        return path, seal

    await require_ended(store, run_id, "archived")
    await require_no_open_fork(store, run_id)
    path, seal = await stream_rows(store, run_id, write)
    verification = verify_export(RunVerifier(store), ExportReader(path), seal)

    async def remove(tx: Transaction) -> None:
        if tx.is_retry and await queries.exports.trace_id(tx, run_id) is None:
            return  # the try before was committed
        run = await require_ended(tx, run_id, "archived")
        await require_no_open_fork(tx, run_id)
        if await queries.erasures.event_count(tx, run_id) != verification.events:
            raise Conflict(f"Run {run_id} changed while it was being written. Archive it again.")
        await record_erasure(tx, run_id, "archive", seal, trace_id=run.trace_id, path=str(path))
        await queries.effects.erase(tx, run_id)
        await queries.erasures.delete_run(tx, run_id)
        await queries.erasures.release_snapshots(tx, run_id, [])

    try:
        if verification.problems:
            raise Conflict(f"Run {run_id} does not verify. {verification.problems[0].message}")
        await store.transact(run_id, remove)
    except Conflict:  # after any other error, such as a lost connection, the removal may have been committed
        path.unlink()
        raise
    return RunFile(run_id=run_id, path=str(path), seal=seal, bytes=path.stat().st_size)

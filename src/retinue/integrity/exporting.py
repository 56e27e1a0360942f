"""Writes a run to a file; and for `archive`, checks that file and only then removes the run."""

from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from retinue.integrity import rows as r
from retinue.integrity.checking import Checker
from retinue.integrity.erasing import ended_run, require_no_open_fork
from retinue.integrity.files import UNFINISHED, Draft, ExportFile, file_errors, file_stem
from retinue.integrity.reading import with_rows
from retinue.integrity.verdict import check_file
from retinue.integrity.views import RunFile
from retinue.storage.erasures import record_erasure
from retinue.storage.store import Store, Transaction
from retinue.types.errors import Conflict


async def _write(rows: AsyncIterator[r.Row], draft: Draft) -> tuple[str, str]:
    """Returns the run's seal and the file's checksum."""
    seal, root_id, run_id = None, None, None
    async for row in rows:
        draft.add(row)
        if isinstance(row, r.Run):
            root_id, run_id = row.root_id, row.run_id
        elif isinstance(row, r.Event) and (row.task_id, row.event_type) == (root_id, "run_finished"):
            seal = row.hash
    if seal is None:
        raise Conflict(f"Run {run_id} has no seal. It is open again, or is damaged: see `retinue verify {run_id}`.")
    return seal, draft.finish()


async def export(store: Store, run_id: str, path: Path) -> RunFile:
    async def work(rows: AsyncIterator[r.Row]) -> RunFile:
        with Draft(path.parent) as draft:
            seal, _ = await _write(rows, draft)
            draft.publish(path)
        return RunFile(run_id=run_id, path=str(path), seal=seal, bytes=path.stat().st_size)

    await ended_run(store, run_id, "exported")
    return await with_rows(store, run_id, work)


@contextmanager
def archive_folder(folder: Path) -> Iterator[None]:
    """One process archives to a folder at a time, so any draft that is there was left by one that was killed."""
    lock = FileLock(folder / ".lock", timeout=0)
    with file_errors("write to", folder):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            lock.acquire()
        except Timeout:
            raise Conflict(f"Another process is archiving to {folder}. Wait for it to end.") from None
        for draft in folder.glob(f".retinue-*{UNFINISHED}"):
            draft.unlink()
    try:
        yield
    finally:
        lock.release()


async def archive(store: Store, run_id: str, folder: Path) -> RunFile:
    """Raises `Conflict` if the run must stay. Killed at any point, it leaves the run whole in one place or in both."""

    async def write(rows: AsyncIterator[r.Row]) -> tuple[Path, str]:
        with Draft(folder) as draft:
            seal, checksum = await _write(rows, draft)
            # Named by content: doing it again gives the same file, and another run of this id never does.
            draft.publish(path := folder / f"{file_stem(run_id)}.{checksum[:12]}.jsonl")
        return path, seal

    await ended_run(store, run_id, "archived")
    await require_no_open_fork(store, run_id)
    path, seal = await with_rows(store, run_id, write)
    found = check_file(Checker(store), ExportFile(path), seal)

    async def remove(tx: Transaction) -> None:
        if tx.is_retry and not await tx.one("keeping.run", run_id):
            return
        run = await ended_run(tx, run_id, "archived")
        await require_no_open_fork(tx, run_id)
        if (await tx.one("erasing.extent", run_id))["count"] != found.events:
            raise Conflict(f"Run {run_id} changed while it was being written. Archive it again.")
        await record_erasure(tx, run_id, "archive", seal, trace_id=run["trace_id"], path=str(path))
        await tx.fetch("erasing.remove", run_id)
        await tx.fetch("erasing.release", run_id, [])

    try:
        if found.problems:
            raise Conflict(f"Run {run_id} does not verify. {found.problems[0].message}")
        await store.transact(run_id, remove)
    except Conflict:  # after any other error, such as a lost connection, the removal may have been committed
        path.unlink()
        raise
    return RunFile(run_id=run_id, path=str(path), seal=seal, bytes=path.stat().st_size)

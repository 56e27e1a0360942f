"""Moves finished runs out of the database: each is exported, read back and verified, and only then removed."""

import asyncio
from collections.abc import Callable, Sequence

from retinue.integrity.cleanup import release_abandoned_snapshots
from retinue.integrity.export_file import file_stem
from retinue.integrity.exporting import write_export
from retinue.integrity.locations import Location
from retinue.integrity.preconditions import require_ended, require_no_open_fork
from retinue.integrity.temporal_requests import Connect
from retinue.integrity.verification import verify_location
from retinue.integrity.views import Archived, RunFile
from retinue.storage import queries
from retinue.storage.erasures import (
    delete_released_snapshots,
    erasures_of,
    privilege_errors,
    record_erasure,
)
from retinue.storage.store import Store, Transaction
from retinue.types.errors import Conflict, NotFound


async def archive_runs(
    connect: Connect,
    store: Store,
    run_ids: Sequence[str],
    folder: Location,
    progress: Callable[[RunFile], object] | None = None,
) -> Archived:
    """Archives those of the runs that can go, and deletes the snapshots that no run holds any longer."""
    result = Archived(archived=[], due=list(run_ids), left={}, snapshots_removed=0)
    with privilege_errors("archive"):
        await queries.erasures.check_rights(store)  # before a file is written that could only be left behind
        with folder.prepare_archive():
            await release_abandoned_snapshots(connect, store)
            for run_id in run_ids:
                try:
                    result.archived.append(await _archive_run(store, run_id, folder))
                except (Conflict, NotFound) as reason:
                    result.left[run_id] = str(reason)
                else:
                    if progress:
                        progress(result.archived[-1])
            result.snapshots_removed = await delete_released_snapshots(store)
    return result


async def _archive_run(store: Store, run_id: str, folder: Location) -> RunFile:
    """Raises `Conflict` if the run must stay in the database.

    If the process is killed at any point, the run is whole in the database, in the file, or in both.
    """
    await require_ended(store, run_id, "archived")
    await require_no_open_fork(store, run_id)
    with folder.child(file_stem(run_id)).draft() as draft:
        written = await write_export(store, run_id, draft, folder)
        # The checksum in the name makes a second try write the same file, and another run of this id a new one.
        file = folder.child(f"{file_stem(run_id)}.{written.checksum[:12]}.jsonl")
        await asyncio.to_thread(file.publish, draft)
    verification = await asyncio.to_thread(verify_location, store, file, written.seal)

    # Two processes may be archiving this run to the same object. So it is looked for, and deleted, only under the
    # run's lock: neither can delete what the other has come to rely on.
    async def remove(tx: Transaction) -> None:
        if tx.is_retry and await queries.exports.trace_id(tx, run_id) is None:
            return  # the try before was committed
        run = await require_ended(tx, run_id, "archived")
        await require_no_open_fork(tx, run_id)
        is_unchanged = await queries.erasures.event_count(tx, run_id) == verification.events
        if not (is_unchanged and await asyncio.to_thread(file.exists)):
            raise Conflict(f"Run {run_id} changed while it was being written. Archive it again.")
        await record_erasure(tx, run_id, "archive", written.seal, trace_id=run.trace_id, path=str(file))
        await queries.effects.erase(tx, run_id)
        await queries.erasures.delete_run(tx, run_id)
        await queries.erasures.release_snapshots(tx, run_id, [])

    async def delete_unless_on_record(tx: Transaction) -> None:
        if all(erasure.path != str(file) for erasure in await erasures_of(tx, run_id)):
            await asyncio.to_thread(file.delete)

    try:
        if verification.problems:
            raise Conflict(f"Run {run_id} does not verify. {verification.problems[0].message}")
        await store.transact(run_id, remove)
    except (Conflict, NotFound):  # after any other error, such as a lost connection, the removal may yet commit
        await store.transact(run_id, delete_unless_on_record)
        raise
    return RunFile(run_id=run_id, path=str(file), seal=written.seal, bytes=written.size)

"""The log of runs that were archived or forgotten, and the deletion of the snapshots that they leave behind."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import asyncpg

from retinue.storage import queries
from retinue.storage.queries.erasures import DeletedBatch, ErasureAction
from retinue.storage.store import Reader, Store, Transaction
from retinue.types.errors import RetinueError
from retinue.types.values import decode, encode, storable

_SNAPSHOTS_PER_BATCH = 1000


@dataclass(frozen=True)
class Erasure:
    """One `archive` or `forget` of a run."""

    action: ErasureAction
    erased_at: datetime
    seal: str
    trace_id: str
    """Tells the run apart from others that have had its id."""
    path: str | None
    """The file that it was archived to."""


async def record_erasure(
    tx: Transaction, run_id: str, action: ErasureAction, seal: str, *, trace_id: str, path: str | None = None
) -> None:
    """Logs an erasure. This must come first: until then, the database refuses to change or delete the run's events."""
    await queries.erasures.record(tx, run_id, action, seal, encode({"trace_id": trace_id, "path": path}).decode())


async def erasures_of(reader: Reader, run_id: str) -> list[Erasure]:
    """Returns the erasures of all runs that have had this id, newest first."""
    erasures = []
    for row in await queries.erasures.of_run(reader, storable(run_id)):
        detail = decode(row.detail or "{}")
        erasures.append(Erasure(row.action, row.erased_at, row.seal, detail.get("trace_id", ""), detail.get("path")))
    return erasures


async def whereabouts(reader: Reader, run_id: str) -> str | None:
    """Returns a message that says where a run was archived to, or None if no run of that id ever was."""
    for erasure in await erasures_of(reader, run_id):
        if erasure.action == "archive":
            return (
                f"Run {run_id} was archived on {erasure.erased_at:%Y-%m-%d} to {erasure.path}. "
                "`retinue import` with that file brings it back."
            )
    return None


async def delete_released_snapshots(store: Store) -> int:
    """Deletes the released snapshots that no run holds, and returns how many.

    That includes any that an earlier `archive` or `forget` released before it was killed.
    """

    async def delete_batch(connection: Any, is_retry: bool) -> DeletedBatch:
        async with connection.transaction():
            tx = Transaction(connection, is_retry, store.masker, store.keyring)
            await queries.erasures.lock_snapshots(tx)
            return await queries.erasures.delete_released(tx, _SNAPSHOTS_PER_BATCH)

    total = 0
    while True:
        try:
            batch = await store.db.use(delete_batch)
        except asyncpg.LockNotAvailableError:
            await asyncio.sleep(2)  # a long write, such as an import, has the lock: let other writers pass meanwhile
            continue
        total += batch.deleted
        if batch.examined < _SNAPSHOTS_PER_BATCH:
            return total


@contextmanager
def privilege_errors(action: str) -> Iterator[None]:
    """Turns Postgres's "permission denied" into an error that says that `action` needs the owner of the tables."""
    try:
        yield
    except asyncpg.InsufficientPrivilegeError as error:
        raise RetinueError(
            f"This database role may not {action} ({error}). Set RETINUE_DATABASE_URL to the role that owns the tables."
        ) from None

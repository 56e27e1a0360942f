"""Erases a run's content, and deletes the snapshots that nobody holds any more."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import asyncpg

from retinue.integrity.chains import KEPT_BODIES
from retinue.integrity.state import snapshot_in
from retinue.integrity.views import Forgotten
from retinue.storage.control import Actor
from retinue.storage.erasures import erasures_of, record_erasure
from retinue.storage.store import Reader, Store, Transaction
from retinue.types.errors import Conflict, NotFound, RetinueError

_COLLECTED_AT_ONCE = 1000


@contextmanager
def as_owner(doing: str) -> Iterator[None]:
    try:
        yield
    except asyncpg.InsufficientPrivilegeError as error:
        raise RetinueError(
            f"This database role may not {doing} ({error}). Set RETINUE_DATABASE_URL to the role that owns the tables."
        ) from None


async def ended_run(reader: Reader, run_id: str, done: str) -> Any:
    if (run := await reader.one("runs.get", run_id)) is None:
        raise NotFound(f"Run {run_id} has just been archived.")
    if run["ended_at"] is None:
        raise Conflict(f"Run {run_id} is still open, so it cannot be {done}. Wait for it, or cancel it.")
    return run


async def require_no_open_fork(reader: Reader, run_id: str) -> None:
    """A fork copies each task that it reuses when it comes to it. Until it has ended, it needs its source."""
    if fork := await reader.one("erasing.open_forks", run_id):
        raise Conflict(f"Run {run_id} has an open fork, {fork['run_id']}, that reuses its work. Let that end first.")


async def erase(tx: Transaction, run_id: str, actor: Actor) -> Forgotten:
    """Safe to repeat. The snapshots are only released; `collect` deletes them."""
    run = await ended_run(tx, run_id, "forgotten")
    await require_no_open_fork(tx, run_id)
    seal = (await tx.one("views.seal", run["root_id"]) or {"hash": ""})["hash"]
    heads = [
        snapshot_in(tx.event_body(event)[1], "heads")
        for event in await tx.fetch("erasing.events_of_type", run_id, "tasks_sealed")
    ]
    await record_erasure(tx, run_id, "forget", seal, trace_id=run["trace_id"])
    [(events,)] = await tx.fetch("erasing.blank", run_id, KEPT_BODIES)
    await tx.fetch("erasing.release", run_id, list(filter(None, heads)))
    if not run["forgotten_at"]:
        change = tx.change(await tx.task(run["root_id"]))
        await tx.apply(change.event("run_forgotten", reasoning=actor.reason, **actor.fields()))
    files = [one.path for one in await erasures_of(tx, run_id) if one.path and one.trace_id == run["trace_id"]]
    return Forgotten(
        run_id=run_id,
        seal=seal,
        events=events,
        snapshots_removed=0,
        histories=0,
        shared_with=[other for (other,) in await tx.fetch("erasing.relatives", run_id)],
        files=list(dict.fromkeys(files)),
    )


async def collect(store: Store) -> int:
    """Deletes the released snapshots that no run holds, and returns how many. It also finishes a killed call's work."""

    async def batch(connection: Any, again: bool) -> Any:
        async with connection.transaction():
            tx = Transaction(connection, again, store.masker, store.keyring)
            await tx.fetch("erasing.lock_snapshots")
            return await tx.one("erasing.collect", _COLLECTED_AT_ONCE)

    total = 0
    while True:
        try:
            seen, removed = await store.db.use(batch)
        except asyncpg.LockNotAvailableError:  # a long write, such as an import: let the others through meanwhile
            await asyncio.sleep(2)
            continue
        total += int(removed)
        if seen < _COLLECTED_AT_ONCE:
            return total

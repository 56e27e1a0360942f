"""Reading snapshots, and committing changes: alone in a transaction, or sharing a commit with other writers."""

import asyncio
import base64
from collections.abc import Awaitable, Callable, Collection, Iterable, Sequence
from typing import Any, Protocol, TypeVar

from asyncpg import Record

from retinue.storage import queries
from retinue.storage.batching import Batcher
from retinue.storage.change import Change
from retinue.storage.database import Database
from retinue.storage.digests import Digester, key_id_in
from retinue.storage.keyring import Keyring
from retinue.storage.masking import Masker
from retinue.storage.queries.reservations import ReservationAnswer, ReservationRequest
from retinue.storage.rows import TaskRow, TaskState
from retinue.types.errors import NotFound
from retinue.types.values import Json, decode, encode

T = TypeVar("T")


class StoredEvent(Protocol):
    """The columns of an event's row that may be encrypted."""

    @property
    def reasoning(self) -> str | None:
        """The reason that a model or person gave."""

    @property
    def payload(self) -> str | None:
        """JSON text."""


class Reader:
    """What can be done both inside a transaction and outside. It is what the functions of `queries` run on."""

    def __init__(self, execute: Callable[..., Awaitable[Sequence[Record]]], masker: Masker, keyring: Keyring) -> None:
        self._execute = execute
        self.masker = masker
        self.keyring = keyring

    async def execute(self, sql: str, *args: object) -> Sequence[Record]:
        """Runs one statement. Only `storage.query` calls this."""
        return await self._execute(sql, *args)

    def change(self, task: TaskRow, digester: Digester | None = None) -> Change:
        """An empty change to that task. Give `digester` for a new task, whose definition is yet to be stored."""
        if digester is None:  # whoever lacks the run's key can still pause it, cancel it and so on
            has_key = self.keyring.can_decrypt(key_id_in(task.definition))
            digester = self.keyring.digester_of(task.definition) if has_key else self.keyring.digester
        return Change(task, self.masker, self.keyring, digester)

    async def task(self, task_id: str) -> TaskRow:
        """The task with that id. Raises `NotFound` if there is none."""
        if found := await queries.tasks.get(self, [task_id]):
            return found[0]
        raise NotFound(f"No task has the id {task_id}. Do all workers of this task queue use the same database?")

    async def snapshot_bytes(self, digests: Iterable[str | None]) -> dict[str, bytes]:
        """The plain bytes of those snapshots that exist, by digest. A forgotten run's do not."""
        wanted = list({name for name in digests if name})
        rows = await queries.snapshots.get(self, wanted) if wanted else []
        return {row.digest: self.keyring.decrypt(row.key_id, row.body) for row in rows}

    async def snapshot_values(self, digests: Iterable[str | None]) -> dict[str | None, Json]:
        """Like `snapshot_bytes`, for snapshots that hold JSON."""
        return {name: decode(body) for name, body in (await self.snapshot_bytes(digests)).items()}

    async def snapshot_value(self, name: str | None) -> Json:
        """The value of one snapshot, or None if there is no such snapshot."""
        return (await self.snapshot_values([name])).get(name)

    async def store_bytes(self, run_id: str, body: bytes, digester: Digester | None = None) -> str:
        """Stores a snapshot for a run, outside any change, and returns its digest.

        Give the run's `digester` if that digest is ever compared with another. The default is the current key's.
        """
        await self.store_snapshots(run_id, {(name := (digester or self.keyring.digester).digest(body)): body})
        return name

    async def store_snapshots(self, run_id: str, bodies: dict[str, bytes]) -> None:
        """Like `store_bytes`, for several snapshots, by their digests."""
        if not bodies:
            return
        sizes, sealed = list(map(len, bodies.values())), list(map(self.keyring.encrypt, bodies.values()))
        await queries.snapshots.store(self, [run_id] * len(bodies), list(bodies), self.keyring.key_id, sizes, sealed)

    async def retain_snapshots(self, run_id: str, digests: Collection[str]) -> None:
        """Keeps snapshots that another run stored alive for this one too."""
        count = len(digests)
        await queries.snapshots.store(self, [run_id] * count, list(digests), None, [0] * count, [None] * count)

    def event_body(self, event: StoredEvent) -> tuple[str | None, dict[str, Json]]:
        """A stored event's reasoning and payload, decrypted."""
        payload = decode(event.payload or "{}")
        if "sealed" not in payload:
            return event.reasoning, payload
        reasoning, payload = decode(self.keyring.decrypt(payload["key_id"], base64.b64decode(payload["sealed"])))
        return reasoning, payload


class Transaction(Reader):
    """Reads and writes on one connection, which commit together."""

    def __init__(self, connection: Any, is_retry: bool, masker: Masker, keyring: Keyring) -> None:
        super().__init__(connection.fetch, masker, keyring)
        self.connection = connection
        self.is_retry = is_retry
        """Whether this follows a lost connection. The try before may have committed."""
        self.written: list[tuple[Change, TaskState]] = []

    async def apply(self, *changes: Change) -> list[TaskState]:
        """Writes the changes in order, in one statement, and gives each one's answer."""
        if not changes:
            return []
        retained = {(change.task.run_id, name): None for change in changes for name in change.snapshots}
        bodies = {name: body for change in changes for name, body in change.snapshots.items() if body is not None}
        sent = [bodies.pop(name, None) for _, name in retained]  # each body travels once
        states = await queries.tasks.apply(
            self,
            encode([change.document for change in changes]).decode(),
            self.is_retry,
            [change.task.run_id for change in changes],
            [change.task.task_id for change in changes],
            [change.task.key for change in changes],
            [run_id for run_id, _ in retained],
            [name for _, name in retained],
            self.keyring.key_id,
            [len(body or b"") for body in sent],
            [None if body is None else self.keyring.encrypt(body) for body in sent],
        )
        self.written += zip(changes, states, strict=True)
        return states


class Store(Reader):
    """A process's way to the record in Postgres."""

    def __init__(self, db: Database, masker: Masker, keyring: Keyring) -> None:
        super().__init__(db.execute, masker, keyring)
        self.db = db
        self.on_commit: Callable[[Change, TaskState], None] | None = None
        """Is called with each change once it is durable. It must be quick, and must not raise."""
        self._changes = Batcher(self._write_changes, Change.size)
        self._reservations = Batcher(self._write_reservations)

    async def transact(self, run_id: str, work: Callable[[Transaction], Awaitable[T]]) -> T:
        """Runs `work` holding the run's lock. It runs again after a lost connection, even if it had committed."""

        async def in_transaction(connection: Any, is_retry: bool) -> T:
            async with connection.transaction():
                tx = Transaction(connection, is_retry, self.masker, self.keyring)
                await queries.runs.lock(tx, run_id)
                result = await work(tx)
            self._report(tx.written)
            return result

        return await self.db.use(in_transaction)

    async def commit(self, change: Change) -> TaskState:
        """Returns once the change is durable. It is written even if the caller is cancelled meanwhile."""
        return await self.enqueue(change)

    def enqueue(self, change: Change) -> "asyncio.Future[TaskState]":
        """Like `commit`, for a caller that need not wait. Changes are written in the order they were queued."""
        return self._changes.enqueue(change)

    async def reserve(self, request: ReservationRequest) -> ReservationAnswer:
        """Asks for a reservation against budgets and model limits."""
        return await self._reservations.enqueue(request)

    async def _write_changes(self, changes: list[Change]) -> list[TaskState]:
        def apply(connection: Any, is_retry: bool) -> Awaitable[list[TaskState]]:
            # Behind a pooler, a first try that went silent cannot be ended, and may arrive after its own retry.
            return Transaction(connection, is_retry or self.db.pooled, self.masker, self.keyring).apply(*changes)

        states = await self.db.use(apply)
        self._report(zip(changes, states, strict=True))
        return states

    async def _write_reservations(self, requests: list[ReservationRequest]) -> list[ReservationAnswer]:
        return await queries.reservations.reserve(self, encode([vars(request) for request in requests]).decode())

    def _report(self, written: Iterable[tuple[Change, TaskState]]) -> None:
        if self.on_commit:
            for change, state in written:
                self.on_commit(change, state)

"""Reading snapshots, and committing changes: alone in a transaction, or sharing a commit with other writers."""

import asyncio
import base64
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import Any, TypeVar

from asyncpg import Record

from retinue.storage.change import Change
from retinue.storage.database import Database, DatabaseUnavailable, query
from retinue.storage.keyring import Keyring
from retinue.storage.masking import Masker
from retinue.storage.rows import TaskRow, TaskState
from retinue.types.errors import NotFound
from retinue.types.values import Json, decode, digest, encode

T = TypeVar("T")

_BATCH_CHANGES = 500
_BATCH_BYTES = 16 * 2**20


class Reader:
    """What can be read both inside a transaction and outside. It is what the functions of `queries` run on."""

    def __init__(self, execute: Callable[..., Awaitable[Sequence[Record]]], masker: Masker, keyring: Keyring) -> None:
        self._execute = execute
        self.masker = masker
        self.keyring = keyring

    async def execute(self, sql: str, *args: object) -> Sequence[Record]:
        """Runs one statement. Only `storage.query` calls this."""
        return await self._execute(sql, *args)

    async def fetch(self, name: str, *args: object) -> list[Any]:
        return list(await self.execute(query(name), *args))

    def change(self, task: TaskRow) -> Change:
        return Change(task, self.masker, self.keyring)

    async def one(self, name: str, *args: object) -> Any:
        """The first row, or None."""
        return next(iter(await self.fetch(name, *args)), None)

    async def tasks(self, name: str, *args: object) -> list[TaskRow]:
        return [TaskRow.of(record) for record in await self.fetch(name, *args)]

    async def task(self, task_id: str) -> TaskRow:
        if found := await self.tasks("tasks.get", [task_id]):
            return found[0]
        raise NotFound(f"No task has the id {task_id}. Do all workers of this task queue use the same database?")

    async def snapshot_bytes(self, digests: Iterable[str | None]) -> dict[str, bytes]:
        """The plain bytes of those snapshots that exist; a forgotten run's do not."""
        wanted = list({name for name in digests if name})
        rows = await self.fetch("snapshots.get", wanted) if wanted else []
        return {row["digest"]: self.keyring.decrypt(row["key_id"], row["body"]) for row in rows}

    async def snapshot_values(self, digests: Iterable[str | None]) -> dict[str | None, Json]:
        return {name: decode(body) for name, body in (await self.snapshot_bytes(digests)).items()}

    async def snapshot_value(self, name: str | None) -> Json:
        return (await self.snapshot_values([name])).get(name)

    def event_body(self, event: Any) -> tuple[str | None, dict[str, Json]]:
        """A stored event's reasoning and payload, decrypted."""
        reasoning, text = (
            (event.reasoning, event.payload) if hasattr(event, "payload") else (event["reasoning"], event["payload"])
        )
        payload = decode(text or "{}")
        if "sealed" not in payload:
            return reasoning, payload
        reasoning, payload = decode(self.keyring.decrypt(payload["key_id"], base64.b64decode(payload["sealed"])))
        return reasoning, payload


class Transaction(Reader):
    def __init__(self, connection: Any, again: bool, masker: Masker, keyring: Keyring) -> None:
        super().__init__(connection.fetch, masker, keyring)
        self.connection = connection
        self.is_retry = again
        self.written: list[tuple[Change, TaskState]] = []

    async def apply(self, *changes: Change) -> list[TaskState]:
        if not changes:
            return []
        kept = {(change.task.run_id, name): None for change in changes for name in change.snapshots}
        bodies = {name: body for change in changes for name, body in change.snapshots.items() if body is not None}
        given = [bodies.pop(name, None) for _, name in kept]  # each body travels once
        records = await self.fetch(
            "tasks.apply",
            encode([change.body for change in changes]).decode(),
            self.is_retry,
            list({change.task.run_id for change in changes}),
            [run_id for run_id, _ in kept],
            [name for _, name in kept],
            self.keyring.key_id,
            [len(body or b"") for body in given],
            [None if body is None else self.keyring.encrypt(body) for body in given],
        )
        answers = [TaskState(*record) for record in records]
        self.written += zip(changes, answers, strict=True)
        return answers


class Store(Reader):
    def __init__(self, db: Database, masker: Masker, keyring: Keyring) -> None:
        super().__init__(db.execute, masker, keyring)
        self.db = db
        self.on_commit: Callable[[Change, TaskState], None] | None = None
        """Hears of each change once it is durable. It must be quick, and must not raise."""
        self._queue: list[tuple[Change, asyncio.Future[TaskState]]] = []
        self._writer: asyncio.Task[None] | None = None

    async def transact(self, run_id: str, work: Callable[[Transaction], Awaitable[T]]) -> T:
        """Runs `work` holding the run's lock. It runs again after a lost connection, even if it had committed."""

        async def in_transaction(connection: Any, again: bool) -> T:
            async with connection.transaction():
                tx = Transaction(connection, again, self.masker, self.keyring)
                await tx.fetch("runs.lock", run_id)
                result = await work(tx)
            self._report(tx.written)
            return result

        return await self.db.use(in_transaction)

    def _report(self, written: Iterable[tuple[Change, TaskState]]) -> None:
        if self.on_commit:
            for change, answer in written:
                self.on_commit(change, answer)

    async def store_bytes(self, run_id: str, body: bytes) -> str:
        """Stores a snapshot for a run, outside any change."""
        name = digest(body)
        await self.fetch(
            "snapshots.store", [run_id], [name], self.keyring.key_id, [len(body)], [self.keyring.encrypt(body)]
        )
        return name

    async def commit(self, change: Change) -> TaskState:
        """Returns once the change is durable. It is written even if the caller is cancelled meanwhile."""
        return await self.post(change)

    def post(self, change: Change) -> "asyncio.Future[TaskState]":
        """Queues the change. Changes are written in the order they were queued."""
        done: asyncio.Future[TaskState] = asyncio.get_running_loop().create_future()
        self._queue.append((change, done))
        if self._writer is None or self._writer.done():
            self._writer = asyncio.create_task(self._write_queue())
        return done

    async def _write_queue(self) -> None:
        # Whatever arrives during one commit goes into the next, so load makes batches and no one waits for a timer.
        while self._queue:
            count = size = 0
            for change, _ in self._queue[:_BATCH_CHANGES]:
                count += 1
                size += sum(len(body or b"") for body in change.snapshots.values())
                if size > _BATCH_BYTES:
                    break
            batch, self._queue = self._queue[:count], self._queue[count:]
            await self._write(batch)

    async def _write(self, batch: Sequence[tuple[Change, "asyncio.Future[TaskState]"]]) -> None:
        def work(connection: Any, again: bool) -> Awaitable[list[TaskState]]:
            return Transaction(connection, again, self.masker, self.keyring).apply(*(change for change, _ in batch))

        try:
            answers = await self.db.use(work)
        except Exception as error:
            for entry in batch:
                if len(batch) > 1 and not isinstance(error, DatabaseUnavailable):
                    await self._write([entry])  # one bad change must not fail its neighbours
                elif not entry[1].done():
                    entry[1].set_exception(error)
        else:
            for (_, done), answer in zip(batch, answers, strict=True):
                if not done.done():
                    done.set_result(answer)
            self._report(zip((change for change, _ in batch), answers, strict=True))

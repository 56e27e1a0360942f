"""Reading snapshots, and committing changes: alone in a transaction, or sharing a commit with other writers."""

import asyncio
import base64
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import Any, Protocol, TypeVar

from retinue.audit.change import Applied, Change
from retinue.audit.database import Database, DatabaseUnavailable, query
from retinue.audit.masking import Masker
from retinue.audit.rows import TaskRow
from retinue.audit.vault import Vault
from retinue.model.errors import NotFound
from retinue.model.values import Json, decode, digest, encode

T = TypeVar("T")

_BATCH_CHANGES = 500
_BATCH_BYTES = 16 * 2**20


class _Fetch(Protocol):
    async def __call__(self, name: str, *args: object) -> list[Any]: ...


class Reader:
    """What can be read both inside a transaction and outside."""

    def __init__(self, fetch: _Fetch, masker: Masker, vault: Vault) -> None:
        self.fetch = fetch
        self.masker = masker
        self.vault = vault

    def change(self, task: TaskRow) -> Change:
        return Change(task, self.masker, self.vault)

    async def one(self, name: str, *args: object) -> Any:
        """The first row, or None."""
        return next(iter(await self.fetch(name, *args)), None)

    async def tasks(self, name: str, *args: object) -> list[TaskRow]:
        return [TaskRow.of(record) for record in await self.fetch(name, *args)]

    async def task(self, task_id: str) -> TaskRow:
        if found := await self.tasks("tasks.get", [task_id]):
            return found[0]
        raise NotFound(f"No task has the id {task_id}. Do all workers of this task queue use the same database?")

    async def bodies(self, digests: Iterable[str | None]) -> dict[str, bytes]:
        """The plain bytes of those snapshots that exist; a forgotten run's do not."""
        wanted = list({name for name in digests if name})
        rows = await self.fetch("snapshots.get", wanted) if wanted else []
        return {row["digest"]: self.vault.open(row["key_id"], row["body"]) for row in rows}

    async def values(self, digests: Iterable[str | None]) -> dict[str | None, Json]:
        return {name: decode(body) for name, body in (await self.bodies(digests)).items()}

    async def value(self, name: str | None) -> Json:
        return (await self.values([name])).get(name)

    def event_body(self, event: Any) -> tuple[str | None, dict[str, Json]]:
        """A stored event's reasoning and payload, decrypted."""
        payload = decode(event["payload"] or "{}")
        if "sealed" not in payload:
            return event["reasoning"], payload
        reasoning, payload = decode(self.vault.open(payload["key_id"], base64.b64decode(payload["sealed"])))
        return reasoning, payload


class Transaction(Reader):
    def __init__(self, connection: Any, again: bool, masker: Masker, vault: Vault) -> None:
        async def fetch(name: str, *args: object) -> list[Any]:
            records: list[Any] = await connection.fetch(query(name), *args)
            return records

        super().__init__(fetch, masker, vault)
        self.connection = connection
        self.again = again
        self.written: list[tuple[Change, Applied]] = []

    async def apply(self, *changes: Change) -> list[Applied]:
        if not changes:
            return []
        kept = {(change.task.run_id, name): None for change in changes for name in change.snapshots}
        bodies = {name: body for change in changes for name, body in change.snapshots.items() if body is not None}
        given = [bodies.pop(name, None) for _, name in kept]  # each body travels once
        records = await self.fetch(
            "tasks.apply",
            encode([change.body for change in changes]).decode(),
            self.again,
            list({change.task.run_id for change in changes}),
            [run_id for run_id, _ in kept],
            [name for _, name in kept],
            self.vault.key_id,
            [len(body or b"") for body in given],
            [None if body is None else self.vault.seal(body) for body in given],
        )
        answers = [Applied(*record) for record in records]
        self.written += zip(changes, answers, strict=True)
        return answers


class Store(Reader):
    def __init__(self, db: Database, masker: Masker, vault: Vault) -> None:
        super().__init__(db.fetch, masker, vault)
        self.db = db
        self.on_commit: Callable[[Change, Applied], None] | None = None
        """Hears of each change once it is durable. It must be quick, and must not raise."""
        self._queue: list[tuple[Change, asyncio.Future[Applied]]] = []
        self._writer: asyncio.Task[None] | None = None

    async def transact(self, run_id: str, work: Callable[[Transaction], Awaitable[T]]) -> T:
        """Runs `work` holding the run's lock. It runs again after a lost connection, even if it had committed."""

        async def in_transaction(connection: Any, again: bool) -> T:
            async with connection.transaction():
                tx = Transaction(connection, again, self.masker, self.vault)
                await tx.fetch("runs.lock", run_id)
                result = await work(tx)
            self._report(tx.written)
            return result

        return await self.db.use(in_transaction)

    def _report(self, written: Iterable[tuple[Change, Applied]]) -> None:
        if self.on_commit:
            for change, answer in written:
                self.on_commit(change, answer)

    async def keep(self, run_id: str, body: bytes) -> str:
        """Stores a snapshot for a run, outside any change."""
        name = digest(body)
        await self.fetch("snapshots.keep", [run_id], [name], self.vault.key_id, [len(body)], [self.vault.seal(body)])
        return name

    async def commit(self, change: Change) -> Applied:
        """Returns once the change is durable. It is written even if the caller is cancelled meanwhile."""
        return await self.post(change)

    def post(self, change: Change) -> "asyncio.Future[Applied]":
        """Queues the change. Changes are written in the order they were queued."""
        done: asyncio.Future[Applied] = asyncio.get_running_loop().create_future()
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

    async def _write(self, batch: Sequence[tuple[Change, "asyncio.Future[Applied]"]]) -> None:
        def work(connection: Any, again: bool) -> Awaitable[list[Applied]]:
            return Transaction(connection, again, self.masker, self.vault).apply(*(change for change, _ in batch))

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

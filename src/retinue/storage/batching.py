"""Lets concurrent writers share one round trip to Postgres, and one commit."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Generic, TypeVar

from retinue.storage.database import DatabaseUnavailable

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

_MOST_ITEMS = 500
_MOST_BYTES = 16 * 2**20


class Batcher(Generic[Item, Outcome]):
    """Writes items in the order they were queued, as many at once as have gathered."""

    def __init__(
        self,
        write: Callable[[list[Item]], Awaitable[Sequence[Outcome]]],
        size_of: Callable[[Item], int] = lambda item: 0,
    ) -> None:
        """`write` gives an outcome for each item, and writes all of them or none."""
        self._write, self._size_of = write, size_of
        self._queue: list[tuple[Item, asyncio.Future[Outcome]]] = []
        self._writer: asyncio.Task[None] | None = None

    def enqueue(self, item: Item) -> "asyncio.Future[Outcome]":
        """Queues an item. It is written even if nobody awaits its outcome."""
        outcome: asyncio.Future[Outcome] = asyncio.get_running_loop().create_future()
        self._queue.append((item, outcome))
        if self._writer is None or self._writer.done():
            self._writer = asyncio.create_task(self._write_queue())
        return outcome

    async def _write_queue(self) -> None:
        # Whatever arrives during one commit goes into the next, so load makes batches and no one waits for a timer.
        while self._queue:
            count = size = 0
            for item, _ in self._queue[:_MOST_ITEMS]:
                count, size = count + 1, size + self._size_of(item)
                if size > _MOST_BYTES:
                    break
            batch, self._queue = self._queue[:count], self._queue[count:]
            await self._write_batch(batch)

    async def _write_batch(self, batch: list[tuple[Item, "asyncio.Future[Outcome]"]]) -> None:
        try:
            outcomes = await self._write([item for item, _ in batch])
        except Exception as error:
            for item, future in batch:
                if len(batch) > 1 and not isinstance(error, DatabaseUnavailable):
                    await self._write_batch([(item, future)])  # one bad item must not fail its neighbours
                elif not future.done():
                    future.set_exception(error)
        else:
            for (_, future), outcome in zip(batch, outcomes, strict=True):
                if not future.done():
                    future.set_result(outcome)

"""A first-come semaphore that can lend several slots at once."""

import asyncio
from collections import deque


class Slots:
    def __init__(self, free: int, within: "Slots | None" = None) -> None:
        """With `within`, each slot also takes one of those."""
        self.free = free
        self._within = within
        self._queue: deque[tuple[int, asyncio.Future[int]]] = deque()

    @property
    def waiting(self) -> int:
        return len(self._queue)

    async def take(self, most: int = 1) -> int:
        """Waits for at least one slot, and returns how many it took."""
        entry: tuple[int, asyncio.Future[int]] = (most, asyncio.Future())
        self._queue.append(entry)
        self._serve()
        own = taken = 0
        try:
            own = await entry[1]
            taken = await self._within.take(own) if self._within else own
            return taken
        finally:
            if entry[1].cancelled():
                if entry in self._queue:
                    self._queue.remove(entry)
            elif entry[1].done():
                self.free += entry[1].result() - taken
                self._serve()

    def give(self, count: int = 1) -> None:
        if self._within:
            self._within.give(count)
        self.free += count
        self._serve()

    def _serve(self) -> None:
        while self._queue and self.free:
            most, turn = self._queue.popleft()
            if not turn.cancelled():
                turn.set_result(min(most, self.free))
                self.free -= turn.result()

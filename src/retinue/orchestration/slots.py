"""The limit on how many tasks run at once."""

import asyncio
from collections import deque


class Slots:
    """A first-come, first-served semaphore that can grant several slots at once.

    With a `parent`, each slot also takes one of the parent's. That keeps a fan-out's limit within its team's.
    """

    def __init__(self, free: int, parent: "Slots | None" = None) -> None:
        self.free = free
        self._parent = parent
        self._queue: deque[tuple[int, asyncio.Future[int]]] = deque()

    @property
    def waiting(self) -> int:
        """How many callers are waiting for a slot."""
        return len(self._queue)

    async def acquire(self, at_most: int = 1) -> int:
        """Waits until a slot is free, takes up to `at_most`, and returns how many it took."""
        grant: asyncio.Future[int] = asyncio.Future()
        entry = (at_most, grant)
        self._queue.append(entry)
        self._grant_waiters()
        granted = acquired = 0
        try:
            granted = await grant
            acquired = await self._parent.acquire(granted) if self._parent else granted
            return acquired
        finally:
            if grant.cancelled():
                if entry in self._queue:
                    self._queue.remove(entry)
            elif grant.done():  # give back what was granted here, but not matched by the parent
                self.free += grant.result() - acquired
                self._grant_waiters()

    def release(self, count: int = 1) -> None:
        """Frees slots, here and in the parent."""
        if self._parent:
            self._parent.release(count)
        self.free += count
        self._grant_waiters()

    def _grant_waiters(self) -> None:
        while self._queue and self.free:
            at_most, grant = self._queue.popleft()
            if not grant.cancelled():
                grant.set_result(min(at_most, self.free))
                self.free -= grant.result()

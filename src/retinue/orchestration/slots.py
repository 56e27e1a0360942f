"""The limit on how many tasks run at once."""

import asyncio
from bisect import insort
from collections import deque
from functools import partial

from retinue.orchestration.local_activity import when_idle


class Slots:
    """A first-come, first-served semaphore that can grant several slots at once.

    With a `parent`, each slot also takes one of the parent's. That keeps a fan-out's limit within its team's.
    """

    def __init__(self, free: int, parent: "Slots | None" = None) -> None:
        self.free = free
        self._parent = parent
        self._queue: deque[tuple[int, int, asyncio.Future[int]]] = deque()

    @property
    def waiting(self) -> int:
        """How many callers are waiting for a slot."""
        return len(self._queue)

    async def acquire(self, at_most: int = 1, rank: int = 0) -> int:
        """Waits until a slot is free, takes up to `at_most`, and returns how many it took. A higher rank goes first."""
        grant: asyncio.Future[int] = asyncio.Future()
        entry = (rank, at_most, grant)
        insort(self._queue, entry, key=lambda waiter: -waiter[0])
        self._grant_waiters()
        granted = acquired = 0
        try:
            granted = await grant
            acquired = await self._parent.acquire(granted, rank) if self._parent else granted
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
            _, at_most, grant = self._queue.popleft()
            if not grant.cancelled():
                grant.set_result(min(at_most, self.free))
                self.free -= grant.result()


class GroupSlots(Slots):
    """The slots of one sub-team, group or loop. It goes on with its work before another one starts.

    So the first items of a wide pipeline end early, and few are under way at once.
    """

    async def acquire(self, at_most: int = 1, rank: int = 0) -> int:
        """Goes before those who wait outside the group."""
        return await super().acquire(at_most, rank + 1)

    def release(self, count: int = 1) -> None:
        """Holds the parent's slots back until the group's next tasks have asked for them."""
        assert self._parent
        when_idle(partial(self._parent.release, count))
        self.free += count
        self._grant_waiters()

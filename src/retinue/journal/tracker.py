"""Decides when an attempt is over, and sees that calls in flight finish first.

A call that must wait, for a person or a child, *parks*: it never returns. Once nothing else moves, the attempt
suspends. No exception passes through the subagent's code, so none can be swallowed or cancel a sibling mid-effect.
"""

import asyncio
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, Literal, NoReturn, TypeVar

T = TypeVar("T")

_TOOLS_AT_ONCE = 32


class TimedOut(Exception):
    """The attempt outlasted its timeout."""


@dataclass(eq=False)
class _Flight:
    outer: "_Flight | None"
    state: Literal["working", "queued", "parked"] = "working"


_FLIGHT: ContextVar[_Flight | None] = ContextVar("retinue.flight", default=None)


def in_flight() -> bool:
    return _FLIGHT.get() is not None


class Gate:
    def __init__(self, timeout: float) -> None:
        self.loop = asyncio.get_running_loop()
        self.closed = False
        """No new call starts."""
        self.error: BaseException | None = None
        """What ends the attempt, whatever its subagent returns."""
        self.window = asyncio.Semaphore(_TOOLS_AT_ONCE)
        self.queued_for = 0.0
        """Seconds spent waiting for a model's limits, which do not count towards the timeout."""
        self._deadline = self.loop.time() + timeout
        self._queued_since = 0.0
        self._urgent = False
        self._over = False
        self._flights: dict[asyncio.Task[Any], _Flight] = {}
        self._parked: set[asyncio.Future[None]] = set()
        self._stirs = 0
        self._stirred = asyncio.Event()

    def _stir(self, *_: object) -> None:
        self._stirs += 1
        self._stirred.set()

    def _any(self, *states: str) -> bool:
        return any(flight.state in states for flight in self._flights.values())

    def abort(self, error: BaseException, *, urgent: bool = False) -> None:
        """With `urgent`, calls in flight are cancelled."""
        self.error = self.error or error
        self.closed = True
        self._urgent |= urgent
        self._stir()

    async def park(self) -> NoReturn:
        flight = _FLIGHT.get()
        while flight:
            flight.state, flight = "parked", flight.outer
        if not self._over:
            waiting: asyncio.Future[None] = self.loop.create_future()
            self._parked.add(waiting)
            self._stir()
            try:
                await waiting
            finally:
                self._parked.discard(waiting)
        raise asyncio.CancelledError

    async def fly(self, call: Coroutine[Any, Any, T]) -> T:
        """Runs a call to its end and its record, even if its caller is cancelled."""
        flight = _Flight(_FLIGHT.get())
        if self._over or (self.closed and flight.outer is None):
            call.close()
            await self.park()
        token = _FLIGHT.set(flight)
        task = asyncio.create_task(call)
        _FLIGHT.reset(token)
        self._flights[task] = flight
        task.add_done_callback(self._landed)
        self._stirs += 1
        return await asyncio.shield(task)

    def _landed(self, task: "asyncio.Task[Any]") -> None:
        del self._flights[task]
        if not task.cancelled():
            task.exception()  # its caller may be gone
        if self._parked or self.closed:
            self._stir()

    @contextmanager
    def queued(self) -> Iterator[None]:
        """Within this a flight has started nothing, and the clock stands still."""
        flight = _FLIGHT.get()
        assert flight
        if not self._any("queued"):
            self._queued_since = self.loop.time()
        flight.state = "queued"
        self._stir()
        try:
            yield
        finally:
            flight.state = "working"
            if not self._any("queued"):
                self.queued_for += self.loop.time() - self._queued_since
            self._stir()

    async def watch(self, body: "asyncio.Task[Any]") -> None:
        """Returns when the body is done, has only parked calls left, or was aborted."""
        body.add_done_callback(self._stir)
        while not (body.done() or self.error):
            if self._parked and not self._any("working", "queued"):
                if await self._stays_quiet():
                    return
            else:
                await self._next_stir()

    async def land(self, body: "asyncio.Task[Any]") -> None:
        """Lets calls in flight finish, then cancels all that is left."""
        self.closed = True
        try:
            while self._any("working") and not self._urgent:
                await self._next_stir()
        finally:
            self._over = True
            left = [task for task in (body, *self._flights) if not task.done()]
            for waiting in (*left, *self._parked):
                waiting.cancel()
        if left:
            await asyncio.wait(left, timeout=5)  # a process group or an MCP server takes a moment to end

    async def _stays_quiet(self) -> bool:
        """Siblings of a parked call may be on their way to calls of their own, which should not wait for a resume."""
        stirs = self._stirs
        await asyncio.sleep(0.02)
        for _ in range(30):
            await asyncio.sleep(0)
        return stirs == self._stirs

    async def _next_stir(self) -> None:
        self._stirred.clear()
        with suppress(TimeoutError):
            async with asyncio.timeout_at(None if self._any("queued") else self._deadline + self.queued_for):
                await self._stirred.wait()
                return
        self.abort(TimedOut(), urgent=True)

"""Counts an attempt's calls, to tell when it is over and to let those in flight finish first.

A call that must wait for a person, a child task or a budget *suspends*: it never returns. Once nothing else is
running, the attempt ends, and a later attempt gets the answer. No exception passes through the subagent's code, so
none can be swallowed there, or cancel another call in the middle of its side effect.
"""

import asyncio
from collections import Counter
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, Literal, NoReturn, TypeAlias, TypeVar

from retinue.journal.errors import TimedOut

T = TypeVar("T")

_State: TypeAlias = Literal["in_flight", "rate_limited", "between_calls", "idle"]

_HANDOVER_TURNS = 30
"""How many turns of the event loop a result is given to reach the code that awaits it.

Each `gather`, `wait_for` or task on the way takes a turn or two. Unlike a delay, this is the same on a busy worker.
"""


@dataclass(eq=False)
class _Work:
    """A call, or a stretch of code that makes one call after another."""

    outer: "_Work | None"
    inside_call: bool
    state: _State = "idle"
    suspended: int = 0
    """How many of the calls within it are suspended. While any is, this work counts as idle."""

    @property
    def counted_as(self) -> _State:
        return "idle" if self.suspended else self.state


_CURRENT_WORK: ContextVar[_Work | None] = ContextVar("retinue.current_work", default=None)


def inside_call() -> bool:
    """Whether the running code is part of a call, as the body of a tool is."""
    work = _CURRENT_WORK.get()
    return work is not None and work.inside_call


class CallTracker:
    """Knows which calls of one attempt are in flight or suspended, and enforces the attempt's timeout."""

    def __init__(self, timeout: float) -> None:
        self.loop = asyncio.get_running_loop()
        self.is_closed = False
        """Once set, no new call starts."""
        self.error: BaseException | None = None
        """What ends the attempt, whatever its subagent returns."""
        self.rate_limited_seconds = 0.0
        self._deadline = self.loop.time() + timeout
        self._rate_limited_since = 0.0
        self._cancel_calls = False
        self._is_drained = False
        self._counts: Counter[_State] = Counter()
        self._calls: dict[asyncio.Task[Any], _Work] = {}
        self._suspended: set[asyncio.Future[None]] = set()
        self._changed = asyncio.Event()

    @property
    def wants_to_end(self) -> bool:
        """Whether the attempt will end as soon as no call is in flight."""
        return self.is_closed or bool(self._suspended)

    async def run_shielded(self, call: Coroutine[Any, Any, T]) -> T:
        """Runs a call to its end and its commit, even if its caller is cancelled."""
        if self._is_drained or (self.is_closed and not inside_call()):
            call.close()
            await self.suspend()
        work = _Work(_CURRENT_WORK.get(), inside_call=True)
        token = _CURRENT_WORK.set(work)
        task = asyncio.create_task(call)
        _CURRENT_WORK.reset(token)
        self._calls[task] = work
        self._update(work, "in_flight")
        task.add_done_callback(self._call_ended)
        return await asyncio.shield(task)

    async def suspend(self) -> NoReturn:
        """Waits for the end of the attempt, which cancels the caller."""
        if not self._is_drained:
            waiting: asyncio.Future[None] = self.loop.create_future()
            self._suspended.add(waiting)
            self._count_suspended(+1)
            try:
                await waiting
            finally:
                self._suspended.discard(waiting)
                self._count_suspended(-1)
        raise asyncio.CancelledError

    def abort(self, error: BaseException, *, cancel_calls: bool = False) -> None:
        """Ends the attempt with that error. Calls in flight finish first, unless `cancel_calls` is set."""
        self.error = self.error or error
        self.is_closed = True
        self._cancel_calls |= cancel_calls
        self._changed.set()

    async def end_attempt(self, error: BaseException) -> NoReturn:
        """Ends the attempt from within a call. Raising the error would let the subagent catch it and go on."""
        self.abort(error)
        await self.suspend()

    @contextmanager
    def rate_limited(self) -> Iterator[None]:
        """Marks the call as waiting for a rate limit. That time does not count against the timeout."""
        work = _CURRENT_WORK.get()
        assert work and work.inside_call
        if not self._counts["rate_limited"]:
            self._rate_limited_since = self.loop.time()
        self._update(work, "rate_limited")
        self._changed.set()
        try:
            yield
        finally:
            self._update(work, "in_flight")
            if not self._counts["rate_limited"]:
                self.rate_limited_seconds += self.loop.time() - self._rate_limited_since
            self._changed.set()

    @contextmanager
    def call_sequence(self) -> Iterator[Callable[[], None]]:
        """For code that goes from one call to the next, such as an agent's loop. It calls the function that is yielded
        once it is under way, and from then on the attempt does not suspend while it is between two calls.
        """
        work = _Work(_CURRENT_WORK.get(), inside_call())
        token = _CURRENT_WORK.set(work)
        try:
            yield lambda: self._update(work, "between_calls")
        finally:
            _CURRENT_WORK.reset(token)
            self._update(work, "idle")

    async def wait_until_idle(self, subagent: "asyncio.Task[Any]") -> None:
        """Returns when the subagent has finished, has only suspended calls left, or was aborted."""
        subagent.add_done_callback(lambda _: self._changed.set())
        while not (subagent.done() or self.error):
            counts = self._counts
            if not self._suspended or counts["in_flight"] or counts["rate_limited"] or counts["between_calls"]:
                await self._wait_for_change()
            elif await self._no_call_follows():
                return

    async def drain(self, subagent: "asyncio.Task[Any]") -> None:
        """Lets calls in flight finish, then cancels the subagent and its suspended calls."""
        self.is_closed = True
        try:
            while self._counts["in_flight"] and not self._cancel_calls:
                await self._wait_for_change()
        finally:
            self._is_drained = True
            unfinished = [task for task in (subagent, *self._calls) if not task.done()]
            for waiting in (*unfinished, *self._suspended):
                waiting.cancel()
        if unfinished:
            await asyncio.wait(unfinished, timeout=5)  # a process group or an MCP server takes a moment to end

    def _update(self, work: _Work, state: _State, suspended: int = 0) -> None:
        self._counts[work.counted_as] -= 1
        work.state, work.suspended = state, work.suspended + suspended
        self._counts[work.counted_as] += 1
        if self._suspended or self.is_closed:  # or else nobody waits on the counts
            self._changed.set()

    def _count_suspended(self, step: int) -> None:
        work = _CURRENT_WORK.get()
        while work:
            self._update(work, work.state, step)
            work = work.outer
        self._changed.set()

    def _call_ended(self, task: "asyncio.Task[Any]") -> None:
        self._update(self._calls.pop(task), "idle")
        if not task.cancelled():
            task.exception()  # its caller may be gone, and asyncio would log the exception as never retrieved

    async def _no_call_follows(self) -> bool:
        """Yields to the event loop, so that code whose call has just ended can start its next. True if none did.

        Code that waits for anything else, such as a timer or a thread of its own, makes its next call after the resume.
        """
        self._changed.clear()
        for _ in range(_HANDOVER_TURNS):
            await asyncio.sleep(0)
            if self._changed.is_set():
                return False
        return True

    async def _wait_for_change(self) -> None:
        self._changed.clear()
        deadline = None if self._counts["rate_limited"] else self._deadline + self.rate_limited_seconds
        with suppress(TimeoutError):
            async with asyncio.timeout_at(deadline):
                await self._changed.wait()
                return
        self.abort(TimedOut(), cancel_calls=True)

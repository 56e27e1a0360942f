"""Blocking code: running it off the event loop, and letting it call back in."""

import asyncio
import contextvars
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Executor, Future
from typing import Any, TypeVar

T = TypeVar("T")


class _Threads(Executor):
    """A daemon thread for each call. One that hangs can then neither starve the others nor keep the worker up."""

    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> "Future[T]":
        future: Future[T] = Future()

        def work() -> None:
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(fn(*args, **kwargs))
                except Exception as error:
                    future.set_exception(error)
                except BaseException as error:  # `sys.exit()` in a tool must not reach the event loop
                    future.set_exception(RuntimeError(f"{type(error).__name__}: {error}"))

        threading.Thread(target=work, name="retinue-call", daemon=True).start()
        return future


THREADS = _Threads()


async def in_thread(function: Callable[[], T]) -> T:
    """Runs blocking code in a thread of its own, with the caller's context variables."""
    return await asyncio.wrap_future(THREADS.submit(contextvars.copy_context().run, function))


def running_loop() -> asyncio.AbstractEventLoop | None:
    """This thread's event loop, or None in blocking code."""
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None


def run_on_loop(loop: asyncio.AbstractEventLoop, work: Coroutine[Any, Any, Any]) -> Any:
    """Runs `work` on `loop`. Async callers get something to await; blocking ones wait here, and get the result."""
    here = running_loop()
    if here is loop:
        return work
    future = asyncio.run_coroutine_threadsafe(work, loop)
    return future.result() if here is None else asyncio.wrap_future(future)

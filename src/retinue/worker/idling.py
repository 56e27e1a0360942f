"""`retinue worker --until-idle`: serves for as long as the task queue has an open run."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

from retinue.settings import Settings
from retinue.storage import queries
from retinue.types.errors import RetinueError

log = logging.getLogger("retinue")

IDLE_SECONDS = 10


async def serve_until_idle(
    settings: Settings, stop: asyncio.Event, serve: Callable[[asyncio.Event], Awaitable[None]]
) -> None:
    """`serve` runs a worker until its event is set. Returns on `stop`, or once no run has been open for a while."""
    store = settings.new_store()

    async def has_open_runs() -> bool:
        try:
            await settings.open(store)
            return (await queries.workers.backlog(store, settings.task_queue)).runs > 0
        except RetinueError:  # Postgres is away, and may come back with work
            return True

    async def watch(done: asyncio.Event) -> None:
        busy_at = time.monotonic()
        while not stop.is_set() and time.monotonic() - busy_at < IDLE_SECONDS:
            with suppress(TimeoutError):
                await asyncio.wait_for(stop.wait(), 1)
            if not stop.is_set() and await has_open_runs():
                busy_at = time.monotonic()
        done.set()

    try:
        while True:
            watching = asyncio.create_task(watch(done := asyncio.Event()))
            try:
                await serve(done)
            finally:
                watching.cancel()
            # A run that began while this worker was stopping has seen it alive, and counts on it.
            if stop.is_set() or not await has_open_runs():
                return
            log.info("A run has begun meanwhile")
    finally:
        await store.db.close()

"""The client's method that follows a run while it works."""

import asyncio
import time
from collections.abc import AsyncGenerator

from retinue.client.reading import ReadMethods
from retinue.inspection.live import LiveReader
from retinue.inspection.views import StreamItem
from retinue.storage import queries
from retinue.types.errors import NotFound
from retinue.types.values import storable

LISTEN_SECONDS = 15
"""How long workers go on writing text for a reader who has not renewed their place among the listeners."""


class StreamMethods(ReadMethods):
    """The part of `Client` that streams."""

    async def stream(
        self, run: str, key: str | None = None, *, after: str | None = None
    ) -> AsyncGenerator[StreamItem, None]:
        """Yields a run's events, and its models' text while they write it, until the run ends. All is masked.

        With `key`, it yields only what is of that task, or of the tasks in that group, loop or sub-team, and ends with
        it. It begins at the start of the run or of its last rerun, or `after` the `id` of an item. With `after="now"`,
        it begins with the calls that are under way.
        """
        run_row, store, key = await self._find_run(run), await self._store(), storable(key) if key else None
        run_id, live = run_row.run_id, LiveReader(store, run_row.run_id, key)
        heard, has_begun, renew_at, last_news = key or "", False, 0.0, time.monotonic()
        while horizon := await queries.pieces.horizon(store, run_id, key):
            if horizon.is_group and heard:
                heard, renew_at = "", 0.0
                live.read_as_group()
            if not horizon.has_ended and time.monotonic() >= renew_at:
                renew_at = time.monotonic() + LISTEN_SECONDS / 3
                await queries.pieces.listen(store, run_id, heard, LISTEN_SECONDS)
            if not has_begun:
                has_begun = True
                for item in await live.begin(after, horizon):
                    yield item
            while live.number < horizon.n:
                for item in await live.read(horizon.n):
                    last_news = time.monotonic()
                    yield item
                if time.monotonic() >= renew_at and not horizon.has_ended:
                    break  # a slow reader must renew its place too
            else:
                if horizon.has_ended:
                    if key:
                        await self._find_task(run_id, key)  # which raises if there never was such a task
                    return
                await asyncio.sleep(0.05 if time.monotonic() - last_news < 2 else 0.25)
        raise NotFound(f"Run {run_id} has been archived.")

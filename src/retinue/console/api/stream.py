"""The route that streams a run as server-sent events."""

import asyncio
import time
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from typing import Annotated

from fastapi import APIRouter, Depends, Header, HTTPException, Query, Request
from fastapi.sse import EventSourceResponse, ServerSentEvent

from retinue.console.access import ApiClient, console_state, user_of
from retinue.console.api import RunName
from retinue.inspection.views import StreamItem
from retinue.types.errors import RetinueError
from retinue.types.values import encode, to_json

router = APIRouter(prefix="/api/runs", tags=["runs"])

_CHECK_SECONDS = 1
"""How often a stream sees whether the console is stopping, or its token has been revoked."""
_FIRST_ITEM_SECONDS = 0.5


class _Items:
    """A run's stream, which can be waited for with a time limit and then read on."""

    def __init__(self, stream: AsyncGenerator[StreamItem, None]) -> None:
        self._stream = stream
        self.next = asyncio.create_task(self._read())

    async def _read(self) -> StreamItem | None:
        return await anext(self._stream, None)

    async def is_ready(self, seconds: float) -> bool:
        return bool((await asyncio.wait([self.next], timeout=seconds))[0])

    def take(self) -> StreamItem | None:
        """The item that is ready, or None at the end."""
        if item := self.next.result():
            self.next = asyncio.create_task(self._read())
        return item

    async def aclose(self) -> None:
        self.next.cancel()


async def _items(
    run: RunName,
    client: ApiClient,
    key: Annotated[str | None, Query(description="Only this task.")] = None,
    after: Annotated[str | None, Query(description="An item's id, or `now`.")] = None,
    last_event_id: Annotated[str | None, Header(description="An item's id. It goes before `after`.")] = None,
) -> AsyncIterator[_Items]:
    """Begins to read before the response does, so that a bad request gets its status."""
    async with aclosing(_Items(client.stream(run, key, after=last_event_id or after))) as items:
        if await items.is_ready(_FIRST_ITEM_SECONDS) and items.next.result() is None and last_event_id:
            raise HTTPException(204)  # which tells a browser not to connect again
        yield items


@router.get("/{run}/stream", response_class=EventSourceResponse)
async def stream(request: Request, items: Annotated[_Items, Depends(_items)]) -> AsyncIterator[ServerSentEvent]:
    """The run's events, and its models' text as it is written. The last message is `end`, or else `failure`."""
    state, check_at = console_state(request), time.monotonic() + _CHECK_SECONDS
    try:
        while True:
            is_ready = await items.is_ready(_CHECK_SECONDS)
            if time.monotonic() >= check_at:
                check_at = time.monotonic() + _CHECK_SECONDS
                if state.is_stopping() or not await user_of(request):
                    return
            if is_ready:
                if (item := items.take()) is None:
                    break
                yield ServerSentEvent(id=item.id, event=item.type, raw_data=encode(to_json(item)).decode())
    except RetinueError as error:
        yield ServerSentEvent(event="failure", data={"detail": state.client.mask(str(error))})
    else:
        yield ServerSentEvent(event="end", data={})

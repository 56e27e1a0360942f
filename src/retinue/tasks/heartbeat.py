"""Tells Temporal that an activity lives, and notices when that may have come too late."""

import asyncio
import time
from datetime import UTC, datetime, timedelta

from temporalio import activity
from temporalio.client import AsyncActivityCancelledError
from temporalio.service import RPCError, RPCStatusCode


class Heartbeat:
    """The heartbeat of the current activity."""

    def __init__(self) -> None:
        info = activity.info()
        self._client, self._token = activity.client(), info.task_token
        self._timeout = (info.heartbeat_timeout or timedelta.max).total_seconds()
        # A frozen worker's open polls still receive tasks.
        self._last = time.monotonic() - (datetime.now(UTC) - info.started_time).total_seconds()
        self._was_late = False

    def _is_late(self) -> bool:
        return self._was_late or time.monotonic() - self._last > self._timeout / 2

    async def send_regularly(self) -> None:
        """Sends heartbeats until it is cancelled."""
        while True:
            await asyncio.sleep(min(self._timeout / 4, 5))
            self._was_late, self._last = self._is_late(), time.monotonic()
            activity.heartbeat()

    async def has_lapsed(self) -> bool:
        """Whether Temporal let the activity go while this worker stood still.

        The SDK would say so too, but only once the next call had begun, which the next attempt would make again.
        """
        if not self._is_late():
            return False
        try:
            handle = self._client.get_async_activity_handle(task_token=self._token)
            await handle.heartbeat(rpc_timeout=timedelta(seconds=2))
        except RPCError as error:
            if error.status == RPCStatusCode.NOT_FOUND:
                return True
        except AsyncActivityCancelledError:
            pass  # the SDK delivers it
        self._was_late, self._last = False, time.monotonic()
        return False

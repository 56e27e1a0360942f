"""One connection to Postgres, which notices when it has gone silent.

When a server's machine vanishes, or a proxy stops forwarding, no error ever comes. A time limit on statements would
end slow ones too. So when a statement has heard nothing for a while, `Connector` asks the server what it is doing.
"""

import asyncio
import socket
import struct
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeVar

import asyncpg

from retinue.storage.queries.sessions import SessionRow

T = TypeVar("T")

SILENCE_SECONDS = 5
"""How long a statement may hear nothing before the server is asked about it."""
_SLOWEST_BYTES_A_SECOND = 100_000
"""The server says nothing while a statement is being sent to it, so a large one gets time to travel."""

if TYPE_CHECKING:
    _Connection = asyncpg.Connection[asyncpg.Record]
else:
    _Connection = asyncpg.Connection


class SingleConnection:
    """Lets the functions of `queries` run on the connection that `Database.use` lends."""

    def __init__(self, connection: Any) -> None:
        self._connection = connection

    async def execute(self, sql: str, *args: object) -> Sequence[asyncpg.Record]:
        """Runs one statement."""
        return list(await self._connection.fetch(sql, *args))


class _TimedProtocol(asyncio.Protocol):
    """Passes everything on to asyncpg's protocol, and notes when the last bytes came."""

    def __init__(self, inner: asyncio.Protocol) -> None:
        self._inner = inner
        self.heard_at = time.monotonic()

    def data_received(self, data: bytes) -> None:
        self.heard_at = time.monotonic()
        self._inner.data_received(data)

    def connection_lost(self, exc: Exception | None) -> None:
        self._inner.connection_lost(exc)

    def pause_writing(self) -> None:
        self._inner.pause_writing()

    def resume_writing(self) -> None:
        self._inner.resume_writing()


class WatchedConnection(_Connection):
    """A connection whose statements are watched. Whoever opens it sets `session` and `on_silence`."""

    session: SessionRow
    on_silence: Callable[["WatchedConnection"], Awaitable[None]] | None = None
    """Is called, again and again, while a statement waits and nothing is heard. It may abandon the connection."""

    def __init__(self, protocol: Any, transport: asyncio.Transport, *args: Any) -> None:
        super().__init__(protocol, transport, *args)
        self.opened_at = time.monotonic()
        self._socket: socket.socket = transport.get_extra_info("socket")
        self._timed = _TimedProtocol(protocol)
        transport.set_protocol(self._timed)

    @property
    def is_pooled(self) -> bool:
        """Whether something like PgBouncer stands in between. At login it gives a process id of its own making."""
        return self.session.pid != self.get_server_pid()

    @property
    def is_read_only(self) -> bool:
        """Whether the server took no writes at login, or has reported since that it takes none."""
        return self.session.read_only or getattr(self.get_settings(), "default_transaction_read_only", "") == "on"

    @property
    def is_silent(self) -> bool:
        """Whether nothing has come from the server for a while."""
        return time.monotonic() - self._timed.heard_at >= SILENCE_SECONDS

    def abandon(self) -> None:
        """Closes at once, and discards what is unsent. A plain close would let the system deliver it later."""
        with suppress(OSError):
            self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.terminate()

    async def fetch(self, *args: Any, **options: Any) -> Any:
        """As in asyncpg, and watched."""
        return await self._watched(super().fetch(*args, **options), args)

    async def execute(self, *args: Any, **options: Any) -> Any:
        """As in asyncpg, and watched. A transaction begins and ends through this."""
        return await self._watched(super().execute(*args, **options), args)

    async def copy_records_to_table(self, *args: Any, **options: Any) -> Any:
        """As in asyncpg, and watched."""
        return await self._watched(super().copy_records_to_table(*args, **options), options["records"])

    async def _watched(self, statement: Awaitable[T], sent: object) -> T:
        # Nearly every statement ends before the timer fires, and so costs no task.
        watch: asyncio.Handle | asyncio.Task[None]

        def begin() -> None:
            nonlocal watch
            watch = asyncio.create_task(self._watch(sent))

        watch = asyncio.get_running_loop().call_later(SILENCE_SECONDS, begin)
        try:
            return await statement
        finally:
            watch.cancel()

    async def _watch(self, sent: object) -> None:
        await asyncio.sleep(_size(sent) / _SLOWEST_BYTES_A_SECOND)
        while not self.is_closed():
            if self.on_silence and self.is_silent:
                await self.on_silence(self)
            await asyncio.sleep(SILENCE_SECONDS)


def _size(value: object) -> int:
    if isinstance(value, list | tuple):
        return sum(map(_size, value))
    return len(value) if isinstance(value, str | bytes) else 8

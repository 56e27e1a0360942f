"""Connections to Postgres, and riding out a lost connection."""

import asyncio
import logging
import math
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, TypeVar

import asyncpg

from retinue.types.errors import RetinueError

T = TypeVar("T")
log = logging.getLogger("retinue")

_TRANSIENT_ERRORS = (
    OSError,
    asyncpg.InterfaceError,
    asyncpg.InternalClientError,
    asyncpg.PostgresConnectionError,
    asyncpg.AdminShutdownError,
    asyncpg.CrashShutdownError,
    asyncpg.CannotConnectNowError,
    asyncpg.TooManyConnectionsError,
    asyncpg.DeadlockDetectedError,
    asyncpg.InvalidCachedStatementError,  # after a migration
)


class DatabaseUnavailable(RetinueError):
    """Postgres stayed out of reach for longer than the caller would wait."""


async def _skip_reset(connection: object) -> None:
    """No session state is ever set, so a connection needs no reset, which would cost a round trip."""


async def _is_pooled(connection: Any, is_retry: bool) -> bool:
    """At login a pooler gives a process id of its own making."""
    return bool(await connection.fetchval("SELECT pg_backend_pid()") != connection.get_server_pid())


class SingleConnection:
    """Lets the functions of `queries` run on the connection that `Database.use` lends."""

    def __init__(self, connection: Any) -> None:
        self._connection = connection

    async def execute(self, sql: str, *args: object) -> Sequence[asyncpg.Record]:
        """Runs one statement."""
        return list(await self._connection.fetch(sql, *args))


class Database:
    """A pool of connections to Postgres."""

    def __init__(self, name: str, patience: float) -> None:
        """`patience` is how many seconds a call waits for Postgres to come back."""
        self._name = name
        self._patience = patience
        self._pool: Any = None
        self.pooled = False
        """Whether something like PgBouncer stands in between."""

    async def open(self, url: str) -> None:
        """Connects. Raises `RetinueError` if Postgres refuses."""
        options: dict[str, Any] = {"timeout": 10, "server_settings": {"application_name": self._name}}
        self._pool = await asyncpg.create_pool(
            url, min_size=0, max_size=8, reset=_skip_reset, statement_cache_size=0, **options
        )
        for_worker = self._patience == math.inf
        try:
            self.pooled = await self.use(_is_pooled, patience=30 * for_worker)
        except (asyncpg.PostgresError, ValueError) as error:
            raise RetinueError(f"Postgres refused the connection: {error}. Check RETINUE_DATABASE_URL.") from None
        # A worker repeats a few statements, so it keeps them prepared, which a pooler in transaction mode may not
        # survive. A client's filters differ from call to call, and are better planned each time.
        if for_worker and not self.pooled:
            self._pool.set_connect_args(url, statement_cache_size=200, **options)
            await self._pool.expire_connections()

    async def close(self) -> None:
        """Closes all connections."""
        if self._pool:
            try:
                await asyncio.wait_for(self._pool.close(), 2)
            except _TRANSIENT_ERRORS:
                self._pool.terminate()

    async def use(self, work: Callable[[Any, bool], Awaitable[T]], *, patience: float | None = None) -> T:
        """Calls `work(connection, is_retry)` until it gets through. On a retry, the try before may have committed."""
        limit = self._patience if patience is None else patience
        began, pause, is_retry = time.monotonic(), 0.05, False
        while True:
            try:
                async with self._pool.acquire() as connection:
                    return await work(connection, is_retry)
            except _TRANSIENT_ERRORS as error:
                if isinstance(error, ValueError) or self._pool.is_closing():  # a bad argument, not a lost connection
                    raise
                if time.monotonic() - began >= limit:
                    raise DatabaseUnavailable(
                        f"Postgres cannot be reached ({error or type(error).__name__}). "
                        "Check RETINUE_DATABASE_URL, or start the embedded one with `retinue up`."
                    ) from None
                if pause == 0.8:
                    log.warning("Postgres is out of reach (%s); waiting for it", type(error).__name__)
            await asyncio.sleep(pause)
            pause, is_retry = min(pause * 2, 1), True

    async def execute(self, sql: str, *args: object) -> Sequence[asyncpg.Record]:
        """Runs one statement, which must be safe to repeat."""
        return list(await self.use(lambda connection, _: connection.fetch(sql, *args)))

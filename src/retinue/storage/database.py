"""A pool of connections to Postgres, which rides out lost connections and failovers."""

import asyncio
import logging
import math
import ssl
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from difflib import get_close_matches
from typing import Any, TypeVar

import asyncpg

from retinue.storage.address import LIBPQ_PARAMETERS, DatabaseAddress, parse_address
from retinue.storage.connection import SILENCE_SECONDS
from retinue.storage.connector import TRANSIENT_ERRORS, Connector
from retinue.types.errors import RetinueError

T = TypeVar("T")
log = logging.getLogger("retinue")


class DatabaseUnavailable(RetinueError):
    """Postgres stayed out of reach, or read-only, for longer than the caller would wait."""


async def _skip_reset(connection: object) -> None:
    """No session state is ever set, so a connection needs no reset, which would cost a round trip."""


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
        """Connects. Raises `RetinueError` if the address is bad, or Postgres refuses."""
        address, for_worker = parse_address(url), self._patience == math.inf
        self._connector = Connector(address, self._name, for_worker=for_worker)
        self._pool = await asyncpg.create_pool(
            min_size=0, max_size=8, reset=_skip_reset, connect=self._connector.connect
        )

        async def is_pooled(connection: Any, is_retry: bool) -> bool:
            return bool(connection.is_pooled)

        try:
            self.pooled = await self.use(is_pooled, patience=30 * for_worker)
        except (asyncpg.PostgresError, ValueError) as error:
            raise RetinueError(_why_refused(error, address)) from None
        # A worker repeats a few statements, so it keeps them prepared, which a pooler in transaction mode may not
        # survive. A client's filters differ from call to call, and are better planned each time.
        if for_worker and not self.pooled:
            self._connector.statement_cache_size = 200
            await self._pool.expire_connections()

    async def close(self) -> None:
        """Closes all connections."""
        if self._pool:
            try:
                await asyncio.wait_for(self._pool.close(), 2)
            except TRANSIENT_ERRORS:
                self._pool.terminate()

    async def use(self, work: Callable[[Any, bool], Awaitable[T]], *, patience: float | None = None) -> T:
        """Calls `work(connection, is_retry)` until it gets through. On a retry, the try before may have committed."""
        limit = self._patience if patience is None else patience
        failed_at, pause = None, 0.05
        while True:
            try:
                return await self._try(work, is_retry=failed_at is not None)
            except TRANSIENT_ERRORS as error:
                if isinstance(error, ValueError) or self._pool.is_closing():  # a bad argument, not a lost connection
                    raise
                failed_at = failed_at or time.monotonic()
                if time.monotonic() - failed_at >= limit:
                    raise DatabaseUnavailable(_why_unavailable(error)) from None
                if pause == 0.8:
                    log.warning("Postgres is out of reach (%s); waiting for it", _reason(error))
            await asyncio.sleep(pause)
            pause = min(pause * 2, 1)

    async def execute(self, sql: str, *args: object) -> Sequence[asyncpg.Record]:
        """Runs one statement, which must be safe to repeat."""
        return list(await self.use(lambda connection, _: connection.fetch(sql, *args)))

    async def _try(self, work: Callable[[Any, bool], Awaitable[T]], *, is_retry: bool) -> T:
        while self._connector.is_stale(connection := await self._pool.acquire()):
            self._connector.abandon(connection)
        opened_at = connection.opened_at
        try:
            await self._connector.end_abandoned_sessions(connection)
            return await work(connection, is_retry)
        except asyncpg.ReadOnlySQLTransactionError:
            self._connector.distrust(opened_at)
            raise
        finally:
            # After a cancelled statement this waits for the server. If that fails, the pool closes the connection.
            with suppress(*TRANSIENT_ERRORS):
                await self._pool.release(connection, timeout=SILENCE_SECONDS)


def _reason(error: Exception) -> str:
    return "it does not answer" if isinstance(error, TimeoutError) else str(error) or type(error).__name__


def _why_unavailable(error: Exception) -> str:
    if isinstance(error, asyncpg.ReadOnlySQLTransactionError):
        return "Postgres is read-only. Try again after the failover, or put the primary in RETINUE_DATABASE_URL."
    return (
        f"Postgres cannot be reached ({_reason(error)}). "
        "Check RETINUE_DATABASE_URL, or start the embedded one with `retinue up`."
    )


def _why_refused(error: Exception, address: DatabaseAddress) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        return (
            f"The certificate of Postgres cannot be verified ({error.verify_message.rstrip('.')}). "
            f"Check RETINUE_DATABASE_URL. {address.certificate_hint}"
        )
    reason, hint = str(error).partition("\n")[0], ""
    if isinstance(error, asyncpg.ClientConfigurationError) and "root certificate" in reason:
        hint = " Give sslrootcert=system, or the file of the authority that your host names."
    for name in address.server_settings:
        if f'"{name}"' in reason and (close := get_close_matches(name.lower(), LIBPQ_PARAMETERS, n=1)):
            hint = f" Did you mean '{close[0]}'?"
    return f"Postgres refused the connection: {reason}. Check RETINUE_DATABASE_URL.{hint}"

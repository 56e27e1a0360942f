"""Opens connections to the right one of an address's hosts."""

import asyncio
import random
import time
from typing import Any

import asyncpg

from retinue.storage import queries
from retinue.storage.address import DatabaseAddress, DatabaseHost
from retinue.storage.address_text import BadAddress
from retinue.storage.connection import SingleConnection, WatchedConnection
from retinue.storage.queries.sessions import SessionRow

TRANSIENT_ERRORS = (
    OSError,
    asyncpg.InterfaceError,
    asyncpg.InternalClientError,
    asyncpg.PostgresConnectionError,
    asyncpg.AdminShutdownError,
    asyncpg.CrashShutdownError,
    asyncpg.CannotConnectNowError,
    asyncpg.TooManyConnectionsError,
    asyncpg.IdleSessionTimeoutError,
    asyncpg.IdleInTransactionSessionTimeoutError,
    asyncpg.DeadlockDetectedError,
    asyncpg.SerializationError,  # a standby ends a read that is in the way of replication
    asyncpg.InvalidCachedStatementError,  # after a migration
)
"""After these, another try or another host may do better."""


class Connector:
    """Makes a pool's connections."""

    def __init__(self, address: DatabaseAddress, name: str, *, for_worker: bool) -> None:
        """`name` is what `pg_stat_activity` shows. A worker takes only a server that it can write to."""
        if for_worker and address.target in ("read-only", "standby", "prefer-standby"):
            raise BadAddress(f"a worker must write, and target_session_attrs is {address.target}. Remove that.")
        self._address, self._for_worker = address, for_worker
        given = address.application_name
        # Other workers look for a worker's name at the start of this.
        self._name = f"{name} {given}" if for_worker and given else given or name
        self._failed_at: dict[DatabaseHost, float] = {}
        self.statement_cache_size = 0

    async def connect(self, *_: object, **__: object) -> WatchedConnection:
        """Connects to the first host of the right kind. Each has its own timeout, and those that failed come last."""
        hosts = self._address.hosts
        hosts = random.sample(hosts, len(hosts)) if self._address.shuffle_hosts else hosts
        failure: Exception | None = None
        chosen, opened = None, []
        try:
            for host in sorted(hosts, key=lambda host: self._failed_at.get(host, 0)):
                try:
                    opened.append(await self._open(host, self._address.connect_timeout, self.statement_cache_size))
                except TRANSIENT_ERRORS as error:
                    failure, self._failed_at[host] = error, time.monotonic()
                    continue
                if self._is_wanted(opened[-1].session):
                    chosen = opened[-1]
                    break
            else:
                chosen = opened[0] if opened and self._takes_any() else None
        finally:
            for connection in opened:
                if connection is not chosen:
                    connection.terminate()
        if chosen is None:
            raise failure if failure and not opened else ConnectionError(self._why_unwanted())
        return chosen

    def _is_wanted(self, session: SessionRow) -> bool:
        match "read-write" if self._for_worker else self._address.target:
            case "any":
                return True
            case "primary":
                return not session.standby
            case "standby" | "prefer-standby":
                return session.standby
            case "read-only":
                return session.read_only
            case _:
                return not session.read_only

    def _takes_any(self) -> bool:
        """Whether a server of another kind will do. So a client can read while no server takes writes."""
        return not self._for_worker and self._address.target in (None, "prefer-standby")

    def _why_unwanted(self) -> str:
        if self._for_worker:
            return "each server that answers is read-only"
        return f"no server that answers fits target_session_attrs={self._address.target}"

    async def _open(self, host: DatabaseHost, timeout: float | None, cache_size: int) -> WatchedConnection:
        address = self._address
        options: dict[str, Any] = {
            "host": host.name,
            "port": host.port,
            "ssl": address.tls,
            "server_settings": address.server_settings | {"application_name": self._name},
            "statement_cache_size": cache_size,
            "target_session_attrs": "any",  # `connect` chooses
            "timeout": None,
        }
        async with asyncio.timeout(timeout):
            connection = await asyncpg.connect(address.driver_url, connection_class=WatchedConnection, **options)
            try:
                connection.session = await queries.sessions.own(SingleConnection(connection))
            except BaseException:
                connection.terminate()
                raise
        return connection

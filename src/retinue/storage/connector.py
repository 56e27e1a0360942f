"""Opens connections to the right one of an address's hosts, and gives up those that a failover has left behind."""

import asyncio
import logging
import random
import time
from contextlib import suppress
from functools import partial
from typing import Any

import asyncpg

from retinue.storage import queries
from retinue.storage.address import CONNECT_SECONDS, DatabaseAddress, DatabaseHost
from retinue.storage.address_text import BadAddress
from retinue.storage.connection import SILENCE_SECONDS, SingleConnection, WatchedConnection
from retinue.storage.queries.sessions import SessionRow

log = logging.getLogger("retinue")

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
    asyncpg.ReadOnlySQLTransactionError,
    asyncpg.InvalidCachedStatementError,  # after a migration
)
"""After these, another try or another host may do better."""

READ_ONLY_SECONDS = 5
"""A connection to a read-only server is replaced this often, in case another server takes writes by now."""


class Connector:
    """Makes a pool's connections, and says which of them are no longer to be used."""

    def __init__(self, address: DatabaseAddress, name: str, *, for_worker: bool) -> None:
        """`name` is what `pg_stat_activity` shows. A worker takes only a server that it can write to."""
        if for_worker and address.target in ("read-only", "standby", "prefer-standby"):
            raise BadAddress(f"a worker must write, and target_session_attrs is {address.target}. Remove that.")
        self._address, self._for_worker = address, for_worker
        given = address.application_name
        # Other workers look for a worker's name at the start of this.
        self._name = f"{name} {given}" if for_worker and given else given or name
        self._failed_at: dict[DatabaseHost, float] = {}
        self._distrusted_at = 0.0
        self._abandoned: set[SessionRow] = set()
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
        chosen.opened_at = time.monotonic()
        return chosen

    def is_stale(self, connection: WatchedConnection) -> bool:
        """Whether a connection should be replaced before it is used again."""
        age = time.monotonic() - connection.opened_at
        return connection.opened_at < self._distrusted_at or (age > READ_ONLY_SECONDS and connection.is_read_only)

    def distrust(self, opened_at: float) -> None:
        """A connection that was opened then is silent or read-only. So, very likely, are all that are open now."""
        if opened_at >= self._distrusted_at:
            self._distrusted_at = time.monotonic()

    def abandon(self, connection: WatchedConnection) -> None:
        """Closes a connection without waiting for its server, which may never learn of it."""
        if not (connection.is_pooled or connection.is_read_only):
            self._abandoned.add(connection.session)
        connection.abandon()

    async def end_abandoned_sessions(self, connection: WatchedConnection) -> None:
        """Must come before a retry. Such a session may hold locks, or yet receive the statement that is retried."""
        if self._abandoned and not connection.is_read_only:
            sessions = list(self._abandoned)
            pids, starts = [session.pid for session in sessions], [session.started_at for session in sessions]
            with suppress(asyncpg.InsufficientPrivilegeError):  # then the server's own timeouts must end them
                await queries.sessions.end(SingleConnection(connection), pids, starts)
            self._abandoned.difference_update(sessions)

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
        connection.on_silence = partial(self._abandon_unless_working, host)
        return connection

    async def _abandon_unless_working(self, host: DatabaseHost, connection: WatchedConnection) -> None:
        if not await self._is_working(host, connection) and connection.is_silent and not connection.is_closed():
            log.warning("A connection to Postgres has gone silent; connecting anew")
            self.distrust(connection.opened_at)
            self.abandon(connection)

    async def _is_working(self, host: DatabaseHost, silent: WatchedConnection) -> bool:
        """Asks the server, on a new connection, whether it is at work for the silent one."""
        session, is_pooled = silent.session, silent.is_pooled
        try:
            async with asyncio.timeout(self._address.connect_timeout or CONNECT_SECONDS):
                probe = await self._open(host, None, 0)
                probe.on_silence = None
                try:
                    if is_pooled:  # there is no telling which session has the statement
                        return await queries.sessions.any_is_working(SingleConnection(probe), SILENCE_SECONDS / 5)
                    return await queries.sessions.is_working(SingleConnection(probe), session.pid, session.started_at)
                finally:
                    probe.terminate()
        except (asyncpg.TooManyConnectionsError, asyncpg.InvalidAuthorizationSpecificationError):
            return True  # the server is there, and would take no new connection in this one's place either
        except (*TRANSIENT_ERRORS, asyncpg.PostgresError):
            self._failed_at[host] = time.monotonic()
            return False

"""One connection to Postgres."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import asyncpg

from retinue.storage.queries.sessions import SessionRow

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


class WatchedConnection(_Connection):
    """A connection that knows its session. Whoever opens it sets that."""

    session: SessionRow

    @property
    def is_pooled(self) -> bool:
        """Whether something like PgBouncer stands in between. At login it gives a process id of its own making."""
        return self.session.pid != self.get_server_pid()

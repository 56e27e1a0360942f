"""The server's side of Retinue's own connections."""

from dataclasses import dataclass
from datetime import datetime

from retinue.storage.query import Executor, query


@dataclass(frozen=True, kw_only=True)
class SessionRow:
    """The server process behind a connection. Its id and its start together tell it from any other, on any server."""

    pid: int
    started_at: datetime | None
    read_only: bool
    standby: bool


@query
async def own(db: Executor) -> SessionRow:
    """The session that runs this statement."""

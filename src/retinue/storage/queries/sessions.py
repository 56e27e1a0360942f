"""The server's side of Retinue's own connections."""

from collections.abc import Sequence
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


@query
async def is_working(db: Executor, pid: int, started_at: datetime | None) -> bool:
    """Whether that session is at work on a statement or waits for a lock, and does not wait for its client."""


@query
async def any_is_working(db: Executor, seconds: float) -> bool:
    """Whether any other session of this role has been at work on one statement for that long."""


@query
async def end(db: Executor, pids: Sequence[int], started_ats: Sequence[datetime | None]) -> None:
    """Ends those of the sessions that this server has, which rolls their transactions back and frees their locks."""

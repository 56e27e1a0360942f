"""Text that is read while a model writes it, and those who read it. Migration 015 describes the tables."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

from retinue.storage.query import Executor, query

PieceKind: TypeAlias = Literal["text", "reasoning", "discard"]


@dataclass(kw_only=True)
class PieceRow:
    """The next masked characters of a model call, or word that those so far are void."""

    n: int
    task_id: str
    task_key: str
    attempt: int
    position: str
    kind: PieceKind
    key_id: str | None
    body: bytes


@dataclass(frozen=True, kw_only=True)
class ListenerRow:
    """Someone reads the stream of that task, or with an empty key of the whole run."""

    run_id: str
    task_key: str


@dataclass(kw_only=True)
class Horizon:
    """How far a run has got."""

    n: int
    """Of its last event or piece. All with a lower number have been committed."""
    has_ended: bool
    """Whether the run has, or the task that was asked about."""
    first_n: int
    """Of the first event of its current execution."""
    is_group: bool
    """Whether the task that was asked about is a sub-team, a group or a loop."""


@query
async def listen(db: Executor, run_id: str, task_key: str, seconds: float) -> None:
    """Says that someone reads for that long."""


@query
async def listeners(db: Executor, run_ids: Sequence[str]) -> list[ListenerRow]:
    """Those of the runs."""


@query
async def add(db: Executor, pieces: str) -> None:
    """Adds a JSON list of pieces in order, each only once."""


@query
async def horizon(db: Executor, run_id: str, key: str | None) -> Horizon | None:
    """None if the run has been archived."""


@query
async def after(db: Executor, run_id: str, after: int, limit: int, key: str | None) -> list[PieceRow]:
    """A page of a run's pieces, or of those of its task `key`."""


@query
async def of_running_attempts(db: Executor, run_id: str, until: int, key: str | None) -> list[PieceRow]:
    """The pieces up to the number `until`, of the attempts that were running at that point."""


@query
async def sweep(db: Executor) -> None:
    """Deletes listeners that have left, and pieces that are a day old."""

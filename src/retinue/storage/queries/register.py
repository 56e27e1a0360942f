"""The register of runs, which triggers fill."""

from dataclasses import dataclass
from typing import Literal

from retinue.storage.query import Executor, query


@dataclass(kw_only=True)
class RegisterEntry:
    """A row of the register."""

    n: int
    entry: Literal["added", "sealed", "archived"]
    run_id: str
    root_id: str | None
    seal: str | None
    holds: bool
    """Whether the database has what it tells of: the execution, its seal, or the erasure."""


@dataclass(kw_only=True)
class StoredExecution:
    """An execution that the database has."""

    run_id: str
    root_id: str
    has_ended: bool


@query
async def end(db: Executor) -> int:
    """The number up to which the register will never change. Call it outside a transaction, since it takes a lock."""


@query
async def entries(db: Executor, after: int, limit: int) -> list[RegisterEntry]:
    """A page of the register, in order."""


@query
async def executions(db: Executor) -> list[StoredExecution]:
    """The executions of all runs."""


@query
async def run_ids(db: Executor) -> list[str]:
    """The ids of all runs, oldest first."""


@query
async def has_no_execution(db: Executor, run_id: str) -> bool:
    """Whether the run has a row, and the execution that this names is missing. Other queries then pass it over."""

"""Runs, and the Temporal workflows that have worked for them."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from retinue.storage.query import Executor, query
from retinue.storage.rows import RunRow


@dataclass(kw_only=True)
class OpenRunRow:
    """A run that has not ended. `age` is its execution's, in seconds."""

    run_id: str
    root_id: str
    revision: int
    age: float


@dataclass(kw_only=True)
class Closing:
    """An execution's times, with the present as its end, and two digests."""

    created_at: datetime
    started_at: datetime | None
    ended_at: datetime
    timeline: str
    """Of the order of the run's events since the execution began."""
    effect_times: str
    """Of when its entries in the ledger were made."""


@query
async def lock(db: Executor, run_id: str) -> None:
    """Takes the lock that every writer to a run holds until its transaction ends."""


@query
async def lock_admission(db: Executor) -> None:
    """Takes the lock under which runs are added, so that `max_open_runs` is exact and starts of one id take turns."""


@query
async def get(db: Executor, run_id: str) -> RunRow | None:
    """The run with that id."""


@query
async def open_count(db: Executor) -> int:
    """How many runs have not ended."""


@query
async def insert(
    db: Executor,
    run_id: str,
    trace_id: str,
    lineage: str,
    team: str,
    root_id: str,
    forked_from: str | None,
    schedule: str | None,
    thread: str | None,
    task_queue: str,
) -> None:
    """Adds a run's own row."""


@query
async def set_root(db: Executor, run_id: str, root_id: str, task_queue: str, team: str) -> None:
    """Makes another execution the run's current one."""


@query
async def set_labels(db: Executor, run_id: str, entries: Sequence[str]) -> None:
    """Replaces a run's labels."""


@query
async def set_budget(db: Executor, run_id: str, tokens: int | None, usd: float | None) -> None:
    """Sets the ceilings that are given, and leaves the other."""


@query
async def add_execution(db: Executor, temporal_run_id: str, root_id: str, workflow_id: str) -> None:
    """Notes that a Temporal workflow, a team's or a shard's, works for an execution."""


@query
async def execution_of(db: Executor, root_id: str) -> str | None:
    """The Temporal run id that first took an execution up. A later one with the same workflow id is a reset of it."""


@query
async def root_of_execution(db: Executor, temporal_run_id: str) -> str | None:
    """The root of the execution that a Temporal workflow works for."""


@query
async def open(db: Executor, task_queue: str, run_ids: Sequence[str] | None) -> list[OpenRunRow]:
    """A task queue's open runs: all of them, or those among `run_ids`."""


@query
async def closing(db: Executor, root_id: str) -> Closing:
    """What an execution's seal is to cover besides its tasks."""


@query
async def set_end(db: Executor, root_id: str, ended_at: datetime) -> None:
    """Gives an execution that has just ended the time that its seal covers."""

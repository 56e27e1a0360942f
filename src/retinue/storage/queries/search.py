"""The index behind `--text`, and the backlog of executions that are yet to enter it."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from retinue.storage.query import Executor, query


@dataclass(kw_only=True)
class IndexClaim:
    """An execution that is one worker's to index until `free_at`."""

    root_id: str
    indexed_up_to: int
    free_at: datetime


@dataclass(kw_only=True)
class TaskToIndex:
    """What a search looks at in a task. A root has its run's id for a name, and its run's labels."""

    task_id: str
    n: int
    name: str
    labels: list[str]
    input: str
    output: str | None
    error: str | None


@query
async def claim(db: Executor) -> IndexClaim | None:
    """Takes the ended execution that has waited longest."""


@query
async def tasks(db: Executor, root_id: str, after: int, limit: int) -> list[TaskToIndex]:
    """A page of an execution's tasks, its root among them."""


@query
async def add(
    db: Executor,
    root_id: str,
    claimed_until: datetime,
    task_ids: Sequence[str],
    grams: Sequence[str],
    up_to: int | None,
) -> None:
    """Indexes those tasks and ends the claim, if it still holds. With no `up_to`, they were the execution's last."""


@query
async def give_up(db: Executor, root_id: str, claimed_until: datetime) -> None:
    """Leaves an execution in the backlog for good."""


@query
async def reopen(db: Executor, run_id: str) -> None:
    """Puts a run's executions into the backlog anew, and takes any claim on them away."""


@query
async def erase(db: Executor, run_id: str) -> None:
    """Takes a run's tasks out of the index."""

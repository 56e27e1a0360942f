"""Threads: runs that follow one another."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from retinue.storage.query import Executor, query
from retinue.storage.rows import RunRow


@dataclass(kw_only=True)
class ConversationRow:
    """The conversation that a task ended with, and the decision on its output. Both are snapshots."""

    run_id: str
    conversation: str
    review: str | None


@query
async def lock(db: Executor, run_id: str) -> str | None:
    """Takes the lock under which the runs of that run's thread end and take their turns. None if it is in no thread."""


@query
async def first_open(db: Executor, run_id: str) -> RunRow | None:
    """The oldest run of that run's thread that has not ended."""


@query
async def last_good(db: Executor, thread: str, created_before: datetime, ended_by: datetime | None) -> RunRow | None:
    """The thread's latest run from before that time that has succeeded, or that had by `ended_by`."""


@query
async def wake(db: Executor, run_id: str, body: str) -> None:
    """Queues a notice for a worker to send at once."""


@query
async def last_conversation(db: Executor, thread: str, until: datetime, key: str, agent: str) -> ConversationRow | None:
    """The latest conversation of the task with that key, in the thread's good runs that were created by `until`."""


@query
async def has_other_teams(db: Executor, thread: str, teams: Sequence[str]) -> bool:
    """Whether the thread has a run of a team that is not one of those."""

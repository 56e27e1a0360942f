"""The outbox of changes that a run's workflow has yet to hear of."""

from dataclasses import dataclass

from retinue.storage.query import Executor, query


@dataclass(kw_only=True)
class NoticeRow:
    """A notice in the outbox. `body` is a `Notice` as JSON."""

    number: int
    run_id: str
    body: str


@query
async def add(db: Executor, run_id: str, body: str) -> int:
    """Queues a notice, and returns its number."""


@query
async def delivered(db: Executor, number: int) -> None:
    """Removes a notice that its workflow has."""


@query
async def withdraw(db: Executor, run_id: str) -> None:
    """Removes all of a run's notices."""


@query
async def overdue(db: Executor, task_queue: str) -> list[NoticeRow]:
    """The oldest notices that their senders have failed to deliver."""

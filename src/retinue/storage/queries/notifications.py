"""The outbox of what people are to be told. Its migration says how a row passes through it."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from retinue.storage.query import Executor, query
from retinue.types.notifications import NotificationType


@dataclass(kw_only=True)
class NotificationRow:
    """A notification in the outbox. `details` is a JSON object."""

    notification_id: str
    run_id: str
    type: NotificationType
    details: str
    review_id: str | None
    tries: int
    error: str | None
    created_at: datetime


@dataclass(kw_only=True)
class WaitingRow:
    """What a receiver has yet to take."""

    receiver: str
    waiting: int
    oldest: datetime
    error: str | None


@query
async def add(db: Executor, run_id: str, task_queue: str, type: str, details: str, review_id: str | None) -> None:
    """Adds a notification that has no receiver yet."""


@query
async def unaddressed(db: Executor, task_queue: str) -> list[NotificationRow]:
    """The oldest notifications that have no receiver yet."""


@query
async def address(
    db: Executor, notification_id: str, receivers: Sequence[str], types: Sequence[str], due: Sequence[datetime]
) -> None:
    """Replaces a notification with a copy for each receiver, unless another worker has."""


@query
async def claim(db: Executor, task_queue: str, receiver: str, seconds: float) -> NotificationRow | None:
    """The receiver's notification that has been due the longest. No other worker gets it for `seconds`."""


@query
async def postpone(db: Executor, notification_id: str, error: str, seconds: float) -> None:
    """Notes why a try failed, and when the next is due."""


@query
async def remove(db: Executor, notification_id: str) -> bool | None:
    """Takes a notification out. True if it was there."""


@query
async def waiting(db: Executor, task_queue: str) -> list[WaitingRow]:
    """What waits for each receiver, apart from reminders whose time has not come."""


@query
async def drop(db: Executor, task_queue: str, receiver: str) -> int:
    """Removes what waits for a receiver, and returns how many that was."""


@query
async def sweep(db: Executor, task_queue: str) -> None:
    """Removes old notifications that no worker has wanted. Those of open reviews stay, for a receiver added later."""

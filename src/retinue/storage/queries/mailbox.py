"""A run's messages, and the calls that wait for one or for a time. A message's `name` is a digest here."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from retinue.storage.query import Executor, query
from retinue.storage.rows import EventRow


@dataclass(kw_only=True)
class MessageRow:
    """A message that was sent to a run."""

    key: str
    name: str
    body: str


@dataclass(kw_only=True)
class WaitRow:
    """A call that waits for a message, or with no `name` for its deadline alone."""

    wait_id: str
    task_id: str
    name: str | None
    subject: str
    opened_at: datetime
    deadline_at: datetime | None


@dataclass(kw_only=True)
class WaitState(WaitRow):
    """A wait with the message that is held for it, and the time to its deadline by the database's clock."""

    seconds_left: float | None
    message_key: str | None
    message_body: str | None

    @property
    def is_over(self) -> bool:
        """Whether it has a message, or has reached its deadline."""
        return self.message_key is not None or (self.seconds_left is not None and self.seconds_left <= 0)


@query
async def has_message(db: Executor, run_id: str, key: str) -> bool:
    """Whether the run has been sent the message with that key."""


@query
async def message_count(db: Executor, run_id: str) -> int:
    """How many messages the run has been sent."""


@query
async def add_message(db: Executor, run_id: str, key: str, name: str, body: str, taken: bool = False) -> None:
    """Puts a message into the run's mailbox."""


@query
async def free_messages(db: Executor, run_id: str, name: str | None, limit: int | None = None) -> list[MessageRow]:
    """The messages of that name, or of any, that are neither taken nor held for a wait. The oldest is first."""


@query
async def hold(db: Executor, run_id: str, key: str, wait_id: str) -> None:
    """Sets a message aside for a wait."""


@query
async def open_wait(
    db: Executor, wait_id: str, run_id: str, task_id: str, name: str | None, subject: str, seconds: float | None
) -> None:
    """Adds a wait whose deadline is in `seconds`, unless it exists."""


@query
async def wait(db: Executor, wait_id: str) -> WaitState:
    """The wait with that id."""


@query
async def unserved_waits(db: Executor, run_id: str, name: str) -> list[WaitRow]:
    """The waits of open tasks that still need a message of that name. The oldest is first."""


@query
async def waits_of_tasks(db: Executor, task_ids: Sequence[str]) -> list[WaitRow]:
    """What those open tasks still wait for."""


@query
async def close_wait(db: Executor, wait_id: str) -> None:
    """Ends a wait, which takes the message that is held for it."""


@query
async def release(db: Executor, run_id: str) -> list[str]:
    """Frees the messages that are held for tasks which have ended, and gives their names."""


@query
async def events(db: Executor, run_id: str) -> list[EventRow]:
    """The events that tell of the run's messages and of the calls that may have taken one, in order."""

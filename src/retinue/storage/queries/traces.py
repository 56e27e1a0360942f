"""Which events have been sent to an OpenTelemetry collector as spans, and reading those that are due."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from retinue.storage.query import Executor, query
from retinue.storage.rows import EventRow


@dataclass(frozen=True, kw_only=True)
class EventRange:
    """The events of an execution's run whose `n` is above `taken`, up to and with `through`."""

    root_id: str
    taken: int
    through: int


@dataclass(kw_only=True)
class TracedEvent(EventRow):
    """An event with what a span needs of its task."""

    root_id: str
    model: str
    revision: int
    started_at: datetime
    ends: bool | None
    """Whether this is the event that ended its task. One that follows, such as a person's `fail`, is not."""


@dataclass(kw_only=True)
class CallTimes:
    """When a call began and ended."""

    task_id: str
    attempt: int
    position: str
    started_at: datetime
    ended_at: datetime


@query
async def follow(db: Executor, root_id: str, task_queue: str) -> None:
    """Has an execution's events sent from now on."""


@query
async def take(db: Executor, task_queue: str, executions: int, events_of_each: int) -> list[EventRange]:
    """Claims the next events of some executions, which no other worker then gets."""


@query
async def events(
    db: Executor, root_ids: Sequence[str], taken: Sequence[int], through: Sequence[int], open_statuses: Sequence[str]
) -> list[TracedEvent]:
    """The events in those ranges, in order."""


@query
async def give_back(db: Executor, root_ids: Sequence[str], taken: Sequence[int], through: Sequence[int]) -> None:
    """Makes ranges that could not be sent due again, unless another worker has gone on from there."""


@query
async def drop_finished(db: Executor, root_ids: Sequence[str]) -> None:
    """Stops following those executions, and any whose last events were taken by a worker that then died."""


@query
async def calls(db: Executor, task_ids: Sequence[str], ended_by: datetime) -> list[CallTimes]:
    """The times of the calls that those tasks made themselves."""

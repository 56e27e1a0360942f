"""What the client shows of runs, tasks, events and reviews. A filter that is None lets everything through."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from retinue.storage.query import Executor, query
from retinue.storage.rows import CallRow, EventRow, ReviewRow, RunRow
from retinue.types.status import AttemptStatus, Status


@dataclass(kw_only=True)
class TaskOutline:
    """What a task was given and how it went. It has few enough columns to be read for all of a wide run's tasks."""

    task_id: str
    parent_id: str | None
    depth: int
    key: str
    agent: str
    kind: str
    step: str | None
    identity: str
    definition: str
    version: str
    model: str
    status: Status
    input: str
    output: str | None
    error: str | None
    error_type: str | None
    reasoning: str | None
    confidence: float | None
    review: str | None
    attempt: int
    retry_count: int
    max_retries: int
    pause_requested: bool
    reused_from: str | None
    input_tokens: int
    cached_tokens: int
    output_tokens: int
    usd: float
    created_at: datetime
    started_at: datetime | None
    ended_at: datetime | None


@dataclass(kw_only=True)
class ShownTask(TaskOutline):
    """A task with the run and the execution that it belongs to. `n` rises in the order of creation."""

    n: int
    run_id: str
    root_id: str
    revision: int
    updated_at: datetime


@dataclass(kw_only=True)
class ListedTask(ShownTask):
    """A task in a list, with what the list needs to know of its run."""

    team: str
    forgotten_at: datetime | None


@dataclass(kw_only=True)
class ShownAttempt:
    """One attempt at a task. `error` is a snapshot."""

    task_id: str
    number: int
    status: AttemptStatus
    error: str | None
    started_at: datetime
    ended_at: datetime | None


@dataclass(kw_only=True)
class NumberedCall(CallRow):
    """A stored call. `n` rises in the order in which calls were committed."""

    n: int


@dataclass(kw_only=True)
class ShownEvent(EventRow):
    """An event with the version of its format."""

    version: int


@dataclass(kw_only=True)
class ShownReview(ReviewRow):
    """A review with what a reviewer needs to know of its task and run."""

    task_key: str
    task_kind: str
    agent: str
    input: str
    team: str


@dataclass(kw_only=True)
class ChildCount:
    """How many tasks are directly below one."""

    parent_id: str
    count: int


@dataclass(kw_only=True)
class StatusCount:
    """How many of an execution's tasks have one status."""

    status: Status
    count: int


@query
async def ping(db: Executor) -> None:
    """Reads nothing, to see whether the database answers."""


@query
async def find_run(db: Executor, name: str) -> RunRow | None:
    """The run that has `name` as its id, its trace id, or the id of one of its tasks."""


@query
async def last_run(db: Executor, teams: Sequence[str] | None) -> RunRow | None:
    """The run that was started or rerun last, of those teams or of any."""


@query
async def runs(
    db: Executor,
    teams: Sequence[str] | None,
    agent: str | None,
    statuses: Sequence[str] | None,
    since: datetime | None,
    until: datetime | None,
    after: str | None,
    limit: int,
    offset: int,
    thread: str | None,
    forked_from: str | None,
    version: str | None,
    labels: Sequence[str] | None,
    search: str | None,
) -> list[RunRow]:
    """A page of the matching runs, the newest first. It starts behind the run whose id is `after`."""


@query
async def forks(db: Executor, run_id: str) -> list[str]:
    """The ids of the latest 20 forks of a run, the newest first."""


@query
async def team_names(db: Executor) -> list[str]:
    """The teams that have a run on record, in order."""


@query
async def last_runs(db: Executor, schedules: Sequence[str]) -> list[RunRow]:
    """The newest run of each of those schedules that has one."""


@query
async def listed_tasks(
    db: Executor,
    teams: Sequence[str] | None,
    agent: str | None,
    statuses: Sequence[str] | None,
    since: datetime | None,
    until: datetime | None,
    after: int | None,
    limit: int,
    offset: int,
    root_id: str | None,
    step: str | None,
    version: str | None,
    labels: Sequence[str] | None,
    search: str | None,
) -> list[ListedTask]:
    """A page of the matching tasks: one execution's in order, or those of all current executions, the newest first.

    It starts behind the task whose `n` is `after`.
    """


@query
async def children(
    db: Executor, parent_id: str, statuses: Sequence[str] | None = None, limit: int | None = None, offset: int = 0
) -> list[ListedTask]:
    """A page of the tasks directly below one, in order."""


@query
async def child_counts(
    db: Executor, parent_ids: Sequence[str], statuses: Sequence[str] | None = None
) -> list[ChildCount]:
    """How many children each of those tasks has. A task with none has no row."""


@query
async def task(db: Executor, task_id: str) -> ShownTask | None:
    """The task with that id."""


@query
async def ancestors(db: Executor, task_id: str) -> list[str]:
    """The keys of a task and of the tasks above it, from the top and without the root."""


@query
async def calls(db: Executor, task_id: str) -> list[NumberedCall]:
    """The finished calls of all of a task's attempts, in order."""


@query
async def task_reviews(db: Executor, task_id: str) -> list[ShownReview]:
    """A task's reviews, oldest first. A forgotten run has none."""


@query
async def tasks(db: Executor, root_id: str, limit: int | None = None, offset: int = 0) -> list[ShownTask]:
    """A page of an execution's tasks, in the order in which they were created."""


@query
async def notable_tasks(db: Executor, root_id: str, limit: int) -> list[ShownTask]:
    """Up to `limit` of an execution's tasks, in order.

    Those that need attention or are at work are chosen first, then those that ended last, then the pending ones.
    """


@query
async def status_counts(db: Executor, root_id: str) -> list[StatusCount]:
    """How many of an execution's tasks have each status."""


@query
async def attempts(db: Executor, task_ids: Sequence[str]) -> list[ShownAttempt]:
    """The attempts at those tasks, by number."""


@query
async def seal(db: Executor, root_id: str) -> str | None:
    """The hash of the event that ended an execution."""


@query
async def events(db: Executor, run_id: str, after: int, limit: int, key: str | None) -> list[ShownEvent]:
    """A page of a run's events, or of those of its task `key`. It starts behind the event whose `n` is `after`."""


@query
async def start_event(db: Executor, root_id: str) -> EventRow | None:
    """The event in which a worker took an execution up."""


@query
async def last_pause_event(db: Executor, task_id: str) -> EventRow | None:
    """The event in which a task, or an execution by its root, was last paused."""


@query
async def reviews(
    db: Executor,
    run_id: str | None = None,
    decided: bool = False,
    review_id: str | None = None,
    teams: Sequence[str] | None = None,
    limit: int | None = None,
    offset: int = 0,
    labels: Sequence[str] | None = None,
    past: bool = False,
) -> list[ShownReview]:
    """A page of the open reviews that match, oldest first. With `decided`, the closed ones too.

    With `past`, only those that were decided, the latest decision first.
    """

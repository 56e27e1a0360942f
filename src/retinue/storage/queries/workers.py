"""Which workers are alive, so that a dead one's attempts can go on elsewhere at once."""

from collections.abc import Sequence
from dataclasses import dataclass

from retinue.storage.query import Executor, query
from retinue.types.status import AttemptStatus


@dataclass(kw_only=True)
class EndedAttempt:
    """An attempt that someone other than its worker has ended."""

    task_id: str
    number: int
    status: AttemptStatus


@dataclass(kw_only=True)
class Backlog:
    """How many runs and reviews of a task queue are open."""

    runs: int
    reviews: int
    notifications: int


@dataclass(kw_only=True)
class RunningTask:
    """What a task runs with. `definition` is a snapshot's digest."""

    definition: str
    model: str


@query
async def heartbeat(
    db: Executor, worker_id: str, task_queue: str, task_ids: Sequence[str], numbers: Sequence[int], pooled: bool
) -> list[EndedAttempt]:
    """Says that a worker lives, and returns those of its attempts, given by task and number, that have been ended."""


@query
async def leave(db: Executor, worker_id: str) -> None:
    """Takes a worker off the list."""


@query
async def alive(db: Executor, task_queue: str) -> int:
    """How many workers serve a task queue."""


@query
async def dead(
    db: Executor, task_queue: str, worker_id: str, connected_seconds: float, heartbeat_timeout: float
) -> list[str]:
    """The workers that have died, as the worker `worker_id` sees it."""


@query
async def orphans(db: Executor, worker_id: str) -> list[bytes]:
    """The task tokens of a dead worker's attempts that Temporal may still take to be running."""


@query
async def running_elsewhere(db: Executor, task_queue: str, worker_id: str) -> list[RunningTask]:
    """A sample of the tasks that the task queue's other workers are running."""


@query
async def backlog(db: Executor, task_queue: str) -> Backlog:
    """What is open in a task queue."""

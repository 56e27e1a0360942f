"""What `archive` and `forget` read, erase and delete."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, TypeAlias

from retinue.storage.query import Executor, query
from retinue.storage.rows import EventRow

ErasureAction: TypeAlias = Literal["archive", "forget"]


@dataclass(kw_only=True)
class ErasureRow:
    """An `archive` or a `forget` as it is stored. `detail` is JSON text, or empty."""

    action: ErasureAction
    erased_at: datetime
    seal: str
    detail: str


@dataclass(kw_only=True)
class DeletedBatch:
    """How many released snapshots were examined, and how many of them were deleted because no run holds them."""

    examined: int
    deleted: int


@query
async def record(db: Executor, run_id: str, action: ErasureAction, seal: str, detail: str) -> None:
    """Records an erasure. Until this transaction ends, the database then lets it change or delete the run's events."""


@query
async def check_rights(db: Executor) -> None:
    """Changes nothing, and fails unless this role may log an erasure."""


@query
async def of_run(db: Executor, run_id: str) -> list[ErasureRow]:
    """The erasures of all runs that have had this id, newest first."""


@query
async def due_for_archive(db: Executor, older_than: float, keep: int) -> list[str]:
    """The ids of the runs that ended over `older_than` seconds ago, oldest first.

    It leaves out the newest `keep` finished runs, and each schedule's last success, which that schedule's next run
    reads as `run.previous`.
    """


@query
async def open_fork(db: Executor, run_id: str) -> str | None:
    """The id of a run's oldest fork that has not ended."""


@query
async def event_count(db: Executor, run_id: str) -> int:
    """How many events a run has. Once it has ended, every change to it adds one."""


@query
async def related_runs(db: Executor, run_id: str) -> list[str]:
    """The ids of the runs, not forgotten, that a chain of forks joins to this one, or that follow it in its thread."""


@query
async def seal_events(db: Executor, run_id: str) -> list[EventRow]:
    """The `tasks_sealed` and `run_finished` events of all of a run's executions."""


@query
async def delete_run(db: Executor, run_id: str) -> None:
    """Deletes a run's rows, but for its effects. Its holds on snapshots stay until `release_snapshots`."""


@query
async def erase_content(db: Executor, run_id: str, kept_event_types: Sequence[str]) -> int:
    """Erases a run's content, except the bodies of events of those types. Returns how many bodies it erased."""


@query
async def release_snapshots(db: Executor, holder: str, kept_digests: Sequence[str]) -> None:
    """Ends a run's or a schedule's holds on snapshots, except those listed, and queues them for `delete_released`.

    It does nothing for a run that is still in the database and has not been forgotten.
    """


@query
async def lock_snapshots(db: Executor) -> None:
    """Waits for all writers of snapshots, and keeps new ones out until this transaction ends. Gives up after 1 s."""


@query
async def delete_released(db: Executor, limit: int) -> DeletedBatch:
    """Takes up to `limit` released snapshots off the queue, and deletes those that no run holds."""


@query
async def holders_without_run(db: Executor) -> list[str]:
    """Those that have held snapshots for over an hour and are not runs: schedules, and workflows that never opened."""

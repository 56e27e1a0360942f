"""A run's rows with all of their columns, for `verify` and `export`; and what `import` asks before it adds them.

The rows are dicts because `integrity/rows.py`, which defines the export format, gives them their types.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from retinue.storage.query import Executor, query


@dataclass(kw_only=True, slots=True)
class SnapshotSize:
    """How many bytes a snapshot's body takes as it is stored."""

    digest: str
    size: int


@query
async def run(db: Executor, run_id: str) -> dict[str, Any] | None:
    """The run's own row."""


@query
async def executions(db: Executor, run_id: str) -> list[dict[str, Any]]:
    """The Temporal executions that have worked for a run, oldest first."""


@query
async def task_ids(db: Executor, run_id: str) -> list[str]:
    """The ids of a run's tasks in the order of their creation, which puts parents first."""


@query
async def tasks(db: Executor, task_ids: Sequence[str]) -> list[dict[str, Any]]:
    """Those tasks, in the order of their creation."""


@query
async def attempts(db: Executor, task_ids: Sequence[str]) -> list[dict[str, Any]]:
    """Those tasks' attempts, by number."""


@query
async def calls(db: Executor, task_ids: Sequence[str]) -> list[dict[str, Any]]:
    """Those tasks' calls, in the order they were recorded."""


@query
async def reviews(db: Executor, task_ids: Sequence[str]) -> list[dict[str, Any]]:
    """Those tasks' reviews, oldest first."""


@query
async def artifacts(db: Executor, task_ids: Sequence[str]) -> list[dict[str, Any]]:
    """The artifacts that those tasks wrote, by name and version."""


@query
async def events(db: Executor, task_ids: Sequence[str]) -> list[dict[str, Any]]:
    """Those tasks' events, each task's in the order of its chain."""


@query
async def orphaned_events(db: Executor, run_id: str) -> list[dict[str, Any]]:
    """The first event of each task whose own row is missing. An undamaged run has none."""


@query
async def effects(db: Executor, run_id: str) -> list[dict[str, Any]]:
    """The ledger that a run shares with the runs of its lineage, by idempotency key."""


@query
async def snapshot_sizes(db: Executor, run_id: str) -> list[SnapshotSize]:
    """The size of each snapshot that a run holds, by digest."""


@query
async def snapshots(db: Executor, digests: Sequence[str]) -> list[dict[str, Any]]:
    """Those snapshots, by digest. Encrypted bodies stay encrypted."""


@query
async def has_keyed_digests(db: Executor, run_id: str) -> bool:
    """Whether any snapshot that the run holds has a keyed digest."""


@query
async def trace_id(db: Executor, run_id: str) -> str | None:
    """The trace id of the run that has this id now. None if there is no such run."""


@query
async def has_event(db: Executor, run_id: str, event_hash: str) -> bool:
    """Whether one of a run's events has that hash."""


@query
async def next_numbers(db: Executor, table: str, count: int) -> list[int]:
    """Draws `count` new values for a table's column `n`, which orders its rows."""


@query
async def lock_import(db: Executor, run_id: str) -> None:
    """Makes imports of one run id take turns. The run's own lock cannot do that, since it has no row yet."""


@query
async def is_untrusted(db: Executor, root_id: str) -> bool:
    """Whether the execution came from an export, and nobody has said to trust its team."""


@query
async def distrust(db: Executor, root_id: str) -> None:
    """Notes that the execution came from an export."""


@query
async def trust(db: Executor, root_id: str) -> None:
    """Has the execution count as one that was made here."""

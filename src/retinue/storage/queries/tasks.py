"""Tasks and their journals."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from retinue.storage.query import Executor, query
from retinue.storage.rows import CallRow, EventRow, TaskRow, TaskState
from retinue.types.status import AttemptStatus


@dataclass(kw_only=True)
class TaskToStart(TaskRow):
    """A task with all that the next attempt at it needs to know."""

    input_key_id: str | None
    input_body: bytes
    last_status: AttemptStatus | None
    """This and the next three are of the last attempt, if there was one."""
    last_dispatched_at: datetime | None
    progressed: bool
    """Whether it finished a call."""
    worker_lives: bool | None
    run_budget_tokens: int | None
    run_budget_usd: float | None
    has_calls: bool


@dataclass(kw_only=True)
class SealedTask:
    """What the seal of an execution says of one task: the end of its hash chain, and a digest of its other state."""

    task_id: str
    seq: int
    head: str
    state: str


@query
async def apply(
    db: Executor,
    changes: str,
    is_retry: bool,
    changed_runs: Sequence[str],
    task_ids: Sequence[str],
    task_keys: Sequence[str],
    run_ids: Sequence[str],
    digests: Sequence[str],
    key_id: str | None,
    sizes: Sequence[int],
    bodies: Sequence[bytes | None],
) -> list[TaskState]:
    """Applies a JSON list of changes, and stores their snapshots as `snapshots.store` does.

    `changed_runs`, `task_ids` and `task_keys` have one entry for each change.
    """


@query
async def get(db: Executor, task_ids: Sequence[str]) -> list[TaskRow]:
    """Those of the tasks that exist, in no order."""


@query
async def for_attempt(db: Executor, task_id: str) -> TaskToStart | None:
    """All that an attempt needs to begin, in one round trip."""


@query
async def last_retry(db: Executor, task_id: str) -> EventRow | None:
    """The task's latest `task_retrying` event."""


@query
async def state(db: Executor, task_id: str) -> TaskState | None:
    """What `apply` would answer, without a change. None if the task's run has been archived."""


@query
async def by_key(db: Executor, root_id: str, key: str) -> TaskRow | None:
    """An execution's task with that key."""


@query
async def keys(db: Executor, root_id: str) -> list[str]:
    """The keys of an execution's first 2,000 tasks."""


@query
async def children(db: Executor, parent_id: str, known: Sequence[str] = ()) -> list[TaskRow]:
    """The tasks directly below one, in order. Of those whose ids are `known`, only the ones marked as wrong."""


@query
async def subtrees(db: Executor, task_ids: Sequence[str]) -> list[TaskRow]:
    """Those tasks and all below them, parents first."""


@query
async def still_open(db: Executor, root_id: str) -> list[TaskRow]:
    """An execution's tasks that have not ended, in order."""


@query
async def delegated_count(db: Executor, root_id: str) -> int:
    """How many of an execution's tasks were created by delegation."""


@query
async def groups_above(db: Executor, task_id: str) -> list[TaskRow]:
    """The sub-teams, groups and loops among a task and those above it, in no order."""


@query
async def predecessors(
    db: Executor, run_id: str, forked_from: str | None, root_id: str, identities: Sequence[str]
) -> list[TaskRow]:
    """For each identity, its latest task in an execution of the run before `root_id`, or else in the forked run."""


@query
async def not_forgotten(db: Executor, task_ids: Sequence[str]) -> list[TaskRow]:
    """Those of the tasks that exist and still have their content, in no order."""


@query
async def events(db: Executor, task_ids: Sequence[str], event_types: Sequence[str]) -> list[EventRow]:
    """Those tasks' events of those types, in order."""


@query
async def failed_tool_calls(db: Executor, task_ids: Sequence[str]) -> list[CallRow]:
    """For each of those tasks, one call of each tool that gave no result to replay."""


@query
async def journals(db: Executor, task_ids: Sequence[str]) -> list[CallRow]:
    """Those tasks' calls that can be replayed, in order."""


@query
async def journal_since(db: Executor, task_id: str, attempt: int) -> list[CallRow]:
    """A task's calls that can be replayed, from that attempt on, in order."""


@query
async def file_versions(db: Executor, task_ids: Sequence[str], key: str) -> list[CallRow]:
    """For those of the tasks that have one, the entry that names the version of their files at the start or the end."""


@query
async def files_left(db: Executor, parent_id: str) -> list[str]:
    """The versions of the files that the children of a root or a group have succeeded with."""


@query
async def sealed(db: Executor, root_id: str, after: str | None, limit: int) -> list[SealedTask]:
    """A page of what the seal of an execution covers, in order. It starts after the task with the id `after`."""

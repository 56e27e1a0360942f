"""What an eval reads: the recorded tasks that become its cases, and its own trials."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from retinue.storage.query import Executor, query
from retinue.storage.rows import ArtifactRow, RunRow, TaskRow


@dataclass(kw_only=True)
class NumberedTask(TaskRow):
    """A task with its place in the order of creation."""

    n: int


@dataclass(kw_only=True)
class TreeTask(TaskRow):
    """A task at or below the task `top_id`."""

    top_id: str
    run_created_at: datetime
    run_labels: list[str]
    may_follow: bool
    """Whether its run may have had a `run.previous`."""


@dataclass(kw_only=True)
class ModelSpend:
    """The sums over the model calls of a task and of all below it. A reused task has those of its origin."""

    task_id: str
    input_tokens: int
    tokens: int
    usd: float | None
    """None if a price is not known."""
    seconds: float


@dataclass(kw_only=True)
class Divergence:
    """The first task at or below `top_id` that left the record, with the tool call by which it did."""

    top_id: str
    key: str
    error: str
    tool: str | None
    arguments: str | None


@dataclass(kw_only=True)
class VisibleArtifact(ArtifactRow):
    """An artifact that was there when the task `reader_id` was created."""

    reader_id: str


@query
async def recorded_tasks(
    db: Executor,
    team: str,
    agent: str | None,
    statuses: Sequence[str],
    since: datetime | None,
    until: datetime | None,
    run_id: str | None,
    seed: str | None,
) -> list[str]:
    """The ids of an agent's tasks, or with no agent of the team's roots. Oldest first, unless `seed` shuffles."""


@query
async def newest_run(db: Executor, team: str) -> RunRow | None:
    """The team's run that was created last. A fork is an experiment, so it counts only if there is no other run."""


@query
async def trees(db: Executor, task_ids: Sequence[str]) -> list[TreeTask]:
    """Those tasks and all below them, in the order of their creation."""


@query
async def model_spend(db: Executor, task_ids: Sequence[str]) -> list[ModelSpend]:
    """One row for each of the tasks that has called a model."""


@query
async def divergences(db: Executor, task_ids: Sequence[str]) -> list[Divergence]:
    """One row for each of the trials that has left the record."""


@query
async def own_tasks(db: Executor, root_id: str, after: int, limit: int) -> list[NumberedTask]:
    """A page of the tasks directly below a root, from behind the one whose `n` is `after`."""


@query
async def workspaces(db: Executor, task_ids: Sequence[str], limit: int) -> list[VisibleArtifact]:
    """For each task, the latest version of up to `limit` artifacts. For a root, all files that its run was given."""


@query
async def artifacts_of_trial(db: Executor, root_id: str, trial_key: str) -> list[ArtifactRow]:
    """The latest version of each artifact that a trial, or a task below it, has written."""


@query
async def delegated_count(db: Executor, task_id: str) -> int:
    """How many tasks have been delegated within the trial that this task belongs to."""


@query
async def runs(db: Executor, limit: int, offset: int, teams: Sequence[str] | None) -> list[RunRow]:
    """A page of the runs that are evals, the newest first."""


@query
async def holding_content_of(db: Executor, run_id: str) -> list[str]:
    """The evals that have the input of that run, or of one of its tasks, as a case."""

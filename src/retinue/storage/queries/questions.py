"""What `why`, `explain` and `diff` ask about one execution."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from retinue.storage.queries.views import NumberedCall, TaskOutline
from retinue.storage.query import Executor, query
from retinue.storage.rows import CallRow
from retinue.types.status import AttemptStatus


@dataclass(kw_only=True)
class EffectCall:
    """A call of a tool that does more than read. `arguments` is a snapshot."""

    task_id: str
    n: int
    name: str
    arguments: str | None
    started_at: datetime


@dataclass(kw_only=True)
class FailedCall(CallRow):
    """The first of `times` failed calls of one tool or model by one subagent."""

    times: int


@dataclass(kw_only=True)
class RetriedAttempt:
    """The first of `times` attempts of one subagent that ended with one type of error. `error` is a snapshot."""

    task_id: str
    error: str | None
    status: AttemptStatus
    times: int


@dataclass(kw_only=True)
class RateLimitedModel:
    """A model, and the tasks that wait for its rate limit."""

    model: str
    task_ids: list[str]


@dataclass(kw_only=True)
class CallDigest:
    """A digest of what a task asked of tools, artifacts and children, and of what it got."""

    task_id: str
    digest: str


@query
async def outline(db: Executor, root_id: str) -> list[TaskOutline]:
    """An execution's root and all its tasks, in order."""


@query
async def reviewed_tasks(db: Executor, task_ids: Sequence[str]) -> list[str]:
    """Those of the tasks that have had a review."""


@query
async def journals(db: Executor, task_ids: Sequence[str]) -> list[NumberedCall]:
    """The journaled calls of those tasks, in order, without the agent framework's own."""


@query
async def file_calls(db: Executor, root_id: str) -> list[NumberedCall]:
    """The calls of an execution that changed files, in order."""


@query
async def effect_calls(db: Executor, root_id: str) -> list[EffectCall]:
    """An execution's tool calls that may have stored their arguments somewhere, in order."""


@query
async def failed_calls(db: Executor, root_id: str) -> list[FailedCall]:
    """For each subagent and each tool or model, the first call that failed."""


@query
async def retried_attempts(db: Executor, root_id: str) -> list[RetriedAttempt]:
    """For each subagent and type of error, the first attempt that was retried or is about to be."""


@query
async def rate_limited(db: Executor, run_id: str) -> list[RateLimitedModel]:
    """By model, the run's tasks that wait to call it, or did when their attempt was suspended."""


@query
async def call_digests(db: Executor, root_id: str) -> list[CallDigest]:
    """A digest of the calls of each of an execution's tasks, for comparing them with another execution's."""

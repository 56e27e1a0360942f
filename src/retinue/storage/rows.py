"""Rows of the record as the engine reads and writes them. The first migration describes the columns.

A field that is said to be a snapshot holds its digest.
"""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal

from retinue.types.status import CallKind, Effect, ReviewKind, Status
from retinue.types.values import fingerprint


def now() -> datetime:
    """The present, in UTC."""
    return datetime.now(UTC)


def task_id_of(root_id: str, identity: str) -> str:
    """The id that the task of that identity has in that execution."""
    return fingerprint(root_id, identity)[:32]


@dataclass(kw_only=True)
class RunRow:
    """A run, with the state of its current execution."""

    run_id: str
    trace_id: str
    lineage: str
    """Shared by a run and its forks. It salts their idempotency keys."""
    team: str
    root_id: str
    forked_from: str | None
    schedule: str | None
    thread: str | None
    """The one that it was given, or else its schedule's."""
    labels: list[str]
    """As they are stored. `storage/labels.py` reads them."""
    failed_tasks: int
    """How many tasks of its current execution failed or timed out for a reason of their own."""
    task_queue: str
    budget_tokens: int | None
    budget_usd: float | None
    input_tokens: int
    cached_tokens: int
    output_tokens: int
    usd: float
    created_at: datetime
    forgotten_at: datetime | None
    revision: int
    status: Status
    input: str
    output: str | None
    error: str | None
    error_type: str | None
    definition: str
    options: str | None
    head: str
    out_of_budget: bool
    started_at: datetime | None
    updated_at: datetime
    ended_at: datetime | None


@dataclass(kw_only=True)
class TaskRow:
    """A task, or the root of an execution, which stands for the team itself."""

    task_id: str
    run_id: str
    root_id: str
    parent_id: str | None
    trace_id: str
    revision: int
    depth: int
    key: str
    agent: str
    kind: str
    identity: str
    """Equal for tasks that were given the same, in any runs whose digests have the same key."""
    definition: str
    version: str
    input: str
    step: str | None = None
    options: str | None = None
    """A snapshot: a root's `RunOptions`, or in an eval a task's `Trial`."""
    model: str = ""
    status: Status = "pending"
    output: str | None = None
    error: str | None = None
    error_type: str | None = None
    reasoning: str | None = None
    confidence: float | None = None
    review: str | None = None
    attempt: int = 0
    retry_count: int = 0
    max_retries: int = 0
    stalls: int = 0
    """How many workers it has lost in a row without finishing a call."""
    pause_requested: bool = False
    out_of_budget: bool = False
    budget_tokens: int | None = None
    budget_usd: float | None = None
    reused_from: str | None = None
    seq: int = 0
    head: str = ""
    """The hash of its last event."""


@dataclass(frozen=True)
class TaskState:
    """The database's answer to a change: whether its conditions held, and the task as it is now."""

    applied: bool
    status: Status
    attempt: int
    head: str
    paused: Literal["run", "task"] | None
    hints: int = 0
    """How many it has been given."""
    listener: str | None = None
    """If someone reads its stream: its key, or "" if they read that of the whole run."""

    def is_running(self, attempt: int) -> bool:
        """Whether that attempt is the task's running one."""
        return self.status == "running" and self.attempt == attempt


@dataclass(kw_only=True)
class CallRow:
    """A finished call. Those with `replay` make up their task's journal."""

    position: str = field(metadata={"hidden": True})
    """Its key in the journal, such as `turn.3`."""
    kind: CallKind
    name: str = field(metadata={"hidden": True})
    request_hash: str = field(default="", metadata={"column": "basis"})
    """A digest of what was asked. The result is replayed only to a call that asks the same."""
    task_id: str = ""
    attempt: int = 0
    """0 for a call that was copied from an earlier execution."""
    effect: Effect | None = None
    arguments: str | None = None
    result: str | None = None
    format: str = "json"
    reasoning: str | None = None
    replay: bool = True
    reusable: bool = field(default=True, metadata={"column": "heritable"})
    """Whether a rerun or a fork may replay it. It may not if the result depends on artifacts or on child tasks.

    It is also false for a `once` call that got its result from the ledger after its tool's code had changed.
    """
    input_tokens: int = 0
    cached_tokens: int = 0
    """The part of the input that the provider read from its cache."""
    output_tokens: int = 0
    usd: float | None = None
    started_at: datetime = field(default_factory=now)
    ended_at: datetime = field(default_factory=now)


@dataclass(kw_only=True)
class EffectRow:
    """One try at a call of a `once` tool, on record from just before it acts."""

    key: str
    """The idempotency key."""
    lineage: str
    run_id: str
    root_id: str
    identity: str
    task_key: str
    tool: str
    state: Literal["started", "raised", "done", "declined", "same"]
    tries: int
    """The number of this try."""
    attempt: int | None
    """The task's attempt that made it. An older Retinue did not record that."""
    arguments: str | None
    result: str | None
    format: str | None
    same_as: str | None
    erased: bool
    began_at: datetime
    in_progress: bool
    """Whether the attempt that started it is still running."""

    def reference(self) -> dict[str, Any]:
        """How a review or an event names this act. `arguments` and `result` are snapshots."""
        state = "erased" if self.erased else "unknown" if self.state in ("started", "raised") else "done"
        named = {name: getattr(self, name) for name in ("run_id", "task_key", "arguments", "result", "format")}
        return named | {"key": self.same_as or self.key, "state": state, "at": self.began_at.isoformat()}


@dataclass(kw_only=True)
class ReviewRow:
    """A question for a person, with their answer once there is one."""

    review_id: str
    run_id: str
    task_id: str
    position: str
    """Its key among the task's reviews."""
    kind: ReviewKind
    subject: str
    decisions: list[str]
    otherwise: str
    opened_at: datetime
    deadline_at: datetime | None
    decision: str | None
    answer: str | None
    request_id: str | None
    decided_at: datetime | None


@dataclass(kw_only=True)
class ArtifactRow:
    """One version of an artifact."""

    name: str = field(metadata={"hidden": True})
    version: int
    task_id: str
    content: str
    format: str
    created_at: datetime


@dataclass(kw_only=True)
class EventRow:
    """An event as it is stored. `Reader.event_body` gives its reasoning and payload."""

    task_id: str
    seq: int
    n: int
    event_id: str
    run_id: str
    trace_id: str
    parent_task_id: str | None
    task_key: str
    agent: str
    attempt: int
    event_type: str
    timestamp: datetime
    status: Status
    reasoning: str | None
    payload: str | None
    hash: str

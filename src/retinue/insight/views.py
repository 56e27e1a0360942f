"""What the client returns and `--json` prints. New fields may be added; none is removed."""

from datetime import datetime

from pydantic import BaseModel, ConfigDict

from retinue.model.status import AttemptStatus, ReviewKind, Status
from retinue.model.values import Json


class View(BaseModel):
    model_config = ConfigDict(defer_build=True, use_attribute_docstrings=True)


class Usage(View):
    input_tokens: int
    output_tokens: int
    total_tokens: int
    usd: float
    """Calls of a model with no known price count as 0."""


class AttemptView(View):
    number: int
    status: AttemptStatus
    error: str | None
    started_at: datetime
    ended_at: datetime | None


class TaskView(View):
    task_id: str
    parent_task_id: str | None
    """Null for the team's own tasks."""
    key: str
    agent: str
    kind: str
    model: str
    status: Status
    reused: bool
    reused_from: str | None
    """The task that did the work."""
    retry_count: int
    max_retries: int
    input: Json
    output: Json
    error: str | None
    error_type: str | None
    reasoning: str | None
    confidence: float | None
    usage: Usage
    created_at: datetime
    updated_at: datetime
    started_at: datetime | None
    ended_at: datetime | None
    attempts: list[AttemptView]


class RunSummary(View):
    run_id: str
    team: str
    status: Status
    usage: Usage
    """Over all its executions."""
    trace_id: str
    revision: int
    """1, and one more for each rerun."""
    forked_from: str | None
    schedule: str | None
    error_type: str | None
    created_at: datetime
    started_at: datetime | None
    ended_at: datetime | None


class RunView(RunSummary):
    input: Json
    output: Json
    error: str | None
    traceback: str | None
    """Of a bug in the team's own code."""
    seal: str | None
    """The head of the run's hash chain when it ended. Keep it elsewhere, and `verify` can check against it."""
    counts: dict[str, int]
    """Its tasks by status."""
    tasks: list[TaskView]


class EventView(View):
    number: int
    """Rises within a run. Give it as `after` to read on."""
    version: int
    event_id: str
    run_id: str
    trace_id: str
    span_id: str
    parent_span_id: str | None
    task_id: str
    task_key: str
    agent: str
    attempt: int
    event_type: str
    timestamp: datetime
    status: Status
    reasoning: str | None
    payload: dict[str, Json]
    hash: str


class ReviewView(View):
    review_id: str
    run_id: str
    team: str
    task_id: str
    task_key: str
    agent: str
    kind: ReviewKind
    question: str
    input: Json
    """The task's."""
    proposal: Json
    """The output, or the tool's arguments."""
    tool: str | None
    reasoning: str | None
    confidence: float | None
    decisions: list[str]
    """Those it takes."""
    opened_at: datetime
    deadline_at: datetime | None
    otherwise: str
    decision: str | None
    by: str | None
    reason: str | None
    channel: str | None
    decided_at: datetime | None


class ArtifactView(View):
    name: str
    version: int
    task_key: str
    """Of its writer. Empty for a file given as input."""
    size: int
    sha256: str
    is_text: bool
    created_at: datetime


class Forecast(View):
    """What a rerun or fork would do, as far as that can be known without running anything."""

    reused: list[str]
    replaced: list[str]
    to_run: list[str]
    """What depends on these is reused only if they give the same outputs as before."""


class ScheduleView(View):
    schedule_id: str
    team: str
    cron: str
    timezone: str
    overlap: str
    paused: bool
    next_at: datetime | None

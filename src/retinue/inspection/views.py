"""What the client returns and `--json` prints. New fields may be added; none is removed."""

from datetime import datetime

from pydantic import BaseModel, ConfigDict

from retinue.types.status import AttemptStatus, CallKind, Effect, ReviewKind, Status
from retinue.types.values import Json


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


class TaskSummary(View):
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
    error: str | None
    error_type: str | None
    confidence: float | None
    usage: Usage
    created_at: datetime
    updated_at: datetime
    started_at: datetime | None
    ended_at: datetime | None
    attempts: list[AttemptView]


class TaskView(TaskSummary):
    input: Json
    output: Json
    reasoning: str | None


class TaskEntry(TaskSummary):
    """A task in a list."""

    run_id: str
    team: str
    children: int
    excerpt: str | None
    """From `tasks`: the start of its input, or in a search the place where the text was found."""


class TaskPage(View):
    total: int
    tasks: list[TaskEntry]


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


class Message(View):
    role: str
    """To the model: `instructions`, `system`, `user`, `tool` (a result) or `retry` (an objection to its answer).
    From it: `thinking`, `assistant` or `call` (of a tool)."""
    content: Json
    tool: str | None = None


class CallView(View):
    attempt: int
    """0: taken over from an earlier revision, or from the run that this one was forked from."""
    position: str
    kind: CallKind
    name: str
    """Of the model, tool, subagent or artifact."""
    effect: Effect | None
    reasoning: str | None
    messages: list[Message]
    """For a model: what was new to it, then what it said."""
    arguments: Json
    result: Json
    """For a delegation, the child's output. For an artifact, its text."""
    error: str | None
    stderr: str | None
    child_key: str | None
    in_journal: bool
    """False for a call that a later attempt would make anew."""
    usage: Usage
    started_at: datetime
    ended_at: datetime | None
    """Null for a tool call that began and has no result."""


class TaskDetail(TaskView):
    """All that one subagent saw and did."""

    run_id: str
    revision: int
    ancestors: list[str]
    """The keys of the tasks above it, from the top."""
    version: str
    """A digest of the part of its definition that shapes the answer."""
    definition: Json
    instructions: str | None
    tools: list[str]
    reason: str | None
    """Why its parent delegated to it."""
    traceback: str | None
    calls: list[CallView]
    """Of all attempts, in order."""
    reviews: list[ReviewView]
    forgotten: bool
    """Its content was erased."""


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

"""Views of a task, as lists and trees show it."""

from datetime import datetime

from retinue.inspection.views.base import Usage, View
from retinue.types.status import AttemptStatus, Status
from retinue.types.values import Json


class AttemptView(View):
    """One attempt at a task."""

    number: int
    status: AttemptStatus
    error: str | None
    started_at: datetime
    ended_at: datetime | None


class WaitView(View):
    """What a task waits for: a message, or with none a time."""

    message: str | None
    """The name of the message."""
    json_schema: dict[str, Json] | None
    """What the message must fit."""
    since: datetime
    until: datetime | None


class TaskSummary(View):
    """A task without its input and output."""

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
    """The id of the task that did the work."""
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
    waits: list[WaitView] = []
    """What it is waiting for from outside. Its status is `running` meanwhile, though it holds no slot."""
    warning: str | None = None
    """For a loop that succeeded, that it reached its `max`."""
    pause_requested: bool = False
    """Whether it is held by a pause of its own or of a task above it, as against one of the whole run."""
    supplied_by: str | None = None
    """Set if its subagent did not run, because this person gave the fork an output for it."""


class TaskView(TaskSummary):
    """A task with its input and output."""

    input: Json
    output: Json
    reasoning: str | None


class TaskContent(View):
    """What a task was given, and what it gave."""

    input: Json
    output: Json


class TaskEntry(TaskSummary):
    """A task in a list."""

    run_id: str
    team: str
    step: str | None = None
    """The id of the step of a team file that it is of."""
    children: int
    excerpt: str | None
    """From `tasks`: the start of its input, or in a search the place where the text was found."""
    content: TaskContent | None = None
    """Set only if it was asked for."""


class TaskPage(View):
    """Some of a task's children, and how many there are in all."""

    total: int
    tasks: list[TaskEntry]

"""Views of a run, and of what a rerun or fork of it would do."""

from datetime import datetime

from retinue.inspection.views.base import Usage, View
from retinue.inspection.views.tasks import TaskView
from retinue.types.status import Status
from retinue.types.values import Json


class RunSummary(View):
    """A run without its content or its tasks."""

    run_id: str
    team: str
    status: Status
    usage: Usage
    """The sum over all its executions."""
    trace_id: str
    revision: int
    """1, and one more for each rerun."""
    forked_from: str | None
    schedule: str | None
    thread: str | None = None
    labels: dict[str, str] = {}
    """Masked, like content."""
    failed_tasks: int = 0
    """How many of its tasks failed or timed out. A group is not counted for the failure of a task within it.
    A run that has succeeded with some is *partial*."""
    is_wrapped: bool = False
    """Whether `retinue wrap` started it. Only that command can run it again, and it cannot be forked."""
    error_type: str | None
    created_at: datetime
    started_at: datetime | None
    ended_at: datetime | None


class RunStatus(RunSummary):
    """A run with what may keep it from going on."""

    task_queue: str
    workers: int
    """How many workers of its task queue are alive."""
    warning: str | None
    """From the worker that took it up, if that worker's Python files are out of date."""
    paused_by_budget: bool
    paused_by: str | None = None
    pause_reason: str | None
    queued_behind: str | None = None
    """The open run of its thread that must end before it begins."""
    forgotten_at: datetime | None


class RunInput(View):
    """The input of a run, not masked."""

    value: Json
    json_schema: dict[str, Json] | None
    """The schema that the team had for its input when the run began."""


class RunView(RunSummary):
    """A run with its content and its tasks."""

    input: Json
    output: Json
    error: str | None
    traceback: str | None
    """Set if a bug in the team's own code failed the run."""
    seal: str | None
    """The head of the run's hash chain when it ended. Keep it elsewhere, and `verify` can check against it."""
    counts: dict[str, int]
    """How many of its tasks have each status."""
    tasks: list[TaskView]
    workdir: str | None = None
    """The folder that its tasks worked on copies of."""
    model: str | None = None
    """The model that it was given for all subagents, in place of their own. A rerun keeps it."""
    models: dict[str, str] = {}
    """The same for single subagents."""
    forks: list[str] = []
    """The ids of its latest 20 forks, the newest first."""


class Forecast(View):
    """What a rerun or fork would do, as far as that can be known without running anything."""

    reused: list[str]
    replaced: list[str]
    to_run: list[str]
    """What depends on these is reused only if they give the same outputs as before."""
    left: list[str] = []
    """Tasks that stay as they ended, since the rerun is of another."""
    undecided: list[str] = []
    """Tasks of the earlier run that come after those to run, or below them."""
    reusable: list[str] = []
    """Those of `undecided` that are reused if they get the same input. The others run if they are reached."""
    reasons: dict[str, str] = {}
    """Why, for each key in those lists."""
    unseen: list[str] = []
    """What could make the forecast or a reused result wrong, and cannot be told from the record."""
    needs_trust: list[str] = []
    """For an imported run: the commands, MCP servers, folders and hosts that it would use on its file's word."""

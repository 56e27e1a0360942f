"""What the client returns and `--json` prints. New fields may be added; none is removed."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, ConfigDict

from retinue.storage.mailbox import Delivery
from retinue.storage.queries.tokens import Role
from retinue.types.status import AttemptStatus, CallKind, Effect, ReviewKind, Status
from retinue.types.values import Json


class View(BaseModel):
    """The base of everything that the client returns. A field's docstring becomes its description in the API."""

    model_config = ConfigDict(defer_build=True, use_attribute_docstrings=True)


class Usage(View):
    """Tokens and their cost."""

    input_tokens: int
    cached_tokens: int = 0
    """The part of the input that providers read from their prompt cache."""
    output_tokens: int
    total_tokens: int
    usd: float
    """Calls of a model with no known price count as 0."""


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


class SentMessage(View):
    """What became of a message."""

    id: str
    delivery: Delivery
    """`delivered` to a task that was waiting, `kept` until one does, or `repeated` and so ignored."""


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


class TaskView(TaskSummary):
    """A task with its input and output."""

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
    """Some of a task's children, and how many there are in all."""

    total: int
    tasks: list[TaskEntry]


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


class EventView(View):
    """One entry in a run's timeline."""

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


class StreamItem(View):
    """One thing that a run's stream tells."""

    id: str
    """Give it as `after` to read on from here."""
    type: Literal["event", "text", "reasoning", "discard"]
    """`text` and `reasoning` are the next characters of a model call. `discard` takes back all of that call's."""
    task_key: str
    attempt: int
    call: str | None = None
    """The model call, such as `turn.2`. For an event, the call that it ends, if any."""
    text: str = ""
    """Masked."""
    event: EventView | None = None


class FileChange(View):
    """What has changed in one file."""

    path: str
    old_path: str | None = None
    kind: Literal["added", "modified", "deleted", "renamed"]
    added: int = 0
    removed: int = 0
    """This and `added` count lines."""
    diff: str = ""
    """The hunks of a unified diff."""
    note: str | None = None
    """What the diff does not show, such as a new mode."""


class FileChanges(View):
    """What a call, a task or a run has changed in its working directory."""

    files: list[FileChange]
    left_out: int
    """How many more files have changed."""


class AppliedChanges(View):
    """What `apply` has done."""

    folder: str
    written: list[str]
    """The paths that it has made, changed or deleted."""
    unchanged: list[str]
    """Those that had the run's changes already."""


class EarlierCall(View):
    """A call of a `once` tool that another call repeats, or may repeat."""

    run_id: str
    task_key: str
    arguments: Json
    result: Json
    state: Literal["done", "unknown", "erased"]
    """`unknown` was started and has no result. `erased` is of a run that was archived or forgotten."""
    at: datetime


class ReviewView(View):
    """A question for a person, with the answer once there is one."""

    review_id: str
    run_id: str
    team: str
    task_id: str
    task_key: str
    agent: str
    kind: ReviewKind
    question: str
    input: Json
    """The input of the task."""
    proposal: Json
    """The output, or the tool's arguments."""
    tool: str | None
    reasoning: str | None
    confidence: float | None
    decisions: list[str]
    """The decisions that this review accepts."""
    opened_at: datetime
    deadline_at: datetime | None
    otherwise: str
    """The decision that is taken when the deadline passes."""
    decision: str | None
    output: Json
    """What the reviewer gave: with `approve` the edit that took the proposal's place, with `happened` the call's
    result, with `answer` the answer. Null if they gave none."""
    by: str | None
    reason: str | None
    channel: str | None
    reused_from: str | None = None
    """The review of an earlier execution whose answer this one took, because it asked the same."""
    decided_at: datetime | None
    earlier: list[EarlierCall] = []
    """The calls that this one may repeat, the likeliest first."""
    earlier_count: int = 0
    """How many of those there are. At most five are listed."""
    answer_schema: dict[str, Json] | None = None
    """For a question, the JSON Schema that its answer must fit."""
    changes: FileChanges | None = None
    """With an output, what the task has changed in its working directory."""


class ReviewDetail(ReviewView):
    """A review with what is needed to edit its proposal."""

    edit_schema: Json
    """The JSON Schema that an edit must fit, if there is one."""


class Message(View):
    """One message to or from a model."""

    role: str
    """To the model: `instructions`, `system`, `user`, `tool` (a result), `hint` or `retry` (an objection).
    From it: `thinking`, `assistant`, `call` (of a tool) or `summary` (of the turns that are compacted)."""
    content: Json
    tool: str | None = None


class CallView(View):
    """One call that a task made: to a model, a tool, a subagent or an artifact."""

    attempt: int
    """0: taken over from an earlier revision, or from the run that this one was forked from."""
    position: str
    kind: CallKind
    name: str
    """The name of the model, tool, subagent or artifact. For a hint, who gave it."""
    effect: Effect | None
    reasoning: str | None
    messages: list[Message]
    """For a model: what was new to it, then what it said."""
    compacted_turns: int | None = None
    """Set if the model was asked for a summary. From here on it got that in place of so many of its first turns."""
    arguments: Json
    result: Json
    """For a delegation, the child's output. For an artifact or a hint, its text."""
    error: str | None
    stderr: str | None
    child_key: str | None
    in_journal: bool
    """False for a call that a later attempt would make anew."""
    usage: Usage
    started_at: datetime
    ended_at: datetime | None
    """Null for a tool call that began and has no result."""
    replayed: EarlierCall | None = None
    """Set if the tool did not run, and the result is that of this earlier call."""
    changes: FileChanges | None = None
    """What it did to the working directory. Under the gateway, the last call of a turn has those of all its calls."""


class HintView(View):
    """A hint that a task was given."""

    text: str
    by: str | None
    channel: str
    given_at: datetime
    delivered: bool
    """Whether it has been put into a request to the model. It is then among the task's calls too."""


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
    """The calls of all attempts, in order."""
    reviews: list[ReviewView]
    hints: list[HintView] = []
    forgotten: bool
    """Its content was erased."""


class ArtifactView(View):
    """A version of an artifact, without its content."""

    name: str
    version: int
    task_key: str
    """The key of the task that wrote it. Empty for a file given as input."""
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
    undecided: list[str] = []
    """Tasks of the earlier run that come after those to run, or below them."""
    reasons: dict[str, str] = {}
    """Why, for each key in those lists."""
    unseen: list[str] = []
    """What could make the forecast or a reused result wrong, and cannot be told from the record."""


class ScheduleView(View):
    """A schedule that starts a team."""

    schedule_id: str
    team: str
    cron: str
    timezone: str
    overlap: str
    paused: bool
    next_at: datetime | None
    warning: str | None = None
    """Is set if the schedule does not fire when cron would, because an earlier release made it."""


class FiringsView(View):
    """When a schedule will fire."""

    times: list[datetime]
    """The next few, in the schedule's time zone."""
    warnings: list[str]
    """Where it may not do what its line seems to say, as at a change of the clocks in the coming year."""


class TokenView(View):
    """A token for the console, without its secret."""

    name: str
    role: Role
    created_at: datetime

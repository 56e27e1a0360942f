"""What passes through Temporal between clients, workflows and activities. Histories hold these: only add fields."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

from retinue.types.options import Backoff, Budget, ReviewPolicy
from retinue.types.status import Status
from retinue.types.values import Json, fingerprint

NOTICE_SIGNAL = "retinue.notice"
SHARD_WORKFLOW = "retinue.shard"
SHARD_MARK = "/shard:"
"""A shard's workflow id is its parent's, this mark and a name."""

REFUSED = "Refused"
"""The error type of a request that Retinue turned down."""
SUPERSEDED = "Superseded"
"""The error type by which a workflow learns that it was reset, and must start over as a rerun."""


class WorkflowMessage(BaseModel):
    model_config = ConfigDict(defer_build=True)


class InlineMessage(WorkflowMessage):
    """Never encrypted or moved to a snapshot: it holds no content, or never enters the history."""


class RunOptions(WorkflowMessage):
    """How an execution differs from the team's plain run. A rerun keeps those of the execution before."""

    model: str | None = None
    agent_models: dict[str, str] = {}
    default_model: str | None = None
    """`RETINUE_MODEL` when the execution began."""
    outputs: dict[str, Json] = {}
    """Outputs put in the place of tasks', by key."""
    refresh: bool = False
    budget: Budget | None = None
    """Replaces the run's ceiling. It is not kept: the ceiling is."""


class StartArguments(WorkflowMessage):
    """The optional second argument of a team's workflow."""

    root_id: str | None = None
    """The execution that a client has already put on record."""
    source: str | None = None
    """The path of a team file or agent file outside `workflows/`."""
    schedule: str | None = None
    options: RunOptions = RunOptions()
    files: dict[str, str] = {}
    """A schedule's artifacts: snapshot digests by name."""


class OpenRun(InlineMessage):
    team: str
    input: Json
    start: StartArguments


class StepOrder(WorkflowMessage):
    """A step's place in its team."""

    id: str
    needs: list[str] = []
    on_failure: Literal["fail", "continue"] = "fail"


class Plan(WorkflowMessage):
    """What a workflow needs of its frozen team."""

    root_id: str
    concurrency: int
    heartbeat: float
    paused: bool = False
    module: str | None = None
    function: str | None = None
    steps: list[StepOrder] = []
    output_needs: list[str] = []


class TaskRequest(WorkflowMessage):
    """Work for one subagent."""

    key: str
    agent: str
    input: Json = None
    kind: Literal["subagent", "tool", "review"] = "subagent"
    occurrence: int = 0
    """How many equal requests came before."""
    step: str | None = None
    review: ReviewPolicy | None = None
    reason: str | None = None
    skipped: bool = False

    def digest(self) -> str:
        """Equal for requests whose tasks could stand in for each other."""
        review = self.review and self.review.model_dump(include={"below", "when"})
        return fingerprint(self.agent, self.kind, self.input, review, self.skipped and self.key)


class CreateTasks(InlineMessage):
    root_id: str
    requests: list[TaskRequest]


class TaskResult(WorkflowMessage):
    status: Status
    output: Json = None
    confidence: float | None = None
    review: dict[str, Json] | None = None
    error_type: str | None = None
    error: str | None = None


class ActivityInput(WorkflowMessage):
    """A subagent activity's argument. The activity reads the task from Postgres; `input` is for Temporal Web."""

    key: str
    input: Json = None
    task_id: str


class CreatedTask(WorkflowMessage):
    """A task on record, and how to run it. With `result`, there is nothing to run."""

    job: ActivityInput
    agent: str
    max_retries: int = 2
    backoff: Backoff = Backoff()
    timeout: float = 600
    result: TaskResult | None = None


class OpenReview(WorkflowMessage):
    review_id: str
    deadline: float | None = None
    """Seconds from now."""
    otherwise: str = "reject"


class AttemptOutcome(TaskResult):
    """How an activity ended. With an open status the task waits for all that is listed, then goes on."""

    reviews: list[OpenReview] = []
    children: list[CreatedTask] = []
    paused: Literal["run", "task"] | None = None
    head: str = ""
    """Of the task's hash chain."""


class EndTasks(InlineMessage):
    """Closes tasks that no activity will close."""

    task_ids: list[str]
    status: Status
    error: str


class StepResult(TaskResult):
    item: Json = None

    @classmethod
    def of(cls, result: TaskResult, item: Json) -> "StepResult":
        return cls.model_construct(**{name: getattr(result, name) for name in TaskResult.model_fields}, item=item)


class EvaluateStep(InlineMessage):
    """Asks for a step's requests, or with no `step` for the team's output."""

    root_id: str
    step: str | None = None
    results: dict[str, StepResult | list[StepResult]] = {}


class EvaluatedStep(WorkflowMessage):
    requests: list[TaskRequest] = []
    items: list[Json] | None = None
    output: Json = None


class CloseRun(InlineMessage):
    root_id: str
    status: Status
    output: Json = None
    error_type: str | None = None
    error: str | None = None
    traceback: str | None = None


class ClosedRun(WorkflowMessage):
    status: Status
    seal: str
    error_type: str | None = None
    error: str | None = None
    traceback: str | None = None


class ControlRequest(InlineMessage):
    """A signal or update as it arrived, unchecked."""

    root_id: str
    name: str
    payload: Json = None
    channel: Literal["signal", "update", "deadline"] = "signal"
    request_id: str


class Notice(InlineMessage):
    """Tells a workflow of a change that Postgres already holds. Harmless when it arrives twice."""

    number: int = 0
    paused: bool | None = None
    """Whether the whole run is paused, if that may have changed."""
    resumed: bool = False
    decided: list[str] = []
    cancelled: list[str] = []
    run_cancelled: bool = False
    refusal: str | None = None


class Progress(InlineMessage):
    """The answer to the `status` query."""

    status: Status
    tasks: dict[str, int]
    open_reviews: list[str]


class Decided(InlineMessage):
    """The answer to the `decide` update."""

    review_id: str
    decision: str


class ShardInput(WorkflowMessage):
    root_id: str
    tickets: list[CreatedTask]
    slots: int
    concurrency: int
    heartbeat: float
    stop_on_failure: bool
    paused: bool = False


class ShardReport(InlineMessage):
    """From a shard to its parent, which lends it slots of the team's concurrency."""

    workflow_id: str
    wanted: int = 0
    freed: int = 0
    failed: bool = False
    tasks: dict[str, int] = {}
    reviews_opened: list[str] = []
    reviews_closed: list[str] = []


class ShardCommand(InlineMessage):
    granted: int = 0
    stop: bool = False


class ShardResults(WorkflowMessage):
    results: list[TaskResult]


class CreatedTasks(WorkflowMessage):
    tickets: list[CreatedTask]

"""The messages that clients, workflows and activities send each other through Temporal.

Stored histories hold them by field name. So a field may be added, with a default, but never renamed or removed.
"""

from typing import Literal

from pydantic import BaseModel, ConfigDict

from retinue.types.options import Backoff, Budget, ReviewPolicy
from retinue.types.status import Status
from retinue.types.trials import Trial
from retinue.types.values import Json, fingerprint

NOTICE_SIGNAL = "retinue.notice"
"""The signal that carries a `Notice`."""
SHARD_WORKFLOW = "retinue.shard"
SHARD_MARK = "/shard:"
"""A shard's workflow id is its parent's, this mark and a name."""
SNAPSHOT_METADATA = "retinue.snapshot"
"""In the metadata of a payload that a workflow receives, this key names the snapshot that the payload was read from."""

REFUSED = "Refused"
"""The error type of a request that Retinue turned down."""
SUPERSEDED = "Superseded"
"""The error type by which a workflow learns that it was reset, and must start over as a rerun."""
MERGE_CONFLICT = "MergeConflict"
"""The error type for changes to files that were made side by side, and cannot be merged."""

UNKNOWN_SIZE = 5
"""The `size` of a team's task where its steps are not known."""


class WorkflowMessage(BaseModel):
    """The base of all messages. One is encrypted if there is a key, and moved to a snapshot if it is large."""

    model_config = ConfigDict(defer_build=True)


class VerbatimMessage(WorkflowMessage):
    """A message that is never encrypted or moved to a snapshot: it holds no content, or never enters the history."""


class FrozenSource(WorkflowMessage):
    """The part of `RunOptions` that says which files a run works on."""

    folder: str
    """Where they were read from, as an absolute path."""
    version: str


class RerunFocus(WorkflowMessage):
    """The part of `RunOptions` that limits a rerun to one task. Each key stands for its task and all below it."""

    scope: str | None = None
    """Outside this, a task that failed is left so. With None, none is."""
    afresh: str | None = None
    """This is done anew although it succeeded."""


class RunOptions(WorkflowMessage):
    """How an execution differs from the team's plain run. A client sends these as part of `StartArguments`.

    A rerun keeps the options of the execution before it.
    """

    model: str | None = None
    agent_models: dict[str, str] = {}
    default_model: str | None = None
    """`RETINUE_MODEL` when the run began, or when it was last given `--latest`."""
    latest_at: str | None = None
    """When it was last given `--latest`. Work from before then is compared with today's conditions."""
    outputs: dict[str, Json] = {}
    """Outputs that stand in for those of tasks, by task key."""
    outputs_by: dict[str, str] = {}
    """Who gave each of those, where that is known."""
    refresh: bool = False
    focus: RerunFocus | None = None
    """Like `refresh`, it holds for one execution."""
    workdir: str | None = None
    """A folder in place of the team's."""
    frozen_source: FrozenSource | None = None
    """Is set when the execution is recorded, whatever a client sent."""
    labels: dict[str, str] = {}
    """They win over the team's own. An empty value takes one of those away."""
    budget: Budget | None = None
    """Replaces the run's budget. It is stored with the run, and not with these options."""


class StartArguments(WorkflowMessage):
    """From a client or a schedule to a team's workflow, as its optional second argument."""

    root_id: str | None = None
    """The execution that the client has already created in Postgres."""
    source: str | None = None
    """The path of a team file or agent file outside `workflows/`."""
    schedule: str | None = None
    thread: str | None = None
    options: RunOptions = RunOptions()
    files: dict[str, str] = {}
    """A schedule's artifacts: snapshot digests by name."""


class OpenRun(VerbatimMessage):
    """From a team's workflow to the local activity `retinue.open`: create the execution, or adopt the client's."""

    team: str
    input: Json
    start: StartArguments
    input_snapshot: str | None = None
    """Stands for `input`, if that is a snapshot already."""
    labels: Json = None
    """From the memo of a workflow that a plain Temporal client has started. They are yet to be checked."""


class StepOrder(WorkflowMessage):
    """The part of a `Plan` that says when one step of a team file may run, and what its failure does."""

    id: str
    needs: list[str] = []
    on_failure: Literal["fail", "continue"] = "fail"


class GroupScope(WorkflowMessage):
    """Where the steps of a sub-team or a group are, and what their expressions see. Values are snapshots' digests."""

    team: str = ""
    """The sub-team. Empty for the run's own team."""
    groups: list[str] = []
    """The ids of the groups that lead to the steps, from the outermost on."""
    input: str | None = None
    """The sub-team's input."""
    outer: str | None = None
    """The variables that the steps use from outside their group."""
    item: str | None = None
    index: int | None = None
    """With `item`, set if the group is for one item of a list."""
    trial: str | None = None
    """In an eval, the `Trial` that the steps belong to."""


class Plan(WorkflowMessage):
    """From `retinue.open` to the workflow: what it needs to know of the team, as frozen for this execution.

    In a `CreatedTask`, the same of a sub-team or a group.
    """

    root_id: str
    concurrency: int
    heartbeat: float
    paused: bool = False
    module: str | None = None
    """With `function`, where a Python team is defined. A team file has `steps` and `output_needs` instead."""
    function: str | None = None
    steps: list[StepOrder] = []
    output_needs: list[str] = []
    is_queued: bool = False
    """Whether an earlier run of its thread is open. The workflow then waits for a notice, and asks for a new plan."""
    previous: Json = None
    """The last good output of its thread."""
    labels: dict[str, str] = {}
    """The run's, for a team in Python."""
    has_groups: bool = False
    """Whether the run may have sub-teams, groups or loops."""
    scope: GroupScope | None = None
    """None for the run's own team."""
    input: Json = None
    """That of a sub-team in Python."""
    files: str | None = None
    """As in `TaskRequest`."""


class StoredInput(WorkflowMessage):
    """The part of a `TaskRequest` that stands for a large input, between `retinue.evaluate` and `retinue.dispatch`."""

    snapshot: str
    size: int
    request_digest: str
    """What `TaskRequest.digest` gave while the request had its input."""


class TaskRequest(WorkflowMessage):
    """From a team to its dispatcher, and on in `CreateTasks`: one task to create and run."""

    key: str
    agent: str
    input: Json = None
    kind: Literal["subagent", "tool", "review", "wait", "sleep", "team", "group"] = "subagent"
    occurrence: int = 0
    """How many equal requests came before."""
    step: str | None = None
    review: ReviewPolicy | None = None
    reason: str | None = None
    skipped: bool = False
    stored_input: StoredInput | None = None
    files: str | None = None
    """The version of the files that it starts from. None stands for the frozen source."""
    scope: GroupScope | None = None
    """For a step that is a group or a sub-team, what it takes along from where it stands."""
    place: str | None = None
    """For such a step, a digest of its id and its item.

    This identifies its task, whatever else it is given, so that the tasks within are each compared on their own.
    """
    size: int = 1
    """About how many tasks it adds to the workflow that runs it."""
    trial: Trial | None = None
    """Set for an eval's own tasks. Those below them inherit it."""

    def digest(self) -> str:
        """Returns a digest that is equal for requests whose tasks could stand in for each other."""
        if self.trial:
            return fingerprint(self.trial.model_dump(exclude_defaults=True))
        if self.place:
            return self.place
        if self.stored_input:
            return self.stored_input.request_digest
        review, given = self.review and self.review.model_dump(include={"below", "when"}), self.input
        if self.kind == "wait" and given:  # a message that has come stands, whatever the deadline is now
            given = {name: value for name, value in given.items() if name not in ("deadline", "otherwise")}
        return fingerprint(self.agent, self.kind, given, review, self.skipped and self.key)


class CreateTasks(VerbatimMessage):
    """From a team's workflow to the local activity `retinue.dispatch`: create a task for each request."""

    root_id: str
    requests: list[TaskRequest]
    parent_id: str | None = None
    """The task of the sub-team or the group that asks. None for the run's own team."""
    team: str = ""
    """As in `GroupScope`."""


class TaskResult(WorkflowMessage):
    """How a task ended. It reaches the team from the task's activity, from a shard, or in a `CreatedTask`."""

    status: Status
    output: Json = None
    confidence: float | None = None
    review: dict[str, Json] | None = None
    error_type: str | None = None
    error: str | None = None
    rounds: int | None = None
    """How many rounds a loop took."""
    exhausted: bool = False
    """Whether a loop reached its `max`, and its `until` still did not hold."""
    files: str | None = None
    """The version of the files that it leaves for the tasks after it."""


class MergeFiles(VerbatimMessage):
    """From a team's workflow to the local activity `retinue.merge`: make one version of the files of several."""

    root_id: str
    versions: list[str]


class ActivityInput(WorkflowMessage):
    """From a workflow to a subagent's activity. That reads the task from Postgres; `input` is for Temporal Web."""

    key: str
    input: Json = None
    task_id: str
    may_free_slot: bool = False
    """Whether the workflow will take over a long wait for a provider, by `AttemptOutcome.retry_in`."""


class CreatedTask(WorkflowMessage):
    """From the activity that created a task to the workflow that is to run it: how to schedule its activity."""

    job: ActivityInput
    """The argument for its activity."""
    agent: str
    max_retries: int = 2
    backoff: Backoff = Backoff()
    timeout: float = 600
    result: TaskResult | None = None
    """Set if the task has already ended, as a reused one has. Then there is nothing to run."""
    plan: Plan | None = None
    """Set for a sub-team, a group or a loop. The workflow runs this in place of an activity."""
    size: int = 1
    """As in `TaskRequest`."""


class CreatedTasks(WorkflowMessage):
    """From `retinue.dispatch` to the workflow: the task of each request, in order."""

    tickets: list[CreatedTask]


class OpenReview(WorkflowMessage):
    """The part of an `AttemptOutcome` that names a review for the workflow to wait for."""

    review_id: str
    deadline: float | None = None
    """Seconds from now."""
    otherwise: str = "reject"
    """The decision if nobody has made one by the deadline."""


class OpenWait(WorkflowMessage):
    """The part of an `AttemptOutcome` that has the workflow wait for a message, a time, or the first of the two."""

    wait_id: str | None = None
    """A notice lists it as decided once its message has come."""
    seconds: float | None = None


class AttemptOutcome(TaskResult):
    """From a subagent's activity to its workflow: how the attempt ended.

    With an open status, the workflow waits for all that is listed here, and then schedules the activity again.
    """

    reviews: list[OpenReview] = []
    waits: list[OpenWait] = []
    children: list[CreatedTask] = []
    paused: Literal["run", "task"] | None = None
    retry_in: float = 0
    """The seconds to wait for a provider."""
    head: str = ""
    """The last hash of the task's chain of events. `verify` compares the database with this copy in the history."""


class EndTasks(VerbatimMessage):
    """From a workflow to the local activity `retinue.drop`: end tasks that no activity of their own will end."""

    task_ids: list[str]
    status: Status
    error: str


class EndGroup(VerbatimMessage):
    """From a workflow to the local activity `retinue.end_group`: end a sub-team, a group or a loop in this way."""

    root_id: str
    task_id: str
    result: TaskResult
    traceback: str | None = None


class StepResult(TaskResult):
    """The part of an `EvaluateStep` that gives the result of an earlier step's task, with the item it was for."""

    item: Json = None
    item_snapshot: str | None = None
    """Stands for `item`, if that is large."""

    @classmethod
    def of(cls, result: TaskResult, item: Json, item_snapshot: str | None) -> "StepResult":
        """Pairs a task's result with its item, without validating the result again."""
        fields = {name: getattr(result, name) for name in TaskResult.model_fields}
        return cls.model_construct(**fields, item=item, item_snapshot=item_snapshot)


class EvaluateStep(VerbatimMessage):
    """From a team file's workflow to the local activity `retinue.evaluate`: work out a step's requests.

    With no `step`, it asks for the output of the team or the group, and whether a loop goes on.
    """

    root_id: str
    step: str | None = None
    results: dict[str, StepResult | list[StepResult]] = {}
    """Those of the steps beside it that it has waited for."""
    scope: GroupScope | None = None
    round: int = 1
    last: dict[str, StepResult | list[StepResult]] = {}
    """In a loop, the results of the round before."""


class EvaluatedStep(WorkflowMessage):
    """From `retinue.evaluate` to the workflow: a step's requests, or the team's output."""

    requests: list[TaskRequest] = []
    items: list[Json] | None = None
    """The item of each request, if the step fans out over a list."""
    item_snapshots: dict[int, str] = {}
    """By their index, the snapshots that stand for large items."""
    output: Json = None
    """If a group's output needs a review, `requests` asks for that, and gives the output instead."""
    repeats: bool = False
    """Whether the loop takes another round, and so has no output yet."""
    rounds: int | None = None
    exhausted: bool = False
    error: str | None = None
    """Why the loop fails."""


class LocalCall(WorkflowMessage):
    """The part of `LocalCalls` that asks for one local activity, and then holds its answer."""

    name: str = ""
    value: Json = None
    """The argument, or the result."""
    error_type: str | None = None
    error: str = ""


class LocalCalls(VerbatimMessage):
    """From a workflow to the local activity `retinue.batch`: run these other local activities, in order."""

    calls: list[LocalCall]


class LocalAnswers(WorkflowMessage):
    """From `retinue.batch` to the workflow: the answer to each call, in order."""

    answers: list[LocalCall]


class CloseRun(VerbatimMessage):
    """From a team's workflow to the local activity `retinue.close`: end the execution in this way, and seal it."""

    root_id: str
    status: Status
    output: Json = None
    error_type: str | None = None
    error: str | None = None
    traceback: str | None = None


class ClosedRun(WorkflowMessage):
    """From `retinue.close` to the workflow: how the execution ended according to Postgres, with errors masked."""

    status: Status
    seal: str
    error_type: str | None = None
    error: str | None = None
    traceback: str | None = None


class ControlRequest(VerbatimMessage):
    """From a workflow to the local activity `retinue.command`: a signal, an update or a review's missed deadline.

    The name and the payload are as they arrived. The activity checks them.
    """

    root_id: str
    name: str
    payload: Json = None
    channel: Literal["signal", "update", "deadline"] = "signal"
    request_id: str


class Notice(VerbatimMessage):
    """To a workflow, of a change that Postgres already holds. It is harmless when it arrives twice.

    A client or a worker sends it as a signal, `retinue.command` returns it, and a parent forwards it to its shards.
    """

    number: int = 0
    """Rises from one notice to the next, so that a late one cannot undo a newer pause or resume."""
    paused: bool | None = None
    """Whether the whole run is paused, if that may have changed."""
    resumed: bool = False
    decided: list[str] = []
    """The ids of reviews that have an answer, and of waits that have a message."""
    thread_moved: bool = False
    """Whether an earlier run of its thread has ended."""
    cancelled: list[str] = []
    run_cancelled: bool = False
    refusal: str | None = None


class Progress(VerbatimMessage):
    """From a team's workflow to a client, in answer to the `status` query."""

    status: Status
    tasks: dict[str, int]
    open_reviews: list[str]


class Decided(VerbatimMessage):
    """From a team's workflow to a client, in answer to the `decide` update."""

    review_id: str
    decision: str


class ShardInput(WorkflowMessage):
    """From a workflow to a shard that it starts: the tasks to run, and how many slots it lends for them at first."""

    root_id: str
    tickets: list[CreatedTask]
    slots: int
    concurrency: int
    heartbeat: float
    stop_on_failure: bool
    paused: bool = False
    has_groups: bool = False


class ShardReport(VerbatimMessage):
    """From a shard to its parent, as a signal: its progress, and how many slots it wants or gives back."""

    workflow_id: str
    wanted: int = 0
    freed: int = 0
    failed: bool = False
    tasks: dict[str, int] = {}
    reviews_opened: list[str] = []
    reviews_closed: list[str] = []


class ShardCommand(VerbatimMessage):
    """From a parent to its shard, as a signal: further slots, or the command to start no further task."""

    granted: int = 0
    stop: bool = False


class ShardResults(WorkflowMessage):
    """From a shard to its parent, as its result: the results of its tasks, in order."""

    results: list[TaskResult]

"""The messages that open and close a run."""

from typing import Literal

from retinue.types.messages.base import VerbatimMessage, WorkflowMessage
from retinue.types.options import Budget
from retinue.types.status import Status
from retinue.types.values import Json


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

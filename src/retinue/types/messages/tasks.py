"""The messages that create, run and end tasks."""

from typing import Literal

from retinue.types.messages.base import VerbatimMessage, WorkflowMessage
from retinue.types.messages.runs import GroupScope, Plan
from retinue.types.options import Backoff, ReviewPolicy
from retinue.types.status import Status
from retinue.types.trials import Trial
from retinue.types.values import Json, fingerprint

UNKNOWN_SIZE = 5
"""The `size` of a team's task where its steps are not known."""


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

"""The messages between a workflow and the child workflows that run a wide fan-out."""

from retinue.types.messages.base import VerbatimMessage, WorkflowMessage
from retinue.types.messages.tasks import CreatedTask, TaskResult

SHARD_WORKFLOW = "retinue.shard"
SHARD_MARK = "/shard:"
"""A shard's workflow id is its parent's, this mark and a name."""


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

"""The messages by which a team file's workflow has its expressions evaluated."""

from retinue.types.messages.base import VerbatimMessage, WorkflowMessage
from retinue.types.messages.runs import GroupScope
from retinue.types.messages.tasks import TaskRequest, TaskResult
from retinue.types.values import Json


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

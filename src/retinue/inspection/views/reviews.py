"""Views of the questions that wait for a person."""

from datetime import datetime
from typing import Literal

from retinue.inspection.views.base import View
from retinue.inspection.views.files import FileChanges
from retinue.types.status import ReviewKind
from retinue.types.values import Json


class EarlierCall(View):
    """A call of a `once` tool that another call repeats, or may repeat."""

    run_id: str
    task_key: str
    arguments: Json
    result: Json
    state: Literal["done", "unknown", "erased"]
    """`unknown` was started and has no result. `erased` is of a run that was archived or forgotten."""
    at: datetime


class ReviewRound(View):
    """An earlier output of the same task, which a reviewer sent back."""

    proposal: Json
    feedback: str | None
    by: str | None
    decided_at: datetime | None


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
    rounds: list[ReviewRound] = []
    """With an output, those that were sent back before it, the oldest first."""
    tries: int | None = None
    """For an unknown effect, how many times the call has been started."""


class ReviewDetail(ReviewView):
    """A review with what is needed to edit its proposal."""

    edit_schema: Json
    """The JSON Schema that an edit must fit, if there is one."""

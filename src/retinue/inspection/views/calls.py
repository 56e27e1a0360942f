"""Views of all that one task saw and did."""

from datetime import datetime

from retinue.inspection.views.base import Usage, View
from retinue.inspection.views.files import FileChanges
from retinue.inspection.views.reviews import EarlierCall, ReviewView
from retinue.inspection.views.tasks import TaskView
from retinue.types.status import CallKind, Effect
from retinue.types.values import Json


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

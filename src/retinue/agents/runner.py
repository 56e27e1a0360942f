"""What every kind of subagent has in common: a `Runner`, which turns a task's input into its output."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar, TypeVar

from retinue.definitions.project import Project
from retinue.journal.calls import Calls
from retinue.journal.context import TaskContext
from retinue.settings import Settings
from retinue.tools.built_in import BuiltInTools
from retinue.tools.terminal import Terminal
from retinue.tools.workdirs.calls import WorkdirCalls
from retinue.tools.workdirs.pool import Workdirs
from retinue.types.values import Json

T = TypeVar("T")

BUSY_LOOP_STATE_AGE = 1.0
"""The `max_state_age` of an agent, which goes straight from one call's commit to the next call.

The commit's answer is older than this only on a busy worker, where an extra query would add to the load.
"""


@dataclass(frozen=True)
class Output:
    """What a subagent gives."""

    value: Json
    reasoning: str | None = None
    confidence: float | None = None
    review: dict[str, Json] | None = None
    """The answer of the reviewer who approved it."""
    files: str | None = None
    """The version of the files that it leaves, if it has changed any."""


@dataclass(frozen=True)
class Resources:
    """What the runners of one worker process share."""

    settings: Settings
    project: Project
    terminal: Terminal | None = None
    """Set in the worker of `retinue wrap`."""
    _shared: dict[object, Any] = field(default_factory=dict)

    def shared(self, make: Callable[[Settings], T]) -> T:
        """The worker's one object of that class, such as its pool of models. It is made at the first use."""
        if make not in self._shared:
            self._shared[make] = make(self.settings)
        instance: T = self._shared[make]
        return instance

    def workdir(self, context: TaskContext, calls: Calls) -> WorkdirCalls | None:
        """The attempt's use of its working directory, if it has one."""
        return WorkdirCalls(context, calls.files, self.shared(Workdirs).of(context)) if calls.files else None

    def built_in_tools(self, context: TaskContext, calls: Calls) -> BuiltInTools:
        """An attempt's built-in tools, with what the team allows."""
        return BuiltInTools(calls, self.settings.root, context.run.team.allow, self.workdir(context, calls))


class Runner(ABC):
    """Runs one kind of subagent. It starts from the top in each attempt, and the journal replays its calls."""

    max_state_age: ClassVar[float] = 0.1
    """For how many seconds the database's last answer about pauses and fencing is trusted before a call."""

    def __init__(self, calls: Calls, resources: Resources) -> None:
        self.calls = calls
        self.resources = resources

    def built_in_tools(self, context: TaskContext) -> BuiltInTools:
        """The built-in tools, with what the team allows."""
        return self.resources.built_in_tools(context, self.calls)

    @abstractmethod
    async def run(self, context: TaskContext, input: Json) -> Output:
        """Does the task. An exception fails the attempt."""

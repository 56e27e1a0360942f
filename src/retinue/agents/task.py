"""`Task`: what a Python subagent works through."""

from collections.abc import Awaitable, Callable, Coroutine
from datetime import timedelta
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar, overload

from retinue.agents.runner import Resources
from retinue.agents.task_workdir import TaskWorkdir
from retinue.definitions.python_teams import PythonTeam
from retinue.definitions.signatures import json_schema, parse
from retinue.definitions.subagents import Subagent
from retinue.definitions.tools import tool_of
from retinue.journal.calls import Calls
from retinue.journal.context import TaskContext
from retinue.tools.functions import call_function
from retinue.tools.threads import run_on_loop
from retinue.types.errors import RetinueError
from retinue.types.options import Seconds
from retinue.types.values import from_json, to_json
from retinue.types.waits import NO_DEFAULT, MessageWait

if TYPE_CHECKING:
    from pydantic_ai import Agent

P = ParamSpec("P")
T = TypeVar("T")


class Task:
    """A subagent's first argument. In an async function await its methods; in a plain one they block.

    The function runs from the top in every attempt, and calls that are already in the journal return at once.
    """

    def __init__(self, context: TaskContext, calls: Calls, resources: Resources) -> None:
        self._context, self._calls, self._resources = context, calls, resources
        self.run_id = context.task.run_id
        self.key = context.task.key
        self.feedback = list(context.feedback)
        """The reasons of reviewers who sent its output back, oldest first."""
        self.attachments = list(context.attached)
        """The files that the task was given with `attach`. Pass them on to `ask` or `delegate`."""

    @property
    def workdir(self) -> TaskWorkdir:
        """Its private copy of the team's `workdir`: `read`, `glob`, `grep`, `write`, `edit` and `bash`."""
        return TaskWorkdir(self._resources.built_in_tools(self._context, self._calls), self._run)

    def _run(self, work: Coroutine[Any, Any, T]) -> Coroutine[Any, Any, T]:
        return run_on_loop(self._calls.tracker.loop, work)  # type: ignore[no-any-return]

    @overload
    def call(self, tool: Callable[P, Awaitable[T]], /, *args: P.args, **kwargs: P.kwargs) -> Coroutine[Any, Any, T]: ...
    @overload
    def call(self, tool: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Coroutine[Any, Any, T]: ...
    def call(self, tool: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Calls a `@tool` through the journal."""
        if (spec := tool_of(tool)) is None:
            raise RetinueError(f"{getattr(tool, '__name__', tool)} is not a tool. Put @tool(effect=...) above it.")
        return self._run(call_function(self._calls, spec, spec.signature.name_arguments(args, kwargs)))

    def ask(
        self, agent: "Agent[Any, T]", prompt: object, *, attach: object = None, deps: Any = None
    ) -> Coroutine[Any, Any, T]:
        """Runs a pydantic-ai Agent within this task, with each of its model and tool calls in the journal.

        `attach` is a file or a list of files, as in a team file's step. Images may also stand in the prompt.
        """
        from retinue.agents.pydantic_ai.existing import AgentRunner

        return self._run(AgentRunner(self._calls, self._resources).ask(self._context, agent, prompt, attach, deps))

    @overload
    def delegate(
        self, subagent: Subagent[T], input: object, *, attach: object = None, reason: str | None = None
    ) -> Coroutine[Any, Any, T]: ...
    @overload
    def delegate(
        self, subagent: str | PythonTeam, input: object, *, attach: object = None, reason: str | None = None
    ) -> Coroutine[Any, Any, Any]: ...
    def delegate(self, subagent: Any, input: object, *, attach: object = None, reason: str | None = None) -> Any:
        """Runs a subagent or a team and returns its output, or raises `TaskFailed`. For several, `asyncio.gather`."""

        async def work() -> Any:
            name = getattr(subagent, "name", subagent)
            output = await self._calls.delegations.delegate(name, to_json(input), reason, attach)
            return output if isinstance(subagent, str) else from_json(subagent._output_type, output)

        return self._run(work())

    def decide(
        self, action: str, *, reasoning: str | None = None, confidence: float | None = None
    ) -> Coroutine[Any, Any, None]:
        """Records a decision. The last reasoning and confidence given become the task's."""
        if confidence is not None and not 0 <= confidence <= 1:
            raise RetinueError(f"task.decide: confidence must be between 0 and 1, not {confidence}.")
        return self._run(self._calls.decisions.record(action, reasoning, confidence))

    def receive(
        self,
        name: str,
        type: Any = Any,
        *,
        deadline: str | float | timedelta | None = None,
        otherwise: Any = NO_DEFAULT,
    ) -> Coroutine[Any, Any, Any]:
        """Waits for the next message of that name, as `Run.receive` does. The task holds no slot meanwhile."""
        fields = {"name": name, "deadline": deadline, "schema": json_schema(type)}
        asked = parse(MessageWait, fields, "The call of task.receive")
        if otherwise is not NO_DEFAULT:
            asked = asked.model_copy(update={"otherwise": NO_DEFAULT})

        async def work() -> Any:
            value = await self._calls.mailbox.receive(asked, keep_silence=otherwise is not NO_DEFAULT)
            return otherwise if value is NO_DEFAULT else parse(type, value, f"The message {name!r}")

        return self._run(work())

    def ask_person(
        self, question: str, type: Any = str, *, deadline: str | float | timedelta | None = None
    ) -> Coroutine[Any, Any, Any]:
        """Puts a question into the inbox, and returns the answer. Raises `ToolError` if nobody gives one."""
        seconds = None if deadline is None else parse(Seconds, deadline, "The deadline of task.ask_person")

        async def work() -> Any:
            return parse(type, await self._calls.mailbox.ask_person(question, json_schema(type), seconds), "The answer")

        return self._run(work())

    def read(self, name: str, version: int | None = None) -> Coroutine[Any, Any, str | bytes]:
        """An artifact as it was written, by default its latest version. Raises `ToolError` if there is none."""
        return self._run(self._calls.artifacts.read(name, version))

    def write(self, name: str, content: str | bytes) -> Coroutine[Any, Any, int]:
        """Adds a version of an artifact to the run's workspace, and returns its number."""
        if not isinstance(content, str | bytes):
            raise RetinueError(f"task.write takes text or bytes, not {type(content).__name__}. Try json.dumps.")
        return self._run(self._calls.artifacts.write(name, content))

"""`subagent`: a function or a pydantic-ai Agent that runs as a Temporal activity."""

import inspect
import re
from collections.abc import Awaitable, Callable, Sequence
from datetime import timedelta
from functools import cached_property
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypedDict, TypeVar, Unpack, overload

from pydantic import ValidationError

from retinue.definitions.provider_settings import find_unknown_setting
from retinue.definitions.signatures import Signature, json_schema, source_digest
from retinue.types.errors import RetinueError, field_errors
from retinue.types.options import SubagentOptions
from retinue.types.specs import FILE_TOOLS, WAITING_TOOLS, SubagentSpec
from retinue.types.values import fingerprint

if TYPE_CHECKING:
    from pydantic_ai import Agent

_AGENTS_TOOLS = (*WAITING_TOOLS, *FILE_TOOLS)

Out = TypeVar("Out")
Out_co = TypeVar("Out_co", covariant=True)


def check_name(name: object, what: str) -> str:
    """Returns the name of a Python subagent or team, or raises an error if it cannot be one."""
    if not isinstance(name, str) or not re.fullmatch(r"\w[\w-]{0,99}", name):
        raise RetinueError(f"A {what} needs a name of letters, digits, _ and -, not {name!r}. Pass name=.")
    return name


class Named(Protocol):
    """A Python team, whose module imports this one."""

    name: str


class SubagentKeywords(TypedDict, total=False):
    """The keyword arguments of `subagent`."""

    name: str
    version: str | int
    explain: bool
    deps: Any
    description: str
    model: str | Sequence[str]
    settings: dict[str, Any]
    max_retries: int
    max_outage: str | float | timedelta
    backoff: dict[str, Any]
    timeout: str | float | timedelta
    budget: dict[str, float]
    max_turns: int
    review: str | dict[str, Any]
    delegates: "Sequence[str | Subagent[Any] | Named]"
    remember: bool
    tools: Sequence[str]


class Subagent(Generic[Out_co]):
    """What `subagent` returns. Pass it to `Run.call`, `Run.map` or `Task.delegate`."""

    # Users hold this object, so the members that only Retinue's other modules need start with an underscore.

    def __init__(self, target: Any, given: SubagentKeywords) -> None:
        rest: dict[str, Any] = dict(given)
        is_function = not hasattr(target, "output_type")
        own_name = getattr(target, "__name__" if is_function else "name", None)
        self.name = check_name(rest.pop("name", own_name), "subagent")
        self._version = rest.pop("version", None)
        self._explain = bool(rest.pop("explain", False))
        self._deps = rest.pop("deps", None)
        self._signature = Signature(target, "Task") if is_function else None
        self._agent: Any = None if is_function else target
        if is_function and self._explain:
            raise RetinueError(f"subagent {self.name}: explain=True is for an Agent. A function calls task.decide().")
        self._tools = list(rest.pop("tools", ()))
        if is_function and (self._tools or rest.get("remember")):
            raise RetinueError(f"subagent {self.name}: tools= and remember= are for an Agent, not a function.")
        if any(name not in _AGENTS_TOOLS for name in self._tools):
            raise RetinueError(
                f"subagent {self.name}: tools= takes a list of {', '.join(map(repr, _AGENTS_TOOLS))}. "
                "Give other tools to the Agent itself."
            )
        described = inspect.getdoc(target) if is_function else target.description
        rest.setdefault("description", described.split("\n\n")[0] if isinstance(described, str) else "")
        rest["delegates"] = [getattr(other, "name", other) for other in rest.get("delegates", ())]
        try:
            self._options = SubagentOptions(**rest)
        except ValidationError as error:
            raise RetinueError(f"subagent {self.name}: {field_errors(error)}") from None

    if not TYPE_CHECKING:

        def __call__(self, *args, **kwargs):
            """Explains that a subagent is not called directly. It is hidden so that type checkers refuse that too."""
            raise RetinueError(
                f"Run a subagent with `run.call({self.name}, ...)` or `task.delegate({self.name}, ...)`."
            )

    def __repr__(self) -> str:
        return f"<subagent {self.name}>"

    @cached_property
    def _output_type(self) -> Any:
        """The Python type that its output is converted back to."""
        if self._signature:
            return self._signature.returns
        from retinue.definitions.existing_agents import output_type

        return output_type(self._agent.output_type)

    @cached_property
    def _spec(self) -> SubagentSpec:
        """Its definition, as a run stores it."""
        if unknown := find_unknown_setting(self._options.settings):
            raise RetinueError(f"subagent {self.name}: {unknown[1]}")
        if self._signature:
            code = source_digest(self._signature.function)
        else:
            from retinue.definitions.existing_agents import check_agent, digest_agent

            check_agent(self.name, self._agent, self._explain)
            code = digest_agent(self._agent)
        return SubagentSpec(
            **dict(self._options.model_copy(update={"max_outage": self._options.outage_allowed()})),
            name=self.name,
            kind="function" if self._signature else "agent",
            tools=self._tools,
            output=json_schema(self._output_type),
            code=fingerprint(code, self._version, self._explain),
        )


class _Decorator(Protocol):
    @overload
    def __call__(self, target: Callable[..., Awaitable[Out]], /) -> Subagent[Out]: ...
    @overload
    def __call__(self, target: Callable[..., Out], /) -> Subagent[Out]: ...


@overload
def subagent(target: "Agent[Any, Out]", /, **options: Unpack[SubagentKeywords]) -> Subagent[Out]: ...
@overload
def subagent(target: Callable[..., Awaitable[Out]], /, **options: Unpack[SubagentKeywords]) -> Subagent[Out]: ...
@overload
def subagent(target: Callable[..., Out], /, **options: Unpack[SubagentKeywords]) -> Subagent[Out]: ...
@overload
def subagent(**options: Unpack[SubagentKeywords]) -> _Decorator: ...
def subagent(target: Any = None, /, **options: Unpack[SubagentKeywords]) -> Any:
    """Makes a function, sync or async, or a pydantic-ai `Agent` a subagent.

    It takes the options of an agent in a team file, and also:
        version: Change it so that no rerun reuses its tasks, as after an upgrade of a package that it uses.
        explain: Asks an Agent for its reasoning and confidence, as a declared agent is asked.
        deps: An Agent's dependencies.
        tools: Gives an Agent built-in tools, such as `"ask_person"` or `"bash"`.
    """
    return (lambda decorated: Subagent(decorated, options)) if target is None else Subagent(target, options)

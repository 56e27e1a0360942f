"""`@tool`: a function whose calls are journaled."""

import functools
import inspect
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeVar, cast, get_args, overload

from retinue.definitions.effect_keys import KeyRule, rule_from_function
from retinue.definitions.signatures import Signature
from retinue.types.errors import RetinueError
from retinue.types.options import KeyScope
from retinue.types.status import Effect

F = TypeVar("F", bound=Callable[..., Any])


@dataclass(frozen=True, eq=False)
class Tool:
    """What `@tool` knows of a function: its name, its effect, and whether a person must approve each call."""

    name: str
    effect: Effect
    approval: bool
    signature: Signature
    key_rule: KeyRule | None = None


ROUTE: ContextVar[Callable[[Tool, dict[str, Any]], Any] | None] = ContextVar("retinue.route", default=None)
"""Set inside a task or a team. A Python call of a tool goes to this function, and not straight to the tool's code."""

ADMITTED: ContextVar[Tool | None] = ContextVar("retinue.admitted", default=None)
"""The tool whose next call skips `ROUTE`, because that call is already journaled and pydantic-ai is making it."""

IDEMPOTENCY_KEY: ContextVar[str] = ContextVar("retinue.idempotency_key")
"""The key of the tool call that is running."""


def tool_of(function: object) -> Tool | None:
    """Returns the `Tool` of a function that `@tool` decorates, or None for anything else."""
    found = vars(function).get("__retinue_tool__") if inspect.isfunction(function) else None
    return cast(Tool | None, found)


def idempotency_key() -> str:
    """Returns the running tool call's key: 32 hex digits, the same in every attempt, rerun and fork."""
    try:
        return IDEMPOTENCY_KEY.get()
    except LookupError:
        raise RetinueError("idempotency_key() works only inside a tool that a task is calling.") from None


@overload
def tool(function: F, /) -> F: ...
@overload
def tool(
    *,
    effect: Effect = "once",
    approval: bool = False,
    name: str | None = None,
    key: Callable[..., object] | None = None,
    scope: KeyScope = "run",
) -> Callable[[F], F]: ...
def tool(
    function: Any = None,
    /,
    *,
    effect: Effect = "once",
    approval: bool = False,
    name: str | None = None,
    key: Callable[..., object] | None = None,
    scope: KeyScope = "run",
) -> Any:
    """Makes a function a tool. Outside a run it stays a plain function.

    Args:
        effect: `read` changes nothing, and `idempotent` is safe to repeat. A `once` tool is never called again
            unasked, even when its outcome is unknown.
        approval: A person must approve each call.
        name: Defaults to the function's.
        key: Says which act a `once` call is, such as an invoice's number. It gets the arguments that it names, or else
            all of them as one dict. A later call with the same key gets the recorded result, and does not act.
        scope: Where the key holds: in a `run` with its reruns and forks, or in the whole `project`.
    """
    if effect not in get_args(Effect):
        raise RetinueError(f"@tool: effect must be read, idempotent or once, not {effect!r}.")
    if scope not in get_args(KeyScope):
        raise RetinueError(f"@tool: scope must be run or project, not {scope!r}.")
    if not (callable(key) or (key is None and scope == "run")):
        raise RetinueError('@tool: give the key as a function, like key=lambda invoice: invoice["no"].')
    if key and effect != "once":
        raise RetinueError(f"@tool: a key is for a `once` tool, and a {effect} tool may be called again anyway.")
    if function is None:
        return functools.partial(tool, effect=effect, approval=approval, name=name, key=key, scope=scope)
    name, signature = name or function.__name__, Signature(function)
    spec = Tool(name, effect, approval, signature, rule_from_function(key, scope, name, signature) if key else None)

    def call(*args: Any, **kwargs: Any) -> Any:
        route = ROUTE.get()
        if route is None or ADMITTED.get() is spec:
            ADMITTED.set(None)  # a call that the tool makes to itself is a new call
            return function(*args, **kwargs)
        return route(spec, spec.signature.name_arguments(args, kwargs))

    async def call_async(*args: Any, **kwargs: Any) -> Any:
        return await call(*args, **kwargs)

    wrapper = functools.wraps(function)(call_async if spec.signature.is_async else call)
    wrapper.__name__ = spec.name
    vars(wrapper)["__retinue_tool__"] = spec
    return wrapper

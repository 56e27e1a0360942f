"""The only module that touches pydantic-ai's private attributes. Each function says why no public API will do.

`pyproject.toml` allows only the versions of pydantic-ai that this was tested with. Before raising that bound, run
`tests/definitions/test_existing_agents.py`, `tests/journal/test_past*.py` and `tests/tools/test_mcp*.py`, which fail
if one of these attributes has gone or changed its meaning.
"""

from copy import copy
from datetime import timedelta
from typing import Any

from pydantic_ai import Agent, AgentRun, FunctionToolset
from pydantic_ai.agent import _AUTO_INJECT_CAPABILITY_TYPES
from pydantic_ai.tool_manager import ToolManager
from pydantic_ai.toolsets import DynamicToolset

_RUN_PROGRESS = {
    "state": ("run_step", "output_retries_used", "default_output_modes", "mcp_tool_defs_cache"),
    "deps": ("prompt", "established_tool_names", "may_add_deferred_tools"),
}
"""What later turns of a run depend on, by the attribute of `AgentRun.ctx` that holds it."""

_DEFAULT_MCP_TIMEOUT = timedelta(minutes=5)
_LONGER_THAN_ANY_TASK = timedelta(days=365)


def prompt_sources(agent: Agent[Any, Any]) -> list[Any]:
    """Returns the Agent's instructions and then its system prompts, as the texts and functions that the user gave.

    The public `system_prompt_parts` leaves out instructions, and calls the functions, which needs a run.
    """
    instructions = [sourced.instruction for sourced in agent._instructions]
    return [*instructions, *agent._system_prompts, *(runner.function for runner in agent._system_prompt_functions)]


def output_validators(agent: Agent[Any, Any]) -> list[Any]:
    """Returns the Agent's output validator functions. The public API can add one, but cannot list them."""
    return [validator.function for validator in agent._output_validators]


def compacts_itself(agent: Agent[Any, Any]) -> bool:
    """Whether a capability of the Agent's has a `compact_history` hook. No public API looks into wrapped ones."""
    return agent.root_capability._has_compact_history


def set_toolset_id(toolset: FunctionToolset[Any] | DynamicToolset[Any], toolset_id: str) -> None:
    """Gives a toolset an id. The public API takes one only in the constructor, which the user has already called."""
    toolset._id = toolset_id


def connects_per_run(toolset: Any) -> bool:
    """Whether an `MCPToolset` makes a new client for each run, because its `auth` or `headers` is a function."""
    return bool(toolset._resolves_per_run)


def lift_call_timeout(client: Any) -> None:
    """Leaves the limit on an MCP client's calls to the task's timeout, unless the client has other than the default.

    The public API takes a timeout only in the constructor, which the user has already called. None would not do: it
    leaves five minutes as the limit over HTTP.
    """
    if client._session_kwargs["read_timeout_seconds"] in (None, _DEFAULT_MCP_TIMEOUT.total_seconds()):
        client._session_kwargs["read_timeout_seconds"] = _LONGER_THAN_ANY_TASK.total_seconds()
        if getattr(client.transport, "sse_read_timeout", False) in (None, _DEFAULT_MCP_TIMEOUT):
            client.transport.sse_read_timeout = _LONGER_THAN_ANY_TASK


def is_internal_toolset(toolset: object) -> bool:
    """Whether pydantic-ai added this toolset for its own use. Such classes are not exported."""
    return type(toolset).__module__.startswith("pydantic_ai.toolsets._")


def has_own_capabilities(agent: Agent[Any, Any]) -> bool:
    """Whether the user gave the Agent a capability. Those that pydantic-ai gives every Agent are not exported."""
    return any(type(one) not in _AUTO_INJECT_CAPABILITY_TYPES for one in agent.root_capability.capabilities)


def tool_manager(run: AgentRun[Any, Any]) -> ToolManager[Any]:
    """Returns the manager of a run's current turn. The public API shows it only to code within that turn."""
    return run.ctx.deps.tool_manager


def run_progress(run: AgentRun[Any, Any]) -> dict[tuple[str, str], Any]:
    """Returns what a run knows beside its messages and usage, the two that the public API can hand to another run."""
    return {
        (holder, name): copy(getattr(getattr(run.ctx, holder), name))
        for holder, names in _RUN_PROGRESS.items()
        for name in names
    }


def continue_run(run: AgentRun[Any, Any], progress: dict[tuple[str, str], Any]) -> None:
    """Gives a run the `run_progress` of the one whose messages it was started with."""
    for (holder, name), value in progress.items():
        setattr(getattr(run.ctx, holder), name, copy(value))

"""Finds the MCP servers of a user's own Agent, so that they are looked after as a team's are."""

import inspect
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from pydantic_ai import RunContext, ToolsetTool
from pydantic_ai.toolsets import DynamicToolset

from retinue.definitions.existing_agents import is_mcp


def supervise_servers(toolset: Any) -> None:
    """For `toolset.apply`. It does nothing to a toolset that it has seen before."""
    if is_mcp(toolset):
        from retinue.tools.mcp_client import supervise

        supervise(toolset)
    elif isinstance(toolset, DynamicToolset) and not isinstance(toolset.toolset_func, _SupervisedFactory):
        toolset.toolset_func = _SupervisedFactory(toolset.toolset_func)


def call_preparation(tool: ToolsetTool[Any] | None, toolset_id: str) -> Callable[[], Awaitable[None]] | None:
    """The `ToolCall.prepare` for a tool of the toolset with that id, if that is a supervised MCP server's."""
    leaves: list[Any] = []
    if tool:
        tool.toolset.apply(leaves.append)
    client = next((leaf.client for leaf in leaves if leaf.id == toolset_id and is_mcp(leaf)), None)
    return getattr(client, "prepare_call", None)


@dataclass(frozen=True)
class _SupervisedFactory:
    """Wraps the function of a dynamic toolset, whose servers exist only once it has been called."""

    make: Callable[[RunContext[Any]], Any]

    async def __call__(self, ctx: RunContext[Any]) -> Any:
        made = self.make(ctx)
        toolset = await made if inspect.isawaitable(made) else made
        if toolset is not None:
            toolset.apply(supervise_servers)
        return toolset

"""A model gets the beginning of a long tool result, and from then on a tool to read the rest."""

from typing import Any

from pydantic_ai import FunctionToolset, RunContext, ToolsetTool, WrapperToolset

from retinue.agents.pydantic_ai.conversation import CONVERSATION, NOTES
from retinue.types.errors import ToolError, suggest
from retinue.types.values import as_text

_CHARS = 40_000
"""The most of one result that a model gets at once."""


def shortened(position: str, result: Any) -> Any:
    try:
        text = as_text(result)
    except TypeError:  # an image, or the like
        return result
    if len(text) <= _CHARS:
        return result
    CONVERSATION.get().overflow[position] = text
    return _excerpt(position, text, 0)


def _excerpt(position: str, text: str, offset: int) -> str:
    end = min(offset + _CHARS, len(text))
    more = f' Call read_more(result="{position}", offset={end}) to read on.' if end < len(text) else ""
    return f"{text[offset:end]}\n[Excerpt: characters {offset} to {end} of {len(text)}.{more}]"


async def read_more(result: str, offset: int) -> str:
    """Reads on in a tool result that was too long to give whole.

    Args:
        result: As the excerpt names it.
        offset: The character to start at.
    """
    overflow = CONVERSATION.get().overflow
    if result not in overflow:
        raise ToolError(f"No long result is called {result!r}.{suggest(result, overflow)}")
    return _excerpt(result, overflow[result], max(offset, 0))


_READ_MORE = FunctionToolset[Any]([read_more], id=NOTES, max_retries=3)


class WithReadMore(WrapperToolset[Any]):
    """A wrapper and not a second toolset, which pydantic-ai would ask in a task group of its own at every turn."""

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        tools = await super().get_tools(ctx)
        return await _READ_MORE.get_tools(ctx) | tools if CONVERSATION.get().overflow else tools

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        return await (_READ_MORE if tool.toolset is _READ_MORE else self.wrapped).call_tool(name, tool_args, ctx, tool)

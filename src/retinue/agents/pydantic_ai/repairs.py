"""Mends what servers get wrong in a response, before it goes on record."""

from pydantic_ai import (
    ModelResponse,
    TextPart,
    ThinkingPart,
    ToolCallPart,
)

from retinue.agents.pydantic_ai.reasons import REASON
from retinue.types.values import fingerprint, well_formed


def make_well_formed(response: ModelResponse) -> None:
    """A response may end in half of a surrogate pair, and could then not be sent back with the next request."""
    for part in response.parts:
        if isinstance(part, TextPart | ThinkingPart):
            part.content = well_formed(part.content)
        elif isinstance(part, ToolCallPart):
            part.args = well_formed(part.args)


def drop_repeated_calls(response: ModelResponse) -> None:
    """Some servers send a call twice. With the same id, tool and arguments, it is one call."""
    seen, parts = set(), []
    for part in response.parts:
        if isinstance(part, ToolCallPart) and part.tool_call_id:
            arguments = {name: value for name, value in part.args_as_dict().items() if name != REASON}
            if (call := fingerprint(part.tool_call_id, part.tool_name, arguments)) in seen:
                continue
            seen.add(call)
        parts.append(part)
    response.parts = parts

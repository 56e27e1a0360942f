"""Mends what servers get wrong in a response, before it goes on record."""

from collections.abc import Iterable

from pydantic_ai import ModelResponse, TextPart, ThinkingPart, ToolCallPart

from retinue.agents.pydantic_ai.reasons import REASON
from retinue.types.values import fingerprint, well_formed


def repair(response: ModelResponse, earlier_ids: Iterable[str], salt: str) -> None:
    """Changes the response in place. A tool call that needs another id gets one that is made from `salt`."""
    _make_well_formed(response)
    _drop_repeated_calls(response)
    _make_ids_unique(response, set(earlier_ids), salt)


def _make_well_formed(response: ModelResponse) -> None:
    """A response may end in half of a surrogate pair, and could then not be sent back with the next request."""
    for part in response.parts:
        if isinstance(part, TextPart | ThinkingPart):
            part.content = well_formed(part.content)
        elif isinstance(part, ToolCallPart):
            part.args = well_formed(part.args)


def _drop_repeated_calls(response: ModelResponse) -> None:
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


def _make_ids_unique(response: ModelResponse, taken: set[str], salt: str) -> None:
    """Some servers repeat the ids of tool calls, or send none."""
    for index, call in enumerate(response.tool_calls):
        if not call.tool_call_id or call.tool_call_id in taken:
            call.tool_call_id = f"call_{fingerprint(salt, index)[:16]}"
        taken.add(call.tool_call_id)

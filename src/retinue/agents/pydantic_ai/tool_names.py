"""Gives a tool whose name providers refuse another name, in the request and the response only.

So the journal, a user's hooks and a run in flight all keep the tool's own name.
"""

import copy
import re
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Any, TypeVar

from pydantic_ai import ModelMessage, ModelResponse, ToolAvailabilityDeltaPart
from pydantic_ai.models import CompletedStreamedResponse, ModelRequestParameters, StreamedResponse
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.settings import ModelSettings, ToolOrOutput

from retinue.types.values import fingerprint

_Message = TypeVar("_Message", bound=ModelMessage)

_LONGEST = 64
_REFUSED_CHARACTER = re.compile(r"[^A-Za-z0-9_-]")
_NAMED_PARTS = ("tool-call", "tool-return", "retry-prompt")


class ProviderToolNames(WrapperModel):
    """A model that takes tools of any name."""

    async def request(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
    ) -> ModelResponse:
        """Most requests have no name to change, and pass as they are."""
        request = messages, model_settings, model_request_parameters
        if not (names := _substitutes(messages, model_request_parameters)):
            return await self.wrapped.request(*request)
        return _restored(await self.wrapped.request(*_renamed_request(*request, names)), names)

    @asynccontextmanager
    async def request_stream(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
        run_context: Any = None,
    ) -> AsyncIterator[StreamedResponse]:
        """If there are names to change, the events come once the response is whole."""
        request = messages, model_settings, model_request_parameters
        if not (names := _substitutes(messages, model_request_parameters)):
            async with self.wrapped.request_stream(*request, run_context) as stream:
                yield stream
            return
        async with self.wrapped.request_stream(*_renamed_request(*request, names), run_context) as stream:
            async for _ in stream:
                pass
        response = _restored(stream.get(), names)
        yield CompletedStreamedResponse(response, model_request_parameters=model_request_parameters, replay_events=True)


def _substitutes(messages: list[ModelMessage], parameters: ModelRequestParameters) -> dict[str, str]:
    """`a_b` for `a.b`. A name that would be too long, or another tool's, ends in a digest of the original.

    Providers also check the names in earlier calls, whose tools may have been withdrawn, or made up by the model.
    """
    offered = sorted(tool.name for tool in parameters.function_tools)
    called = [call.tool_name for said in messages if isinstance(said, ModelResponse) for call in said.tool_calls]
    taken, names = set(parameters.tool_defs), {}
    for name in dict.fromkeys([*offered, *called]):
        if len(name) > _LONGEST or _REFUSED_CHARACTER.search(name):
            plain = _REFUSED_CHARACTER.sub("_", name)
            fits = len(plain) <= _LONGEST and plain not in taken
            names[name] = plain if fits else f"{plain[: _LONGEST - 9]}_{fingerprint(name)[:8]}"
            taken.add(names[name])
    return names


def _renamed_request(
    messages: list[ModelMessage],
    settings: ModelSettings | None,
    parameters: ModelRequestParameters,
    names: Mapping[str, str],
) -> tuple[list[ModelMessage], ModelSettings | None, ModelRequestParameters]:
    def new(name: str) -> str:
        return names.get(name, name)

    if settings and isinstance(choice := settings.get("tool_choice"), list):
        settings = {**settings, "tool_choice": list(map(new, choice))}
    elif settings and isinstance(choice := settings.get("tool_choice"), ToolOrOutput):
        settings = {**settings, "tool_choice": replace(choice, function_tools=list(map(new, choice.function_tools)))}
    visibility = parameters.tool_visibility
    parameters = replace(
        parameters,
        function_tools=[replace(tool, name=new(tool.name)) for tool in parameters.function_tools],
        tool_visibility=visibility and {new(name): how for name, how in visibility.items()},
        revealed_tool_names=set(map(new, parameters.revealed_tool_names)),
        introduced_tool_names=set(map(new, parameters.introduced_tool_names)),
    )
    return [_renamed(message, names) for message in messages], settings, parameters


def _restored(response: ModelResponse, names: Mapping[str, str]) -> ModelResponse:
    return _renamed(response, {substitute: name for name, substitute in names.items()})


def _renamed(message: _Message, names: Mapping[str, str]) -> _Message:
    def renamed_part(part: Any) -> Any:
        if isinstance(part, ToolAvailabilityDeltaPart):
            return replace(part, tools_added=[names.get(name, name) for name in part.tools_added])
        if part.part_kind in _NAMED_PARTS and part.tool_name in names:
            return replace(part, tool_name=names[part.tool_name])
        return part

    renamed = copy.copy(message)
    renamed.parts = list(map(renamed_part, message.parts))
    return renamed

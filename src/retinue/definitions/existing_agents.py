"""Inspects a pydantic-ai Agent that a user made a subagent: its output type, its toolsets and a digest of it."""

import inspect
import operator
from collections.abc import Sequence
from functools import reduce
from typing import Any, get_type_hints

from pydantic_ai import Agent, FunctionToolset, NativeOutput, PromptedOutput, TextOutput, ToolOutput
from pydantic_ai.toolsets import DynamicToolset

from retinue.definitions import pydantic_ai_internals as internals
from retinue.definitions.signatures import source_digest
from retinue.types.errors import RetinueError
from retinue.types.values import Json, fingerprint


def output_type(spec: Any) -> Any:
    """Returns the type of the output of an Agent whose `output_type=` is `spec`."""
    types = [get_type_hints(c).get("return", Any) if inspect.isroutine(c) else c for c in _output_choices(spec)]
    return Any if Any in types else reduce(operator.or_, [type(None) if found is None else found for found in types])


def is_mcp(toolset: object) -> bool:
    """Whether the toolset is an MCP server's. It goes by the class's name, because importing MCP takes seconds."""
    return any(base.__name__ == "MCPToolset" for base in type(toolset).__mro__)


def check_agent(name: str, agent: Agent[Any, Any], explain: bool) -> None:
    """Refuses an Agent whose calls could not be journaled, and gives an id to each toolset that has none.

    pydantic-ai's durable execution needs those ids.
    """
    has_output_function = any(map(inspect.isroutine, _output_choices(agent.output_type)))
    if explain and (has_output_function or internals.output_validators(agent)):
        raise RetinueError(
            f"subagent {name}: explain=True wraps the output, which its validators or functions would not expect. "
            "Move their checks into the output type, or leave explain out."
        )
    for index, toolset in enumerate(leaf_toolsets(agent)):
        if is_mcp(toolset):
            toolset.id = toolset.id or f"mcp{index}"
        elif isinstance(toolset, FunctionToolset | DynamicToolset):
            internals.set_toolset_id(toolset, toolset.id or f"toolset{index}")
        elif not internals.is_internal_toolset(toolset):
            raise RetinueError(
                f"subagent {name}: the calls of {type(toolset).__name__} cannot be journaled. "
                "Offer its tools through a FunctionToolset or an MCPToolset."
            )


def digest_agent(agent: Agent[Any, Any]) -> str:
    """Returns a digest of the Agent's instructions, validators, tools and settings, but not of its model.

    It goes into the identity of stored tasks, so it must stay the same for the same Agent in every release.
    """
    sources = [*internals.prompt_sources(agent), *internals.output_validators(agent)]
    settings = agent.model_settings if isinstance(agent.model_settings, dict) else {}
    return fingerprint(
        [_describe_source(source) for source in sources],
        [_describe_toolset(toolset) for toolset in leaf_toolsets(agent)],
        {name: value for name, value in settings.items() if isinstance(value, str | float | int)},
    )


def _output_choices(spec: Any) -> list[Any]:
    """Returns the types and output functions in an `output_type=`."""
    if isinstance(spec, NativeOutput | PromptedOutput):
        return _output_choices(spec.outputs)
    if isinstance(spec, ToolOutput):
        return _output_choices(spec.output)
    if isinstance(spec, TextOutput):
        return [spec.output_function]
    return [choice for part in spec for choice in _output_choices(part)] if isinstance(spec, Sequence) else [spec]


def leaf_toolsets(agent: Agent[Any, Any]) -> list[Any]:
    """Returns the toolsets that hold the Agent's tools, without those that only wrap or combine others."""
    leaves: list[Any] = []
    for toolset in agent.toolsets:
        toolset.apply(leaves.append)
    return leaves


def _describe_source(source: Any) -> Json:
    if inspect.isroutine(source):
        return source_digest(source)
    return getattr(source, "content", source if isinstance(source, str | None) else type(source).__name__)


def _describe_toolset(toolset: Any) -> Json:
    tools = toolset.tools.values() if isinstance(toolset, FunctionToolset) else ()
    return [toolset.id, *([tool.name, tool.description, tool.function_schema.json_schema] for tool in tools)]

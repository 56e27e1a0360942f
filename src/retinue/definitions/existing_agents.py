"""What Retinue must know of a user's pydantic-ai Agent. The library keeps some of it in private attributes."""

import inspect
import operator
from collections.abc import Sequence
from functools import reduce
from typing import Any, get_type_hints

from pydantic_ai import FunctionToolset, NativeOutput, PromptedOutput, TextOutput, ToolOutput
from pydantic_ai.toolsets import DynamicToolset

from retinue.definitions.signatures import source_digest
from retinue.types.errors import RetinueError
from retinue.types.values import Json, fingerprint


def _choices(spec: Any) -> list[Any]:
    """The types and output functions in an `output_type=`."""
    if isinstance(spec, NativeOutput | PromptedOutput):
        return _choices(spec.outputs)
    if isinstance(spec, ToolOutput):
        return _choices(spec.output)
    if isinstance(spec, TextOutput):
        return [spec.output_function]
    return [choice for part in spec for choice in _choices(part)] if isinstance(spec, Sequence) else [spec]


def output_type(spec: Any) -> Any:
    """The type of `result.output`."""
    types = [get_type_hints(c).get("return", Any) if inspect.isroutine(c) else c for c in _choices(spec)]
    return Any if Any in types else reduce(operator.or_, [type(None) if found is None else found for found in types])


def is_mcp(toolset: object) -> bool:
    return any(base.__name__ == "MCPToolset" for base in type(toolset).__mro__)  # importing MCP takes seconds


def check_agent(name: str, agent: Any, explain: bool) -> None:
    """Refuses what the journal could not keep, and gives toolsets the ids that it needs."""
    if explain and (agent._output_validators or any(map(inspect.isroutine, _choices(agent.output_type)))):
        raise RetinueError(
            f"subagent {name}: explain=True wraps the output, which its validators or functions would not expect. "
            "Move their checks into the output type, or leave explain out."
        )
    leaves: list[Any] = []
    for toolset in agent.toolsets:
        toolset.apply(leaves.append)
    for index, leaf in enumerate(leaves):
        if is_mcp(leaf):
            leaf.id = leaf.id or f"mcp{index}"
        elif isinstance(leaf, FunctionToolset | DynamicToolset):
            leaf._id = leaf.id or f"toolset{index}"
        elif not type(leaf).__module__.startswith("pydantic_ai.toolsets._"):
            raise RetinueError(
                f"subagent {name}: the calls of {type(leaf).__name__} cannot be journaled. "
                "Offer its tools through a FunctionToolset or an MCPToolset."
            )


def _described(part: Any) -> Json:
    part = getattr(part, "instruction", getattr(part, "function", part))
    if inspect.isroutine(part):
        return source_digest(part)
    return getattr(part, "content", part if isinstance(part, str | None) else type(part).__name__)


def digest_agent(agent: Any) -> str:
    """Of its instructions, tools, validators and settings. The model is recorded apart."""
    texts = [*agent._instructions, *agent._system_prompts, *agent._system_prompt_functions, *agent._output_validators]
    tools: list[Json] = []

    def note(leaf: Any) -> None:
        found = leaf.tools.values() if isinstance(leaf, FunctionToolset) else ()
        tools.append([leaf.id, *([one.name, one.description, one.function_schema.json_schema] for one in found)])

    for toolset in agent.toolsets:
        toolset.apply(note)
    settings = agent.model_settings
    plain = (
        {k: v for k, v in settings.items() if isinstance(v, str | float | int)} if isinstance(settings, dict) else {}
    )
    return fingerprint([_described(part) for part in texts], tools, plain)

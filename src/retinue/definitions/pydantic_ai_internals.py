"""The only module that touches pydantic-ai's private attributes. Each function says why no public API will do.

`pyproject.toml` allows only the versions of pydantic-ai that this was tested with. Before raising that bound, run
`tests/definitions/test_existing_agents.py`, which fails if one of these attributes has gone or changed its meaning.
"""

from typing import Any

from pydantic_ai import Agent, FunctionToolset
from pydantic_ai.toolsets import DynamicToolset


def prompt_sources(agent: Agent[Any, Any]) -> list[Any]:
    """Returns the Agent's instructions and then its system prompts, as the texts and functions that the user gave.

    The public `system_prompt_parts` leaves out instructions, and calls the functions, which needs a run.
    """
    instructions = [sourced.instruction for sourced in agent._instructions]
    return [*instructions, *agent._system_prompts, *(runner.function for runner in agent._system_prompt_functions)]


def output_validators(agent: Agent[Any, Any]) -> list[Any]:
    """Returns the Agent's output validator functions. The public API can add one, but cannot list them."""
    return [validator.function for validator in agent._output_validators]


def set_toolset_id(toolset: FunctionToolset[Any] | DynamicToolset[Any], toolset_id: str) -> None:
    """Gives a toolset an id. The public API takes one only in the constructor, which the user has already called."""
    toolset._id = toolset_id


def is_internal_toolset(toolset: object) -> bool:
    """Whether pydantic-ai added this toolset for its own use. Such classes are not exported."""
    return type(toolset).__module__.startswith("pydantic_ai.toolsets._")

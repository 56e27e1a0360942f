"""What Retinue reads from a user's pydantic-ai Agent, some of it from attributes that the library may remove."""

import tomllib
from importlib.metadata import version

import pytest
from lab import ROOT
from packaging.requirements import Requirement
from pydantic_ai import Agent, ExternalToolset, FunctionToolset, InstructionPart
from pydantic_ai.capabilities import Toolset

from retinue import RetinueError
from retinue.definitions import pydantic_ai_internals as internals
from retinue.definitions.existing_agents import check_agent, digest_agent


def tone() -> str:
    return "Be polite."


def language() -> str:
    return "Write English."


def accept(output: str) -> str:
    return output


def shout(text: str) -> str:
    """Says it louder."""
    return text.upper()


def no_tools(ctx):
    return None


def full_agent():
    agent = Agent(
        instructions=["Help.", InstructionPart("Be exact.")],
        system_prompt="Be brief.",
        tools=[shout],
        toolsets=[FunctionToolset([tone]).prefixed("my"), FunctionToolset([language], id="named"), no_tools],
        model_settings={"temperature": 0.5, "stop_sequences": ["END"]},
    )
    agent.instructions(tone)
    agent.system_prompt(language)
    agent.output_validator(accept)
    return agent


def test_prompts_and_validators_are_read_as_they_were_given():
    agent = full_agent()
    assert internals.prompt_sources(agent) == ["Help.", InstructionPart("Be exact."), tone, "Be brief.", language]
    assert internals.output_validators(agent) == [accept]


def test_toolsets_without_an_id_get_one():
    agent, toolsets = full_agent(), []
    check_agent("a", agent, explain=False)
    for toolset in agent.toolsets:
        toolset.apply(toolsets.append)
    assert [toolset.id for toolset in toolsets] == ["<agent>", "toolset1", "named", "toolset3"]


def test_the_tools_of_a_capability_are_accepted():
    """pydantic-ai wraps them in a toolset of a private class."""
    check_agent("a", Agent(capabilities=[Toolset(FunctionToolset([shout]))]), explain=False)


def test_the_digest_is_that_of_the_first_release():
    agent = full_agent()
    check_agent("a", agent, explain=False)
    assert digest_agent(agent) == "f9e962cc6b122319b8013b8173eefc5dcd217cb5ebd6b60fe754fb2faaa4361e"


def test_what_cannot_be_journaled_or_explained_is_refused():
    with pytest.raises(RetinueError, match="explain=True wraps the output"):
        check_agent("a", full_agent(), explain=True)
    with pytest.raises(RetinueError, match="ExternalToolset cannot be journaled"):
        check_agent("a", Agent(toolsets=[ExternalToolset([])]), explain=False)


def test_no_later_minor_version_than_the_tested_one_can_be_installed():
    dependencies = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    [allowed] = [found.specifier for found in map(Requirement, dependencies) if found.name == "pydantic-ai-slim"]
    major, minor, *_ = version("pydantic-ai-slim").split(".")
    assert f"{major}.{int(minor) + 1}" not in allowed

"""`check --live`: finds the models and MCP servers that teams use, and tries each once. Slow to import."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Sequence
from functools import partial
from typing import Any

from pydantic_ai.models import Model
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.settings import merge_model_settings

from retinue.agents.failures import diagnose
from retinue.agents.pydantic_ai.probe import probe_model
from retinue.agents.pydantic_ai.providers import for_request
from retinue.definitions.existing_agents import is_mcp, leaf_toolsets
from retinue.definitions.project import Project
from retinue.definitions.provider_settings import inherited_settings
from retinue.inspection.teams import LiveCheck
from retinue.journal.prices import is_local
from retinue.settings import Settings
from retinue.types.messages import RunOptions, TaskRequest
from retinue.types.options import McpServer
from retinue.types.specs import FALLBACK_MARK, SubagentSpec, TeamSpec, all_steps
from retinue.types.values import Json

_Trial = Callable[[], Awaitable[str]]
"""Tries a model or a server, and says what came of it."""


async def check_live(project: Project, settings: Settings, teams: Sequence[TeamSpec], whole: bool) -> list[LiveCheck]:
    """Tries all at once. For the `whole` project, that includes the models that only `retinue.yaml` names."""
    trials: dict[object, tuple[LiveCheck, _Trial]] = {}
    for team in teams:
        subagents = _subagents(project, team)
        for spec in subagents:
            agent = project.subagents[spec.name]._agent if spec.kind == "agent" else None
            chosen = inherited_settings(team.settings, agent) | spec.settings
            own = getattr(agent, "model_settings", None)
            own = own if isinstance(own, dict) else None
            for model in _models(project, settings, team, spec, agent):
                name, key = (model, model) if isinstance(model, str) else (model.model_id, id(model))
                check = LiveCheck(kind="model", name=name, used_by=[])
                trial = partial(_try_model, model, own, chosen, settings)
                check, _ = trials.setdefault((key, repr(sorted(chosen.items())), repr(own)), (check, trial))
                check.used_by = list(dict.fromkeys([*check.used_by, spec.name]))
            for toolset in filter(is_mcp, leaf_toolsets(agent) if agent else ()):
                check = LiveCheck(kind="MCP server", name=toolset.id, used_by=[spec.name])
                trials.setdefault(id(toolset), (check, partial(_try_toolset, toolset)))
        tools = [tool for spec in subagents for tool in spec.tools] + [s.agent for s in all_steps(team.steps) if s.tool]
        for name, server in team.mcp.items():
            patterns = [tool.removeprefix(f"{name}.") for tool in tools if tool.startswith(f"{name}.")]
            check = LiveCheck(kind="MCP server", name=name, used_by=[team.name])
            trials[team.name, name] = check, partial(_try_server, name, server, settings, patterns)
    used = {check.name for check, _ in trials.values()}
    for name in settings.config.models if whole else ():
        if name not in used and not is_local(name):
            trials[name] = LiveCheck(kind="model", name=name), partial(_try_model, name, None, {}, settings)
    return await asyncio.gather(*(_run(check, trial) for check, trial in trials.values()))


def _subagents(project: Project, team: TeamSpec) -> list[SubagentSpec]:
    """Those that a team names, and their delegates. A team in Python may call any that is written in Python."""
    names = list(project.subagents) if team.module else project.call_graph().named_by(team)[1]
    specs: dict[str, SubagentSpec] = {}
    while names:
        if (name := names.pop(0)) not in specs and (name in team.agents or name in project.subagents):
            specs[name] = project.resolve(team, TaskRequest(key="", agent=name))
            names += specs[name].delegates
    return list(specs.values())


def _models(
    project: Project, settings: Settings, team: TeamSpec, spec: SubagentSpec, agent: Any
) -> Sequence[str | Model]:
    names, own = project.model_for(spec, team, RunOptions(default_model=settings.model)), getattr(agent, "model", None)
    if isinstance(own, Model) and own.model_id == names:
        return list(_members(own))
    return names.split(FALLBACK_MARK) if names else []


def _members(model: Model) -> Iterator[Model]:
    if isinstance(model, FallbackModel):
        for member in model.models:
            yield from _members(member)
    else:
        yield model


async def _run(check: LiveCheck, trial: _Trial) -> LiveCheck:
    try:
        check.detail = await trial()
    except Exception as error:
        check.failed, check.detail = True, diagnose(error).message
    return check


async def _try_model(model: str | Model, own: Any, chosen: dict[str, Json], settings: Settings) -> str:
    if isinstance(model, str) and is_local(model):  # that could start a download
        return "not called, since it is the embedded model"
    await probe_model(model, merge_model_settings(own, for_request(chosen)), settings)
    return "answered"


async def _try_server(name: str, server: McpServer, settings: Settings, patterns: list[str]) -> str:
    from retinue.tools.mcp_servers import check_server

    return _offers(await check_server(name, server, settings.root, patterns))


async def _try_toolset(toolset: Any) -> str:
    from retinue.tools.mcp_client import supervise

    return _offers(await supervise(toolset).list_tools())


def _offers(tools: Sequence[object]) -> str:
    return f"offers {len(tools)} tool{'s' * (len(tools) != 1)}"

"""Loads a team file, or an agent file as a team of one. Whatever would fail in a run is refused here instead."""

import fnmatch
import os
from collections.abc import Collection
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path

from pydantic import BaseModel, ValidationError

from retinue.definitions.agent_file import load_agent_file
from retinue.definitions.documents import Document, KeyPath
from retinue.definitions.provider_settings import find_unknown_setting
from retinue.definitions.steps import (
    RUN_NAMES,
    check_review,
    entries_of,
    explicit_steps,
    mentioned_steps,
    output_template,
    sequential_steps,
)
from retinue.definitions.team_format import AgentEntry, Name, TeamFile, validate_name
from retinue.types.errors import RetinueError, field_errors, suggest
from retinue.types.options import Allow, TeamOptions, WorkdirOptions
from retinue.types.specs import ALL_BUILT_IN_TOOLS, FILE_TOOLS, WORKDIR_TOOLS, StepSpec, SubagentSpec, TeamSpec
from retinue.types.values import Json

_MODEL_ONLY_KEYS = ("instructions", "tools", "model", "settings", "max_outage", "max_turns", "delegates", "remember")
_DEFAULT_COORDINATORS = ("orchestrator", "coordinator")
_COORDINATOR_INSTRUCTIONS = (
    "You coordinate a team. Split the request into parts, and delegate each to the subagent whose description fits "
    "it best. Delegate independent parts at once. A subagent sees only the input that you give it, so pass on all "
    "that it needs, including the results of others. Check what comes back, and send work back if it falls short. "
    "Then answer the request in full from those results, and say what could not be done."
)
"""It is part of the identity of a default coordinator's tasks, so a change would keep them from being reused."""


@dataclass(frozen=True)
class ProjectNames:
    """The names that the project's `activities/` and `workflows/` define."""

    subagents: Collection[str]
    tools: Collection[str]
    teams: Collection[str] = ()


@dataclass(frozen=True)
class LoadedTeam:
    """A team's definition, and warnings about its file."""

    spec: TeamSpec
    warnings: list[str]
    calls_at: dict[str, str] = field(default_factory=dict)
    """For each team that a step calls, the `file:line` of the first such step."""


class _Named(BaseModel, defer_build=True):
    name: Name | None = None


def load_team(path: Path, root: Path, known: ProjectNames, workdir: str | None = None) -> LoadedTeam:
    """Loads the file, or raises `RetinueError` with the file, the line and the fix. `root` is the project's folder."""
    if _is_agent_file(path.name):
        return _single_agent_team(path, root, known, WorkdirOptions.on(workdir, None))
    return _Loader(path, root, known, workdir).load()


def team_name(path: Path) -> str:
    """Returns the name of the file's team, even if the rest of the file has mistakes."""
    try:
        if _is_agent_file(path.name):
            return load_agent_file(path, path.name).spec.name
        document = Document.read(path, path.name)
        document.unwrap("team")
        return document.validate(_Named).name or path.stem
    except RetinueError:
        return path.stem


def _is_agent_file(name: str) -> bool:
    return name.lower().endswith(".md")


def _display_path(path: Path, root: Path) -> str:
    whole, folder = Path(os.path.abspath(path)), os.path.abspath(root)
    return str(whole.relative_to(folder) if whole.is_relative_to(folder) else whole)


def _single_agent_team(path: Path, root: Path, known: ProjectNames, workdir: WorkdirOptions | None) -> LoadedTeam:
    source = _display_path(path, root)
    agent, warnings, servers = load_agent_file(path, source, root=root, tools=known.tools, has_workdir=bool(workdir))
    spec = TeamSpec(
        name=agent.name,
        source=source,
        description=agent.description,
        input={"type": "object", "required": ["prompt"], "properties": {"prompt": {"type": "string"}}},
        allow=Allow(folders=[] if workdir else ["."]),
        workdir=workdir,
        mcp=servers,
        agents={agent.name: agent},
        members=[agent.name],
        steps=[StepSpec(id=agent.name, agent=agent.name, input="${{ input.prompt }}", as_text=True)],
        output=output_template(agent.name),
        output_needs=[agent.name],
    )
    return LoadedTeam(spec, warnings)


class _Loader:
    def __init__(self, path: Path, root: Path, known: ProjectNames, workdir: str | None) -> None:
        self._path, self._root, self._known = path, root, known
        self._document = Document.read(path, _display_path(path, root))
        self._is_wrapped = self._document.unwrap("team")
        file = self._document.validate(TeamFile)
        self._file = file.model_copy(update={"workdir": WorkdirOptions.on(workdir, file.workdir), "mcp": {**file.mcp}})
        if file.workdir:
            mentioned_steps(self._document, ("workdir",), file.workdir.source, ("input",), ())
        mentioned_steps(self._document, ("labels",), file.labels, ("input",), ())
        self._error = self._document.error
        self._members: list[str] = []
        self._agents: dict[str, SubagentSpec] = {}
        self._warnings: list[str] = []
        self._calls_at: dict[str, str] = {}

    def load(self) -> LoadedTeam:
        file = self._file
        try:
            name = file.name or validate_name(self._path.stem)
        except ValueError as error:
            raise self._error((), f"{error}. Rename the file, or add `name:`") from None
        self._check_schema(("input",), file.input)
        self._check_settings()
        self._check_model_settings(("settings",), file.settings)
        self._read_agents()
        self._fill_in_short_form()
        self._check_effect_keys()
        steps = self._steps()
        ids = [step.id for step in steps]
        output = output_template(ids[-1]) if file.output is None else file.output
        mentioned = mentioned_steps(self._document, ("output",), output, RUN_NAMES, ids)
        spec = TeamSpec(
            **{option: getattr(file, option) for option in TeamOptions.model_fields},
            name=name,
            source=self._document.name,
            input=file.input,
            agents=self._agents,
            members=self._members,
            coordinator=file.coordinator,
            steps=steps,
            output=output,
            output_needs=[step for step in ids if step in mentioned or None in mentioned],
        )
        return LoadedTeam(spec, self._warnings, self._calls_at)

    def _read_agents(self) -> None:
        for index, entry in enumerate(self._file.agents):
            at = ("agents", index)
            if isinstance(entry, str) and not _is_agent_file(entry):
                if entry not in self._known.subagents and entry not in self._known.teams:
                    hint = suggest(entry, self._known.subagents) or " To declare one, write `- name: ...`."
                    raise self._error(at, f"unknown agent '{entry}': activities/ has no such subagent.{hint}")
                name = entry
            else:
                agent = self._from_file(at, entry) if isinstance(entry, str) else self._declared(at)
                name = agent.name
                self._agents[name] = agent
            if name in self._members:
                raise self._error(at, f"two agents have the name '{name}'. Rename or remove one")
            self._members.append(name)
        for index, name in enumerate(self._members):
            for position, delegate in enumerate(self._agents[name].delegates if name in self._agents else []):
                if delegate not in self._known.teams:
                    self._check_agent(("agents", index, "delegates", position), delegate)

    def _fill_in_short_form(self) -> None:
        """Supplies a coordinator that is not declared. In such a file, descriptions stand in for instructions."""
        file, lead = self._file, self._file.coordinator
        known = {*self._members, *self._known.subagents}
        is_typo = bool(lead and get_close_matches(lead, known, cutoff=0.8))
        is_default = lead and (lead.lower() in _DEFAULT_COORDINATORS or self._is_wrapped) and not is_typo
        if lead and (is_default or (self._is_wrapped and lead in self._agents)):
            self._supply_coordinator(lead)
        if is_default or self._is_wrapped:
            for name, agent in self._agents.items():
                if agent.kind == "declared" and agent.description and not agent.instructions:
                    role = f"You are {name}, one of a team. Your job: {agent.description}"
                    self._agents[name] = agent.model_copy(update={"instructions": role})
        for key in ("state_store", "audit"):
            if key in file.model_fields_set:
                self._warn((key,), f"`{key}` has no effect: the record is always on, in Postgres. Remove it")

    def _supply_coordinator(self, name: str) -> None:
        if not set(self._members) - {name}:
            raise self._error(("coordinator",), f"'{name}' has nobody to delegate to. List some `agents`")
        purpose = f"\n\nThe team's purpose: {self._file.description}" if self._file.description else ""
        if name not in self._agents:
            try:
                entry = AgentEntry(name=name)
            except ValidationError as error:
                raise self._error(("coordinator",), field_errors(error)) from None
            self._agents[name] = SubagentSpec(name=name, kind="declared", max_outage=entry.outage_allowed())
            self._members.append(name)
        if not (agent := self._agents[name]).instructions:
            self._agents[name] = agent.model_copy(update={"instructions": _COORDINATOR_INSTRUCTIONS + purpose})

    def _from_file(self, at: KeyPath, entry: str) -> SubagentSpec:
        places = [folder / os.path.expanduser(entry) for folder in (self._root, self._path.parent)]
        path = next(filter(os.path.isfile, places), None)
        if path is None:
            raise self._error(at, f"there is no agent file '{entry}' in the project's folder or beside this file")
        display_path = _display_path(path, self._root)
        agent, warnings, servers = load_agent_file(
            path,
            display_path,
            root=self._root,
            tools=self._known.tools,
            servers=self._file.mcp,
            has_workdir=bool(self._file.workdir),
        )
        for name, server in servers.items():
            if self._file.mcp.setdefault(name, server) != server:
                raise self._error(
                    at, f"{display_path} defines the MCP server '{name}', and the team has another of that name"
                )
        self._warnings += warnings
        return agent

    def _declared(self, at: KeyPath) -> SubagentSpec:
        entry = self._document.validate(AgentEntry, at)
        given = entry.model_fields_set
        if "command" in given and not (entry.command and entry.command[0]):
            raise self._error((*at, "command"), "`command` is empty. Name a program, like [ruff, check, .]")
        for key in _MODEL_ONLY_KEYS if entry.command else ("effect", "gateway"):
            if key in given and not (key == "max_outage" and entry.gateway):
                owner = "a model's agent, not a `command`" if entry.command else "a `command`"
                raise self._error((*at, key), f"`{key}` is for {owner}. Remove it")
        for position, tool in enumerate(entry.tools):
            self._check_tool((*at, "tools", position), tool)
        self._check_schema((*at, "output"), entry.output)
        check_review(self._document, (*at, "review"), entry.review)
        self._check_model_settings((*at, "settings"), entry.settings)
        options = {key: getattr(entry, key) for key in given}
        if entry.gateway or not entry.command:
            options["max_outage"] = entry.outage_allowed()
        if entry.gateway:  # which declares that the program is safe to start again
            options.setdefault("effect", "idempotent")
            return SubagentSpec(kind="gateway", **options)
        return SubagentSpec(kind="command" if entry.command else "declared", **options)

    def _steps(self) -> list[StepSpec]:
        file = self._file
        if (lead := file.coordinator) is not None:
            if file.steps:
                raise self._error(("coordinator",), "give either `coordinator` or `steps`. Steps can use `delegates`")
            self._check_agent(("coordinator",), lead)
            if lead in self._agents and self._agents[lead].command:
                raise self._error(("coordinator",), f"'{lead}' is a command, which cannot delegate. Name another")
            return sequential_steps([lead])
        if not file.steps:
            if not self._members:
                raise self._error((), "the team has nothing to run. Give it `agents` or `steps`")
            return sequential_steps(self._members)
        for at, step in entries_of(file.steps):
            if step.agent is not None:
                if self._is_team(step.agent):
                    raise self._error((*at, "agent"), f"'{step.agent}' is a team. Write `team: {step.agent}`")
                self._check_agent((*at, "agent"), step.agent)
                if step.attach is not None and (agent := self._agents.get(step.agent)) and agent.command:
                    raise self._error((*at, "attach"), "a command takes no `attach`. Pass it a path")
            elif step.team is not None:
                if step.team not in self._known.teams:
                    raise self._error(
                        (*at, "team"), f"unknown team '{step.team}'.{suggest(step.team, self._known.teams)}"
                    )
                self._calls_at.setdefault(step.team, self._document.where((*at, "team")))
            elif step.tool is not None:
                if set(step.tool) & set("*?["):
                    raise self._error((*at, "tool"), "a step calls one tool. Name it in full, with no pattern")
                self._check_tool((*at, "tool"), step.tool)
            else:
                self._check_schema((*at, "schema"), step.message_schema)
        return explicit_steps(self._document, file.steps)

    def _is_team(self, name: str) -> bool:
        """A subagent goes before a team of the same name."""
        return name in self._known.teams and name not in self._agents and name not in self._known.subagents

    def _check_agent(self, at: KeyPath, name: str) -> None:
        if name not in self._members and name not in self._known.subagents:
            raise self._error(at, f"unknown agent '{name}'.{suggest(name, {*self._members, *self._known.subagents})}")

    def _check_tool(self, at: KeyPath, name: str) -> None:
        server, _, pattern = name.partition(".")
        if name in self._known.tools or (pattern and server in self._file.mcp):
            return
        if name in FILE_TOOLS and self._file.workdir:
            return
        if name in WORKDIR_TOOLS:
            raise self._error(at, f"{name} needs a working directory. Add `workdir: FOLDER` to the team")
        if name not in ALL_BUILT_IN_TOOLS:
            names = {*self._known.tools, *ALL_BUILT_IN_TOOLS, *(f"{each}.{pattern or '*'}" for each in self._file.mcp)}
            raise self._error(at, f"unknown tool '{name}'.{suggest(name, names)}")
        setting = {"glob": "folders", "grep": "folders", "fetch": "hosts"}.get(name)
        if setting and not getattr(self._file.allow, setting):
            self._warn(at, f"{name} can reach nothing. Add `allow: {{{setting}: [...]}}` to the team")

    def _check_settings(self) -> None:
        for name in self._file.mcp:
            if not name.replace("-", "_").isidentifier():
                raise self._error(("mcp", name), f"'{name}' cannot name an MCP server. Use letters, digits, - and _")
        for position, host in enumerate(self._file.allow.hosts):
            if "/" in host:
                raise self._error(("allow", "hosts", position), f"'{host}' is not a host. Write it like example.org")

    def _check_effect_keys(self) -> None:
        names = [*self._known.tools, *(name for name, agent in self._agents.items() if agent.command)]
        for name, option in self._file.effect_keys.items():
            at = ("effect_keys", name)
            mentioned_steps(self._document, at, option.key, ("args", "input"), ())
            if not (fnmatch.filter(names, name) or name.partition(".")[0] in self._file.mcp):
                # Only a warning, since the plain tools of a pydantic-ai Agent are not known here.
                self._warn(at, f"no tool, command or MCP server is called '{name}'.{suggest(name, names)}")

    def _check_model_settings(self, at: KeyPath, settings: dict[str, Json]) -> None:
        if unknown := find_unknown_setting(settings):
            raise self._error((*at, unknown[0]), unknown[1])

    def _check_schema(self, at: KeyPath, schema: dict[str, Json] | None) -> None:
        if schema is None:
            return
        from retinue.definitions.schemas import find_schema_problem, unknown_keywords  # jsonschema is slow to import

        if problem := find_schema_problem(schema):
            raise self._error((*at, *problem[0]), f"not a valid JSON Schema: {problem[1]}")
        for message in unknown_keywords(schema):
            self._warn(at, message)

    def _warn(self, at: KeyPath, message: str) -> None:
        self._warnings.append(f"{self._document.where(at)}: {message}")

"""A project: the teams in `workflows/`, and the subagents and tools in `activities/`."""

import importlib
import sys
import traceback
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from retinue.definitions.called_names import PROJECT_FOLDERS, CalledNames, called_names
from retinue.definitions.code_digests import CodeDigests, digest_code
from retinue.definitions.provider_settings import inherited_settings
from retinue.definitions.python_teams import PythonTeam
from retinue.definitions.schemas import schema_errors
from retinue.definitions.signatures import BadInput
from retinue.definitions.source_index import Symbol
from retinue.definitions.sub_teams import CallGraph, with_sub_teams
from retinue.definitions.subagents import Subagent
from retinue.definitions.team_file import LoadedTeam, ProjectNames, load_team, team_name
from retinue.definitions.tools import tool_of
from retinue.types.errors import NotFound, RetinueError, suggest
from retinue.types.messages import RunOptions, TaskRequest
from retinue.types.options import WorkdirOptions
from retinue.types.specs import AGENT_KINDS, FALLBACK_MARK, MODEL_KINDS, SubagentSpec, TeamSpec
from retinue.types.values import Json, fingerprint


class Project:
    """The definitions in a project's folder. Python files are imported once; team files are read on each `load`."""

    code: CodeDigests
    """Set by `read_code`."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.subagents: dict[str, Subagent[Any]] = {}
        self.tools: dict[str, Any] = {}
        """The functions that `@tool` decorates, by tool name."""
        self.broken: dict[str, str] = {}
        """What is wrong with each Python file that did not load."""
        self._symbols: dict[Symbol, object] = {}
        """Each name that a file has for a tool or a subagent."""
        self._teams: dict[str, PythonTeam] = {}
        self._specs: dict[str, TeamSpec] = {}
        self._in_subagents: dict[str, CalledNames] = {}
        self._in_teams: dict[str, CalledNames] = {}
        self._team_name_cache: dict[Path, tuple[int, str]] = {}
        self._add_to_sys_path()
        self._imported_at = self._python_files()
        for path in self._imported_at:
            source = path.relative_to(root)
            try:
                self._collect(source)
            except (Exception, SystemExit) as error:
                self.broken[str(source)] = self._explain(source, error)

    def _python_files(self) -> dict[Path, int]:
        return {path: path.lstat().st_mtime_ns for folder in PROJECT_FOLDERS for path in self._files(folder, ".py")}

    def staleness(self) -> str:
        """Returns a warning that names the Python files changed since they were imported, or "" if none has."""
        changed = [path for path, time in self._python_files().items() if self._imported_at.get(path) != time]
        names = ", ".join(str(path.relative_to(self.root)) for path in changed[:5])
        return names and f"{names} changed after the worker started. Restart it."

    def read_code(self) -> None:
        """Fills `code` from the files as they are now. A worker does this once, so that it is of the code that runs."""
        self.code = digest_code(self.root, self._symbols)

    def _add_to_sys_path(self) -> None:
        """Makes the project importable, and unloads the modules of any other that this process has loaded."""
        for name, module in list(sys.modules.items()):
            place = getattr(module, "__file__", None) or next(iter(getattr(module, "__path__", ())), "")
            if name.partition(".")[0] in PROJECT_FOLDERS and not Path(place).is_relative_to(self.root):
                del sys.modules[name]
        sys.path[:] = [str(self.root), *(entry for entry in sys.path if entry != str(self.root))]
        importlib.invalidate_caches()

    def _files(self, folder: str, *suffixes: str) -> list[Path]:
        found = sorted(path for path in (self.root / folder).rglob("*") if path.suffix.lower() in suffixes)
        return [path for path in found if not any(p[0] == "." for p in path.relative_to(self.root).parts)]

    def _collect(self, source: Path) -> None:
        """Imports one file, and registers its subagents, teams and tools."""
        module = ".".join(source.with_suffix("").parts).removesuffix(".__init__")
        for attribute, found in list(vars(importlib.import_module(module)).items()):
            if isinstance(found, Subagent):
                found._spec  # noqa: B018 - built now, so that its errors are reported for this file
                _register(self.subagents, found.name, found, "subagent")
                if found._signature and found._signature.takes_context and found.name not in self._in_subagents:
                    self._in_subagents[found.name] = called_names(found._signature.function)
                self._symbols[module, attribute] = found
            elif isinstance(found, PythonTeam) and found._signature.function.__module__ == module:
                _register(self._teams, found.name, found, "team")
                self._specs[found.name] = found._build_spec(str(source), module, attribute)
                self._in_teams[found.name] = called_names(found._signature.function)
                self._in_teams[found.name].teams += found._teams
            elif spec := tool_of(found):
                _register(self.tools, spec.name, found, "tool")
                self._symbols[module, attribute] = found

    def _explain(self, source: Path, error: BaseException) -> str:
        """Describes an import's error, at the last line of the project's own code in its traceback."""
        places = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
        what = str(error) if isinstance(error, RetinueError) else f"{type(error).__name__}: {error}"
        if isinstance(error, SyntaxError):
            places, what = [(error.filename or "", error.lineno)], f"SyntaxError: {error.msg}"
        folders = {self.root / folder for folder in PROJECT_FOLDERS}
        in_project = [(Path(file), line) for file, line in places if folders.intersection(Path(file).parents)]
        if not in_project:
            return f"{source}: {what}"
        path, number = in_project[-1]
        return f"{path.relative_to(self.root)}:{number}: {what}"

    def _team_files(self) -> dict[str, list[Path]]:
        found: dict[str, list[Path]] = {}
        for path in self._files("workflows", ".yaml", ".yml"):
            changed = path.lstat().st_mtime_ns
            if self._team_name_cache.get(path, (None,))[0] != changed:
                self._team_name_cache[path] = (changed, team_name(path))
            found.setdefault(self._team_name_cache[path][1], []).append(path)
        return found

    def team_names(self) -> list[str]:
        """Returns the names of all teams, from Python and from team files."""
        return sorted({*self._specs, *self._team_files()})

    def call_graph(self, files: Collection[str] | None = None) -> CallGraph:
        """Returns who may call whom. `files` are the names of the team files, if those are at hand."""
        teams = {*self._specs, *(self._team_files() if files is None else files)}
        subagents = {name: subagent._spec for name, subagent in self.subagents.items()}
        return CallGraph(subagents, self._in_subagents, self._in_teams, teams.__contains__)

    def load(self, name: str, workdir: str | None = None, frozen: Mapping[str, TeamSpec] | None = None) -> LoadedTeam:
        """Returns a team as it is defined now, given its name or the path of a team file or an agent file.

        `workdir` is a folder that a run names for it. It comes with the teams that it may call, of which those in
        `frozen` are taken from there.
        """
        files, kept = self._team_files(), frozen or {}

        def load_called(other: str) -> LoadedTeam:
            return LoadedTeam(kept[other], []) if other in kept else self._load_alone(other, files)

        return with_sub_teams(self._load_alone(name, files, workdir), load_called, self.call_graph([*files, *kept]))

    def _load_alone(self, name: str, files: dict[str, list[Path]], workdir: str | None = None) -> LoadedTeam:
        is_path = is_team_path(name)
        paths = [self.root / name] if is_path else files.get(name, [])
        sources = [str(path.relative_to(self.root)) for path in paths if not is_path]
        sources += [self._specs[name].source] if name in self._specs else []
        if len(sources) > 1:
            raise RetinueError(f"Team {name!r} is defined in {' and in '.join(sources)}. Rename one.")
        if name in self._specs:
            spec = self._specs[name]
            return LoadedTeam(spec.model_copy(update={"workdir": WorkdirOptions.on(workdir, spec.workdir)}), [])
        if not paths:
            raise self.missing("team", name, self.team_names())
        try:
            return load_team(
                paths[0], self.root, ProjectNames(self.subagents, self.tools, {*self._specs, *files}), workdir
            )
        except RetinueError as error:
            raise RetinueError(f"{error}{self._broken_note()}") from None

    def missing(self, what: str, name: str, known: Any) -> NotFound:
        """Returns the error for an unknown name, with a suggestion and a note on any file that did not load."""
        hint = suggest(name, known) or (" `retinue init` writes a project to start from." if what == "team" else "")
        return NotFound(f"This project has no {what} {name!r}.{hint}{self._broken_note()}")

    def _broken_note(self) -> str:
        notes = [f"A file did not load: {problem}" for problem in dict.fromkeys(self.broken.values())]
        return "".join(f"\n{note}" for note in [*notes, self.staleness()] if note)

    def subagent(self, name: str) -> Subagent[Any]:
        """Returns the Python subagent of that name, or raises `NotFound`."""
        if name not in self.subagents:
            raise self.missing("subagent", name, self.subagents)
        return self.subagents[name]

    def resolve(self, team: TeamSpec, request: TaskRequest) -> SubagentSpec:
        """Returns the definition that runs a team's request, with its review and the team's delegates and settings."""
        spec = self._resolve(team, request)
        return spec.model_copy(update={"team": team.name}) if team.is_called else spec

    def _resolve(self, team: TeamSpec, request: TaskRequest) -> SubagentSpec:
        is_subagent = request.agent in team.agents or request.agent in self.subagents
        if request.kind == "team" or (request.kind == "subagent" and request.agent in team.teams and not is_subagent):
            return self._team_as_subagent(team, request.agent)
        if request.scope and (group := team.group_at(request.scope.groups)):
            code = fingerprint(group.model_dump(mode="json", exclude_defaults=True))
            return SubagentSpec(name=group.id, kind="loop" if group.repeat else "group", code=code, max_retries=0)
        if request.kind != "subagent":
            return SubagentSpec(name=request.agent, kind=request.kind, review=request.review)
        if not is_subagent and request.agent in self.team_names():
            raise _not_frozen(request.agent)
        spec = team.agents.get(request.agent) or self.subagent(request.agent)._spec
        changes: dict[str, Any] = {"review": request.review} if request.review else {}
        if team.settings and spec.kind in AGENT_KINDS:
            agent = self.subagents[spec.name]._agent if spec.kind == "agent" else None
            changes["settings"] = inherited_settings(team.settings, agent) | spec.settings
        if spec.name == team.coordinator:
            others = [name for name in team.members if name != spec.name]
            changes["delegates"] = list(dict.fromkeys([*spec.delegates, *others]))
        return spec.model_copy(update=changes) if changes else spec

    def _team_as_subagent(self, caller: TeamSpec, name: str) -> SubagentSpec:
        if (team := caller.teams.get(name)) is None:
            if name in self.subagents:
                raise RetinueError(f"{name!r} is a subagent. Import it and pass it, in place of its name.")
            raise _not_frozen(name) if name in self.team_names() else self.missing("team", name, self.team_names())
        body = team.model_dump(mode="json", exclude_defaults=True, include={"steps", "output", "input", "code"})
        return SubagentSpec(
            name=name,
            kind="team",
            description=team.description,
            code=fingerprint(body),
            budget=team.budget,
            max_retries=0,
        )

    def model_for(self, spec: SubagentSpec, team: TeamSpec, options: RunOptions) -> str:
        """Returns a subagent's model and its fallbacks, joined by `FALLBACK_MARK`, or "" if it can call no model.

        The run's options come first, then the subagent's choice, its Agent's, the team's and the default.
        """
        chosen = options.agent_models.get(spec.name) or options.model
        if spec.kind not in MODEL_KINDS:  # a program names its own model, unless the run puts another in its place
            return (spec.kind == "gateway" and chosen) or ""
        own = getattr(self.subagents[spec.name]._agent, "model", None) if spec.kind == "agent" else None
        names = [chosen] if chosen else spec.model or ([getattr(own, "model_id", own)] if own else team.model)
        return FALLBACK_MARK.join(names or [options.default_model or "local"])

    def python_team(self, name: str) -> PythonTeam:
        """Returns the Python team of that name, or raises `NotFound`."""
        if name not in self._teams:
            raise self.missing("Python team", name, self._teams)
        return self._teams[name]

    def check_input(self, team: TeamSpec, value: Json) -> None:
        """Raises `BadInput` unless the value fits the team's parameters or its input schema."""
        what = f"The input of team {team.name}"
        if team.module:
            self.python_team(team.name)._signature.arguments(value, what)
        elif team.input and (problems := schema_errors(team.input, value)):
            raise BadInput(f"{what} is not valid: {problems}")


def is_team_path(name: str) -> bool:
    """Whether a team is given as the path of a team file or an agent file, and not by its name."""
    return Path(name).suffix.lower() in (".yaml", ".yml", ".md")


def _not_frozen(name: str) -> NotFound:
    return NotFound(
        f"Team {name} was not frozen with this run, since no code names it outright. "
        f"List it in `@team(teams=[{name!r}])`, or in the `delegates` of the subagent that calls it."
    )


def _register(known: dict[str, Any], name: str, found: object, what: str) -> None:
    if known.setdefault(name, found) is not found:
        raise RetinueError(f"Another {what} is already called {name!r}. Rename one, or pass name=.")

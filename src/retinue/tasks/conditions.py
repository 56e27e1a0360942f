"""What a task's work depends on besides its identity: code, approvals, MCP servers and what the team allows.

Each attempt records these conditions as it begins, and `--latest` compares them with today's. A condition has a key
such as `tool:lookup` or `hosts`. Keys and values are stored, so a change to how a value is made would rerun old work.
"""

import hashlib
import inspect
import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import Path

from retinue.definitions.project import Project
from retinue.definitions.signatures import json_schema
from retinue.definitions.tools import Tool, tool_of
from retinue.journal.context import RunConfig
from retinue.storage.rows import CallRow
from retinue.tasks.inheritance import ConditionValues
from retinue.types.config import ProjectConfig
from retinue.types.errors import RetinueError
from retinue.types.messages import TaskRequest
from retinue.types.specs import FALLBACK_MARK, SubagentSpec, TeamSpec
from retinue.types.values import Json, fingerprint

_CHANGES = {
    "code": "the code that it runs has changed",
    "tool": "the code of tool {} has changed",
    "description": "the description of tool {} has changed",
    "delegate": "the description of subagent {} has changed",
    "address": "the base_url of its model has changed",
    "masking": "what is masked before a model sees it has changed",
    "server": "the settings of MCP server {} have changed",
    "program": "the code of MCP server {} has changed",
    "unasked": "the need for approval of tool {} has changed",
    "folders": "allow.folders has changed",
    "files": "allow.folders has changed",
    "hosts": "allow.hosts has changed",
    "max_depth": "delegation.max_depth has changed",
    "max_tasks": "delegation.max_tasks has changed",
}
"""Every kind of condition, with the words for its change."""

_SCRIPT_SUFFIXES = (".py", ".sh", ".js", ".mjs", ".cjs", ".ts", ".rb", ".pl", ".php", ".r", ".jar", ".sql", ".awk")


@dataclass(frozen=True)
class Dependency:
    """A condition that a piece of work depended on."""

    key: str
    values: list[Json]
    """What it was meanwhile. None stands for a value that is not on record."""
    exact: bool
    """Whether any change counts. If not, it is a permission that was enough, and counts only if it has shrunk."""


def values_of(dependencies: Iterable[Dependency]) -> ConditionValues:
    """Their values as they are stored, each once."""
    found: ConditionValues = {}
    for dependency in dependencies:
        known = found.setdefault(dependency.key, [])
        known += (value for value in dependency.values if value not in known)
    return found


@dataclass(frozen=True)
class Conditions:
    """The conditions of one task at one time."""

    values: dict[str, Json]
    approvals: list[str]
    """The names and patterns of the tools that need approval."""
    complete: bool = True
    """False for an attempt that recorded none. Then only those that its team tells are known."""

    @classmethod
    def of_team(cls, team: TeamSpec, spec: SubagentSpec, approved_tools: Iterable[str] = ()) -> "Conditions":
        """Those that a frozen team holds."""
        allow, servers = team.allow, {name: team.mcp[name] for name in servers_of(spec) if name in team.mcp}
        values = {"folders": allow.folders, "files": bool(allow.folders), "hosts": allow.hosts}
        values |= team.delegation.model_dump()
        for name, server in servers.items():
            values[f"server:{name}"] = fingerprint(server.command, server.args, server.env, server.url, server.headers)
        patterns = [f"{name}.{pattern}" for name, server in servers.items() for pattern in server.approval]
        return cls(values, [*patterns, *approved_tools], complete=False)

    @classmethod
    def today(cls, project: Project, config: ProjectConfig, run: RunConfig, spec: SubagentSpec) -> "Conditions":
        """Those under which this process would run the subagent. All tools are listed, since code may call any."""
        team, mask = run.team, config.mask
        tools = {name: tool for name, function in project.tools.items() if (tool := tool_of(function))}
        frozen = cls.of_team(team, spec, [name for name, tool in tools.items() if tool.approval])
        values = frozen.values | {f"tool:{name}": digest for name, digest in project.code.tools.items()}
        values |= {f"description:{name}": _description(tools[name]) for name in spec.tools if name in tools}
        values |= {f"delegate:{name}": _delegate_description(project, team, name) for name in spec.delegates}
        for name in servers_of(spec):
            if server := team.mcp.get(name):
                values[f"program:{name}"] = _scripts(project.root, [*server.command, *server.args])
        if spec.command:
            values["code"] = _scripts(project.root, spec.command)
        elif spec.code:
            values["code"] = project.code.subagents.get(spec.name, "")
        models = project.model_for(spec, team, run.options).split(FALLBACK_MARK)
        if addresses := [model.base_url for name in models if (model := config.models.get(name)) and model.base_url]:
            values["address"] = fingerprint(addresses)
        if mask.enabled and mask.before_model:
            values["masking"] = fingerprint(mask.patterns, mask.fields)
        return cls(values, frozen.approvals)

    def value(self, key: str) -> Json:
        """The value of a condition: "" if there is no such thing, and None if that is not known."""
        kind, _, name = key.partition(":")
        if kind == "unasked":
            return not any(fnmatchcase(name, pattern) for pattern in self.approvals)
        return self.values.get(key, "" if self.complete else None)

    def first_change(self, dependencies: Iterable[Dependency]) -> str | None:
        """Names the first of those that no longer holds. What is not on record counts as unchanged."""
        for dependency in dependencies:
            now = self.value(dependency.key)
            for then in dependency.values:
                if then is not None and then != now and (dependency.exact or _has_shrunk(then, now)):
                    kind, _, name = dependency.key.partition(":")
                    return _CHANGES[kind].format(name)
        return None


def is_effect(call: CallRow) -> bool:
    """Whether it is a `once` call that acted."""
    return call.effect == "once" and call.format != "error"


def task_keys(spec: SubagentSpec, failed_tools: Iterable[str], project: Project) -> dict[str, bool]:
    """The conditions of a task apart from its journal. Each comes with its `Dependency.exact`."""
    keys = ["code"] if spec.code or spec.command else []
    if "read" in _tool_names(spec):  # with no folder allowed, it refuses a path without making a call
        keys.append("files")
    keys += [key for name in failed_tools for key in tool_keys(spec, name, project)]
    return dict.fromkeys(keys, True)


def call_keys(spec: SubagentSpec, call: CallRow, project: Project) -> dict[str, bool]:
    """The conditions of one call. Each comes with its `Dependency.exact`."""
    refused = call.format == "error"
    if call.kind == "delegate":
        return {"max_depth": refused, "max_tasks": refused}
    if call.kind == "model":  # its request's hash covers neither the instructions nor the tools on offer
        keys = ["address", "masking", *(["code"] if spec.code or spec.command else [])]
        keys += [f"delegate:{name}" for name in spec.delegates]
        keys += [f"description:{name}" for name in spec.tools]
        keys += [f"{kind}:{server}" for server in servers_of(spec) for kind in ("server", "program")]
        return dict.fromkeys(keys, True)
    if call.kind != "tool" or call.effect is None:  # a message or an answer stands, whatever has changed since
        return {}
    found = dict.fromkeys(tool_keys(spec, call.name, project), True)
    if not refused and call.name in ("read", "fetch"):  # one more folder or host changes neither, unlike a search
        found |= dict.fromkeys(found.keys() & {"folders", "hosts"}, False)
    if not (is_effect(call) or spec.command):  # what has happened can no longer be approved
        found |= {f"unasked:{name}": refused for name in (call.name, *project.code.inner_tools.get(call.name, ()))}
    return found


def tool_keys(spec: SubagentSpec, name: str, project: Project) -> list[str]:
    """What decides a tool's result. One of the project may take the name of a built-in tool, so `tool:` is for all."""
    if spec.command:
        return ["code"]
    if name in project.tools:
        others = []
    elif spec.code:  # an Agent's own tool, or its own MCP server's
        others = ["code"]
    elif "." in name:
        return [f"{kind}:{name.partition('.')[0]}" for kind in ("server", "program")]
    else:
        others = ["hosts" if name == "fetch" else "folders"]
    return [f"tool:{name}", *others]


def servers_of(spec: SubagentSpec) -> list[str]:
    """The names of the team's MCP servers that a subagent or a tool step uses."""
    return list(dict.fromkeys(name.partition(".")[0] for name in _tool_names(spec) if "." in name))


def _tool_names(spec: SubagentSpec) -> list[str]:
    return [spec.name] if spec.kind == "tool" else spec.tools


def _has_shrunk(then: Json, now: Json) -> bool:
    return not set(then) <= set(now) if isinstance(then, list) else bool(now < then)


@lru_cache(maxsize=1024)
def _description(tool: Tool) -> str:
    """A digest of what a model is told of a tool."""
    schema = None
    with suppress(Exception):  # annotations that do not resolve fail the task later, with a proper error
        schema = json_schema(tool.signature.fields)
    return fingerprint(inspect.getdoc(tool.signature.function), schema)


def _delegate_description(project: Project, team: TeamSpec, name: str) -> str:
    try:
        return fingerprint(project.resolve(team, TaskRequest(key="", agent=name)).description)
    except RetinueError:
        return ""


def _scripts(root: Path, command: list[str]) -> str:
    """A digest of the project's scripts and programs that a command line names. Other files may be what it writes."""
    digests = []
    for word in dict.fromkeys([*command, *(word for part in command for word in part.split())]):
        path = Path(os.path.normpath(root / word))
        ours = path.is_relative_to(root) and not any(part[0] == "." for part in path.relative_to(root).parts)
        if ours and os.path.isfile(path) and (path.suffix.lower() in _SCRIPT_SUFFIXES or os.access(path, os.X_OK)):
            with suppress(OSError):
                digests.append(_file_digest(path, path.stat().st_mtime_ns))
    return fingerprint(digests)


@lru_cache(maxsize=256)
def _file_digest(path: Path, changed_at: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()

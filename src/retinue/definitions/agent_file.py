"""Claude Code agent files: Markdown instructions under YAML front matter."""

import json
import re
from collections.abc import Collection
from difflib import get_close_matches
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import Annotated, NamedTuple

from pydantic import BaseModel, BeforeValidator, Field

from retinue.definitions.agent_file_extras import FRONT_MATTER, mcp_servers, skill_texts
from retinue.definitions.documents import MAX_DOCUMENT_BYTES, Document
from retinue.definitions.team_format import validate_name
from retinue.definitions.text_files import read_text
from retinue.types.errors import RetinueError, suggest
from retinue.types.options import DEFAULT_MAX_OUTAGE, McpServer
from retinue.types.specs import BUILT_IN_TOOLS, WAITING_TOOLS, WORKDIR_TOOLS, SubagentSpec
from retinue.types.values import Json

MODEL_ALIASES = {
    "haiku": "anthropic:claude-haiku-5-5",
    "sonnet": "anthropic:claude-sonnet-5-5",
    "opus": "anthropic:claude-opus-5-5",
    "fable": "anthropic:claude-fable-5-2",
}
_TOOLS = {"Read": "read", "Glob": "glob", "Grep": "grep", "WebFetch": "fetch"}
_WORKDIR_TOOLS = {"Write": "write", "Edit": "edit", "MultiEdit": "multi_edit", "Bash": "bash"}
_KEYS = ("name", "description", "tools", "disallowedTools", "model", "maxTurns")
_LENIENT_KEYS = ("skills", "mcpServers", "effort")
"""A mistake in one of these gives a warning, and the agent runs without it."""
_IGNORED_KEYS = {
    "hooks": "its commands never run",
    "permissionMode": "no call waits for a person. For that, give its step a `review`",
    "memory": "nothing is kept between runs",
    "isolation": "a `workdir` gives each task a private copy",
    "background": "the team's steps say what runs at once",
    "initialPrompt": "the task's input is the first prompt",
    "color": "the console has colours of its own",
}
_EFFORTS = ("low", "medium", "high", "xhigh", "max")
_A_WORKDIR = "a `workdir` in the team, or --workdir"
_CODING_TURNS, _CODING_SECONDS = 200, 3600
"""Claude Code limits neither, and work on files takes many turns."""

# Commas or spaces separate the names, but not inside `Bash(git add, git commit)`.
_Names = Annotated[
    list[str] | None,
    BeforeValidator(lambda v: re.findall(r"[^\s,(]+(?:\([^()]*\))?", v) if isinstance(v, str) else v),
]


class _FrontMatter(BaseModel, extra="allow", defer_build=True):
    name: str = ""
    description: str = ""
    tools: _Names = None
    disallowed_tools: _Names = Field(default=None, alias="disallowedTools")
    model: str = "inherit"
    max_turns: int = Field(default=20, ge=1, le=10_000, alias="maxTurns")
    skills: Json = None
    mcp_servers: Json = Field(default=None, alias="mcpServers")
    effort: Json = None


class AgentFile(NamedTuple):
    """What an agent file defines."""

    spec: SubagentSpec
    warnings: list[str]
    """One for each key, tool or model in it that cannot be used."""
    servers: dict[str, McpServer]
    """The MCP servers that it brings along."""


def load_agent_file(
    path: Path,
    display_path: str,
    *,
    root: Path = Path(),
    tools: Collection[str] = (),
    servers: Collection[str] = (),
    has_workdir: bool = False,
) -> AgentFile:
    """`tools` and `servers` are the names of the project's tools and of the team's MCP servers.

    Only with a working directory does it get the tools that change files, or its own servers.
    """
    parts = FRONT_MATTER.match(read_text(path, display_path, MAX_DOCUMENT_BYTES))
    if not parts:
        raise RetinueError(
            f"{display_path}:1: an agent file starts with front matter: "
            "a line `---`, `name: ...`, and another line `---`"
        )
    document = _read_front_matter(parts[1], display_path)
    front = document.validate(_FrontMatter)
    try:
        name = validate_name("-".join((front.name or path.stem).split()))
    except ValueError as error:
        raise document.error(("name",), str(error)) from None

    warnings: list[str] = []

    def warn(key: str, message: str) -> None:
        warnings.append(f"{document.where((key,))}: {message}")

    for key in front.model_extra or {}:
        warn(key, f"'{key}' is ignored{_why_ignored(key)}")
    if front.mcp_servers and not has_workdir:
        warn("mcpServers", f"{name} runs without its MCP servers, which need {_A_WORKDIR}")
    own = mcp_servers(front.mcp_servers, root, servers, partial(warn, "mcpServers")) if has_workdir else {}
    granted, commands, missing = _map_tools(front, tools, servers, own, has_workdir)
    for reason in dict.fromkeys(missing.values()):
        warn("tools", f"{name} runs without {', '.join(t for t in missing if missing[t] == reason)}: {reason}")
    if (model := _model(front.model)) is None:
        hint = suggest(front.model, [*MODEL_ALIASES, "inherit"])
        warn("model", f"'{front.model}' is no alias or PROVIDER:NAME, so {name} inherits its model.{hint}")
    if (effort := str(front.effort).lower()) not in _EFFORTS and front.effort is not None:
        warn("effort", f"'{front.effort}' is ignored. Write one of {', '.join(_EFFORTS)}")
    spec = SubagentSpec(
        name=name,
        kind="declared",
        description=front.description.strip(),
        instructions="\n\n".join([parts[2].strip(), *skill_texts(front.skills, path, root, partial(warn, "skills"))]),
        tools=granted,
        allowed_commands=commands,
        model=model or [],
        settings={"thinking": effort} if effort in _EFFORTS else {},
        max_turns=_CODING_TURNS if has_workdir and "max_turns" not in front.model_fields_set else front.max_turns,
        max_outage=DEFAULT_MAX_OUTAGE,
    )
    spec = spec.model_copy(update={"timeout": _CODING_SECONDS}) if has_workdir else spec
    return AgentFile(spec, warnings, {name: server for name, server in own.items() if server})


def _why_ignored(key: str) -> str:
    if key in _IGNORED_KEYS:
        return f": {_IGNORED_KEYS[key]}"
    close = ["tools"] if key == "allowed-tools" else get_close_matches(key.lower(), (*_KEYS, *_LENIENT_KEYS), 1, 0.75)
    return f". Did you mean '{close[0]}'?" if close else ""


def _read_front_matter(text: str, display_path: str) -> Document:
    """Parses the front matter, leniently: in many agent files the description is not valid YAML."""
    try:
        document = Document(text, display_path)
        document.validate(_FrontMatter)
    except RetinueError:
        return Document("".join(map(_as_yaml, re.split(r"(?m)^(?=[\w-]+ *:)", text))), display_path)
    return document


def _as_yaml(entry: str) -> str:
    """Rewrites one key and its value as valid YAML, keeping the line count. Lines of prose are blanked."""
    key, colon, value = entry.partition(":")
    padding = "\n" * entry.count("\n")
    if key.strip() == "description":
        try:
            Document(entry, "").validate(_FrontMatter)
        except RetinueError:
            return f"description: {json.dumps(value.strip(), ensure_ascii=False)}{padding}"
    if colon and key.strip() in (*_LENIENT_KEYS, *_IGNORED_KEYS):
        try:
            Document(entry, "")
        except RetinueError:
            return f"{key}: {json.dumps(value.strip(), ensure_ascii=False)}{padding}"
        return entry
    return padding if colon and re.fullmatch(r"[\w-]+ *", key) and key.strip() not in _KEYS else entry


def _map_tools(
    front: _FrontMatter, tools: Collection[str], servers: Collection[str], own: Collection[str], has_workdir: bool
) -> tuple[list[str], list[str], dict[str, str]]:
    """Gives Retinue's names for the agent's tools, the patterns that narrow `bash`, and why each other one is missing.

    `servers` are the team's MCP servers, and `own` those that the file names.
    """
    built_in = (*BUILT_IN_TOOLS, *WORKDIR_TOOLS) if has_workdir else BUILT_IN_TOOLS
    translations = _TOOLS | _WORKDIR_TOOLS if has_workdir else _TOOLS

    def translate(name: str) -> str | None:
        if mcp := re.fullmatch(r"mcp__(.+?)(?:__(.+))?", name):
            return f"{mcp[1]}.{mcp[2] or '*'}" if mcp[1] in servers or mcp[1] in own else None
        return name if name in (*tools, *built_in, *WAITING_TOOLS) else translations.get(name)

    asked = list(built_in if front.tools in (None, ["*"]) else front.tools or [])
    asked += [f"mcp__{name}" for name in own if not any((translate(one) or "").startswith(f"{name}.") for one in asked)]
    # Only what `Bash(...)` allows can be enforced. Any other rule about arguments, like Read(.env), grants nothing, and
    # denies the whole tool.
    denied = [tool for name in front.disallowed_tools or [] if (tool := translate(name.partition("(")[0]))]
    denied += ["multi_edit"] if "edit" in denied else []
    granted, commands, missing = [], [], {}
    for name in asked:
        narrowed = re.fullmatch(r"Bash\((.+)\)", name) if "bash" not in tools else None
        tool = translate("Bash" if narrowed else name)
        if tool and any(fnmatchcase(tool, pattern) for pattern in denied):
            continue
        if tool and not any(fnmatchcase(other, tool) for other in denied):
            granted.append(tool)
            commands += [pattern.strip() for pattern in narrowed[1].split(",")] if narrowed else []
        elif name.partition("(")[0] in _WORKDIR_TOOLS and not has_workdir:
            missing[name] = f"that needs {_A_WORKDIR}"
        else:
            missing[name] = "no such tool here"
    is_whole = "*" in commands or any(translate(name) == "bash" for name in asked)
    return list(dict.fromkeys(granted)), [] if is_whole else commands, missing


def _model(name: str) -> list[str] | None:
    """Converts the file's `model` to a subagent's list of models, or returns None if the name is unknown."""
    bare = name.strip().lower().removesuffix("[1m]")
    if bare in ("inherit", "default", ""):
        return []
    if bare in MODEL_ALIASES:
        return [MODEL_ALIASES[bare]]
    if ":" in name or name == "local":
        return [name]
    return [f"anthropic:{bare}"] if bare.startswith("claude-") else None

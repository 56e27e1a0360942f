"""Claude Code agent files: Markdown instructions under YAML front matter."""

import json
import re
from collections.abc import Collection
from difflib import get_close_matches
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, BeforeValidator, Field

from retinue.definitions.documents import MAX_DOCUMENT_BYTES, Document
from retinue.definitions.team_format import validate_name
from retinue.definitions.text_files import read_text
from retinue.types.errors import RetinueError, suggest
from retinue.types.options import DEFAULT_MAX_OUTAGE
from retinue.types.specs import BUILT_IN_TOOLS, WAITING_TOOLS, SubagentSpec

MODEL_ALIASES = {
    "haiku": "anthropic:claude-haiku-5-5",
    "sonnet": "anthropic:claude-sonnet-5-5",
    "opus": "anthropic:claude-opus-5-5",
}
_TOOLS = {"Read": "read", "Glob": "glob", "Grep": "grep", "WebFetch": "fetch"}
_KEYS = ("name", "description", "tools", "disallowedTools", "model", "maxTurns")

_FRONT_MATTER = re.compile(r"(\s*+---[ \t]*\n.*?)^---[ \t]*$(.*)", re.DOTALL | re.MULTILINE)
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


def load_agent_file(
    path: Path, display_path: str, *, tools: Collection[str] = (), servers: Collection[str] = ()
) -> tuple[SubagentSpec, list[str]]:
    """Returns the file's subagent, and a warning for each key, tool or model in it that cannot be used.

    `tools` and `servers` are the names of the project's tools and of the team's MCP servers.
    """
    parts = _FRONT_MATTER.match(read_text(path, display_path, MAX_DOCUMENT_BYTES))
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

    warnings = [
        f"{document.where((key,))}: '{key}' is ignored. Did you mean '{close[0]}'?"
        for key in front.model_extra or {}
        if (close := ["tools"] if key == "allowed-tools" else get_close_matches(key.lower(), _KEYS, 1, cutoff=0.75))
    ]
    granted, missing = _map_tools(front, tools, servers)
    if missing:
        warnings.append(f"{document.where(('tools',))}: {name} runs without {', '.join(missing)}: no such tool here")
    if (model := _model(front.model)) is None:
        warnings.append(
            f"{document.where(('model',))}: '{front.model}' is no alias or PROVIDER:NAME, so {name} inherits its model."
            + suggest(front.model, [*MODEL_ALIASES, "inherit"])
        )
    spec = SubagentSpec(
        name=name,
        kind="declared",
        description=front.description.strip(),
        instructions=parts[2].strip(),
        tools=granted,
        model=model or [],
        max_turns=front.max_turns,
        max_outage=DEFAULT_MAX_OUTAGE,
    )
    return spec, warnings


def _read_front_matter(text: str, display_path: str) -> Document:
    """Parses the front matter, leniently: in many agent files the description is not valid YAML."""
    try:
        document = Document(text, display_path)
        document.validate(_FrontMatter)
    except RetinueError:
        return Document("".join(map(_as_yaml, re.split(r"(?m)^(?=[\w-]+ *:)", text))), display_path)
    return document


def _as_yaml(entry: str) -> str:
    """Rewrites one key and its value as valid YAML, keeping the line count. Keys that we ignore are blanked."""
    key, colon, value = entry.partition(":")
    padding = "\n" * entry.count("\n")
    if key.strip() == "description":
        try:
            Document(entry, "").validate(_FrontMatter)
        except RetinueError:
            return f"description: {json.dumps(value.strip(), ensure_ascii=False)}{padding}"
    return padding if colon and re.fullmatch(r"[\w-]+ *", key) and key.strip() not in _KEYS else entry


def _map_tools(front: _FrontMatter, tools: Collection[str], servers: Collection[str]) -> tuple[list[str], list[str]]:
    """Returns Retinue's names for the tools that the agent gets, and the file's names for those it cannot have."""

    def translate(name: str) -> str | None:
        if mcp := re.fullmatch(r"mcp__(.+?)(?:__(.+))?", name):
            return f"{mcp[1]}.{mcp[2] or '*'}" if mcp[1] in servers else None
        return name if name in (*tools, *BUILT_IN_TOOLS, *WAITING_TOOLS) else _TOOLS.get(name)

    asked = BUILT_IN_TOOLS if front.tools in (None, ["*"]) else front.tools or []
    # A rule about arguments, like Read(.env), cannot be enforced. So it grants nothing, and it denies the whole tool.
    denied = [tool for name in front.disallowed_tools or [] if (tool := translate(name.partition("(")[0]))]
    granted, missing = [], []
    for name in asked:
        tool = translate(name)
        if tool and any(fnmatchcase(tool, pattern) for pattern in denied):
            continue
        if tool and not any(fnmatchcase(other, tool) for other in denied):
            granted.append(tool)
        else:
            missing.append(name)
    return list(dict.fromkeys(granted)), missing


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

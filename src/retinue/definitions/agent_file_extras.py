"""What an agent file brings from elsewhere: its `skills` and its `mcpServers`."""

import json
import re
from collections.abc import Callable, Collection
from pathlib import Path

from pydantic import ValidationError

from retinue.definitions.documents import MAX_DOCUMENT_BYTES
from retinue.definitions.text_files import read_text
from retinue.types.errors import RetinueError, field_errors
from retinue.types.options import McpServer
from retinue.types.values import Json

FRONT_MATTER = re.compile(r"(\s*+---[ \t]*\n.*?)^---[ \t]*$(.*)", re.DOTALL | re.MULTILINE)
_PROJECT_SERVERS = ".mcp.json"


def skill_texts(given: Json, agent_file: Path, root: Path, warn: Callable[[str], None]) -> list[str]:
    """The text of each skill, to follow the instructions, as Claude Code preloads it."""
    folders = [agent_file.parent.parent / "skills", root / ".claude/skills", Path.home() / ".claude/skills"]
    texts = []
    for name in _names(given):
        files = [folder / name / "SKILL.md" for folder in folders] if re.fullmatch(r"\w[\w.-]{0,99}", name) else []
        if (file := next(filter(Path.is_file, files), None)) is None:
            warn(f"the skill '{name[:100]}' is left out: there is no .claude/skills/{name[:100]}/SKILL.md")
            continue
        try:
            text = read_text(file, f"the skill '{name}'", MAX_DOCUMENT_BYTES)
        except RetinueError as error:
            warn(f"{error}. It is left out")
        else:
            texts.append(f"# Skill: {name}\n\n{(parts[2] if (parts := FRONT_MATTER.match(text)) else text).strip()}")
    return texts


def _names(given: Json) -> list[str]:
    if isinstance(given, list):
        return list(map(str, given))
    return [] if given is None else str(given).replace(",", " ").split()


def mcp_servers(
    given: Json, root: Path, of_team: Collection[str], warn: Callable[[str], None]
) -> dict[str, McpServer | None]:
    """The servers by name. None stands for one that the team defines. Other names are looked up in `.mcp.json`."""
    servers: dict[str, McpServer | None] = {}
    for entry in given if isinstance(given, list) else [given] if isinstance(given, dict) else _names(given):
        for name, settings in (
            entry if isinstance(entry, dict) else {entry if isinstance(entry, str) else "": None}
        ).items():
            try:
                servers[name] = None if settings is None and name in of_team else _server(name, settings, root)
            except RetinueError as error:
                warn(f"the MCP server '{name}' is left out: {error}")
    return servers


def _server(name: str, settings: Json, root: Path) -> McpServer:
    if not name.replace("-", "_").isidentifier():
        raise RetinueError("its name may have only letters, digits, - and _")
    if settings is None and (root / _PROJECT_SERVERS).is_file():
        try:
            listed = json.loads(read_text(root / _PROJECT_SERVERS, _PROJECT_SERVERS, MAX_DOCUMENT_BYTES))
            settings = listed["mcpServers"].get(name)
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise RetinueError(f"{_PROJECT_SERVERS} is not JSON with `mcpServers`: {error}") from None
    if not isinstance(settings, dict):
        raise RetinueError(f"neither the team's `mcp` nor {_PROJECT_SERVERS} defines it")
    known = {key: value for key, value in settings.items() if key != "type"}  # `command` or `url` tells the transport
    for key in ("args", "env"):  # YAML reads a port as a number
        if isinstance(part := known.get(key), list | dict):
            known[key] = list(map(str, part)) if isinstance(part, list) else {k: str(v) for k, v in part.items()}
    try:
        return McpServer(**known)
    except ValidationError as error:
        raise RetinueError(field_errors(error)) from None

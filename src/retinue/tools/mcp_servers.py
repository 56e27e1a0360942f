"""The MCP servers that a team names, as pydantic-ai toolsets. Importing this takes seconds."""

import glob
import logging
from collections.abc import Collection
from difflib import SequenceMatcher
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from fastmcp.client.transports import StdioTransport, StreamableHttpTransport
from pydantic_ai import ModelRetry, ToolFailed
from pydantic_ai.mcp import MCPToolset

from retinue.definitions.config_file import expand, variables_in
from retinue.journal.calls import Calls
from retinue.journal.journal import CallRecord
from retinue.journal.tool_calls import ToolCall, ToolResult
from retinue.tools.mcp_client import START_SECONDS, ServerUnavailable, supervise
from retinue.types.errors import RetinueError, suggest
from retinue.types.options import McpServer
from retinue.types.values import MAX_VALUE_BYTES, Json, to_json

log = logging.getLogger("retinue")


class TeamServer:
    """One of a team's servers. It connects at its first use, and stays connected within `client.held()`."""

    def __init__(self, name: str, spec: McpServer, root: Path) -> None:
        self.name, self._approval = name, spec.approval
        self.toolset: MCPToolset[Any] = MCPToolset(
            _transport(name, spec, root), id=name, tool_error_behavior="failed", init_timeout=START_SECONDS
        )
        texts = [spec.url or "", *spec.headers.values(), *spec.command, *spec.args, *spec.env.values()]
        self.client = supervise(self.toolset, variables_in(" ".join(texts)))

    def needs_approval(self, tool: str) -> bool:
        """Whether a person must approve each call of that tool."""
        return matches(tool, self._approval)

    def check_patterns(self, wanted: Collection[str], offered: Collection[str]) -> None:
        """Refuses a pattern in `wanted` that gives no tool, and one in `approval` that looks misspelt.

        A pattern in `approval` may be there for tools that the server does not have yet.
        """
        for pattern in wanted:
            if not any(fnmatchcase(tool, pattern) for tool in offered):
                hint = suggest(self._nearest_tool(pattern, offered) or pattern, offered) or " It has none at all."
                raise RetinueError(f"MCP server {self.name} has no tool {pattern!r}.{hint}")
        for pattern in self._approval:
            if not any(fnmatchcase(tool, pattern) for tool in offered):
                problem = f"MCP server {self.name}: {pattern!r} in `approval` matches none of its tools"
                if (nearest := self._nearest_tool(pattern, offered)) and not self.needs_approval(nearest):
                    raise RetinueError(f"{problem}, so {nearest!r} would run unapproved. Correct it, or leave it out.")
                log.warning("%s", problem)

    def _nearest_tool(self, pattern: str, offered: Collection[str]) -> str | None:
        """The tool that the pattern would match but for a slip, such as a wrong letter or the server's name."""
        text = pattern.removeprefix(f"{self.name}.").removeprefix(f"{self.name}_").strip("*").lower()

        def likeness(tool: str) -> float:
            parts = [tool, tool[: len(text)], tool[-len(text) :]] if "*" in pattern else [tool]
            return max(SequenceMatcher(None, text, part.lower()).ratio() for part in parts)

        nearest = max(offered, key=likeness, default=None)
        return nearest if nearest and (not text or likeness(nearest) >= 0.8) else None


def _transport(name: str, spec: McpServer, root: Path) -> StdioTransport | StreamableHttpTransport:
    def expanded(text: str) -> str:
        return expand(text, where=f"MCP server {name}")

    if spec.url:
        if not (url := expanded(spec.url)).startswith(("http://", "https://")):
            raise RetinueError(f"MCP server {name}: its `url` must begin with http:// or https://")
        headers = {key: expanded(value) for key, value in spec.headers.items()}
        return StreamableHttpTransport(url, headers, max_sse_event_size=2 * MAX_VALUE_BYTES)
    program, *args = map(expanded, [*spec.command, *spec.args])
    env = {key: expanded(value) for key, value in spec.env.items()}
    return StdioTransport(program, args, env, str(root), keep_alive=False)


def matches(name: str, patterns: list[str]) -> bool:
    """Whether a tool's name fits one of some patterns, such as `find_*`."""
    return any(fnmatchcase(name, pattern) for pattern in patterns)


async def check_server(name: str, spec: McpServer, root: Path, patterns: Collection[str] = ()) -> list[str]:
    """Starts a team's server, gives the names of its tools, and stops it. Raises `RetinueError` if that fails.

    Args:
        name: Its key under `mcp`.
        spec: What stands there.
        root: The project's folder.
        patterns: What the team asks of it, such as `find_*` for `crm.find_*`. Each must match a tool.
    """
    server = TeamServer(name, spec, root)
    try:
        offered = [tool.name for tool in await server.client.list_tools()]
    except ServerUnavailable as error:
        raise RetinueError(str(error)) from None
    server.check_patterns(patterns, offered)
    return offered


async def call_server(calls: Calls, spec: McpServer, root: Path, tool: str, arguments: dict[str, Json]) -> Json:
    """Makes one call through the journal, for a tool step. `tool` is `SERVER.NAME`."""
    name, _, wanted = tool.partition(".")
    server = TeamServer(name, spec, root)

    async def describe(record: CallRecord) -> None:
        offered = {found.name: found for found in await server.client.list_tools()}
        server.check_patterns([glob.escape(wanted)], offered)
        record.set_result(offered[wanted].model_dump(mode="json", by_alias=True))
        record.row.reusable = False

    async def invoke(given: dict[str, Json]) -> ToolResult:
        try:
            return ToolResult(to_json(await server.toolset.direct_call_tool(wanted, given)))
        except (ToolFailed, ModelRetry) as error:
            return ToolResult.error("ToolFailed", error.message)

    async with server.client.held():
        # On record, so that a step whose call is settled can end without the server.
        described = (await calls.journal.run("mcp:tool", "", describe, kind="library", name=tool)).value
        hints = described["annotations"] or {}
        call = ToolCall(
            name=tool,
            arguments=arguments,
            effect="read" if hints.get("readOnlyHint") else "idempotent" if hints.get("idempotentHint") else "once",
            approval=server.needs_approval(wanted),
            schema=lambda: described["inputSchema"],
            prepare=server.client.prepare_call,
        )
        return (await calls.tools.call(call, invoke)).unwrap()

"""MCP servers, as pydantic-ai toolsets. Importing this takes seconds."""

import os
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from fastmcp.client.transports import StdioTransport, StreamableHttpTransport
from fastmcp.exceptions import McpError
from pydantic_ai import ModelRetry, ToolFailed
from pydantic_ai.mcp import MCPToolset

from retinue.definitions.config_file import expand
from retinue.journal.calls import Calls
from retinue.journal.tool_calls import ToolCall, ToolResult
from retinue.types.errors import RetinueError, suggest
from retinue.types.options import McpServer
from retinue.types.status import Effect
from retinue.types.values import Json, to_json

_INVALID_PARAMS = -32602


def connect(name: str, server: McpServer, root: Path) -> MCPToolset[Any]:
    """A toolset for a team's server. It connects when it is entered."""

    def expanded(text: str) -> str:
        return expand(text, where=f"MCP server {name}")

    transport: Any
    if server.url:
        transport = StreamableHttpTransport(expanded(server.url), {k: expanded(v) for k, v in server.headers.items()})
    else:
        program, *args = map(expanded, [*server.command, *server.args])
        env = {key: expanded(value) for key, value in server.env.items()}
        # Its stderr would reach the worker's log unmasked.
        transport = StdioTransport(program, args, env, str(root), keep_alive=False, log_file=Path(os.devnull))
    return report_lost_results(MCPToolset(transport, id=name, tool_error_behavior="failed", init_timeout=60))


def report_lost_results(toolset: MCPToolset[Any]) -> MCPToolset[Any]:
    """Makes a lost connection or a timeout an exception of the call, since the tool may have acted.

    Left alone, pydantic-ai would tell the model to try again.
    """
    inner = toolset.process_tool_call

    async def process(ctx: Any, call: Any, name: str, args: dict[str, Any]) -> Any:
        try:
            return await (inner(ctx, call, name, args) if inner else call(name, args))
        except ModelRetry as error:
            cause = error.__cause__
            if isinstance(cause, BaseExceptionGroup) or (
                isinstance(cause, McpError) and _code(cause) != _INVALID_PARAMS
            ):
                raise ConnectionError(f"the MCP server gave no result: {error.message}") from cause
            raise

    if getattr(inner, "__module__", None) != __name__:
        toolset.process_tool_call = process
    return toolset


def _code(error: McpError) -> int:
    return int(error.error.code)


def matches(name: str, patterns: list[str]) -> bool:
    """Whether a tool's name fits one of some patterns, such as `find_*`."""
    return any(fnmatchcase(name, pattern) for pattern in patterns)


async def call_server(calls: Calls, server: McpServer, root: Path, tool: str, arguments: dict[str, Json]) -> Json:
    """Connects to a server and makes one call through the journal, for a tool step. `tool` is `SERVER.NAME`."""
    name, _, wanted = tool.partition(".")
    async with connect(name, server, root) as toolset:
        offered = {found.name: found.model_dump(by_alias=True) for found in await toolset.list_tools()}
        if wanted not in offered:
            raise RetinueError(f"MCP server {name} has no tool {wanted!r}.{suggest(wanted, offered)}")
        hints = offered[wanted]["annotations"] or {}
        effect: Effect = (
            "read" if hints.get("readOnlyHint") else "idempotent" if hints.get("idempotentHint") else "once"
        )

        async def invoke(given: dict[str, Json]) -> ToolResult:
            assert toolset.process_tool_call
            try:
                call: Any = toolset.direct_call_tool
                return ToolResult(to_json(await toolset.process_tool_call(None, call, wanted, given)))  # type: ignore[arg-type]
            except (ToolFailed, ModelRetry) as error:
                return ToolResult.error("ToolFailed", error.message)

        call = ToolCall(name=tool, arguments=arguments, effect=effect, approval=matches(wanted, server.approval))
        call.schema = lambda: offered[wanted]["inputSchema"]
        return (await calls.tools.call(call, invoke)).unwrap()

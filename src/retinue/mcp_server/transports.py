"""Serves the tools over stdio, or over HTTP behind the console's checks of host, origin and token."""

import signal
from collections.abc import Callable, Collection

import uvicorn
from mcp.server.stdio import stdio_server
from mcp.server.streamable_http_manager import StreamableHTTPASGIApp, StreamableHTTPSessionManager
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.routing import Route

from retinue.console.access import ConsoleState
from retinue.console.guard import Guard
from retinue.console.listening import address_of, host_names, listen
from retinue.mcp_server.runs import ServedRuns
from retinue.mcp_server.server import TeamTools

_PATH = "/mcp"


async def serve_stdio(tools: TeamTools) -> None:
    """Serves until stdin closes. Meanwhile, whatever a project prints goes to stderr."""
    async with stdio_server() as (reading, writing):
        await tools.server.run(reading, writing, tools.server.create_initialization_options())


async def serve_http(
    tools: TeamTools, runs: ServedRuns, host: str, port: int, allowed: Collection[str], ready: Callable[[str], None]
) -> None:
    """Serves until a signal stops it. With no sessions, a restart or a second copy is all the same to a client."""
    manager = StreamableHTTPSessionManager(tools.server, stateless=True)
    with listen(host, port, "The MCP server") as listener:
        address = address_of(listener, host)
        guard = Middleware(Guard, hosts=host_names(address, *allowed), temporal_web=lambda: None)
        app = Starlette(routes=[Route(_PATH, StreamableHTTPASGIApp(manager))], middleware=[guard])
        app.state.console = ConsoleState(runs.client, runs.settings, {})
        await runs.client.ping()
        config = uvicorn.Config(
            app, log_level="warning", lifespan="off", ws="none", server_header=False, timeout_graceful_shutdown=2
        )
        server = uvicorn.Server(config)
        signal.signal(signal.SIGTERM, server.handle_exit)  # uvicorn raises it again once it has stopped
        async with manager.run():
            ready(address + _PATH)
            await server.serve([listener])

"""The command `mcp`."""

import os
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter
from cyclopts.validators import Number

from retinue.cli.common import open_client, read_seconds, user_error
from retinue.cli.options import NO_START_FLAGS, StartFlags

if TYPE_CHECKING:
    from retinue.client import Client


async def mcp(
    *teams: Annotated[str, Parameter(help="The teams to serve, by name.")],
    project: Annotated[Path, Parameter(help="The project's folder. By default the current one.")] = Path(),
    wait: Annotated[
        str, Parameter(help="How long a call waits for a run before it gives the run's id.", show_default=True)
    ] = "45s",
    no_worker: Annotated[bool, Parameter(help="Start no worker where none is alive.")] = False,
    port: Annotated[
        int | None,
        Parameter(help="Serve HTTP on this port, not stdio. 0 takes a free one.", validator=Number(gte=0, lte=65535)),
    ] = None,
    host: Annotated[str, Parameter(help="The address of that port.", show_default=True)] = "127.0.0.1",
    allow_host: Annotated[
        list[str] | None, Parameter(json_list=False, help="A name that clients reach it by, besides loopback.")
    ] = None,
    flags: StartFlags = NO_START_FLAGS,
) -> None:
    """Serve teams as MCP tools, so that an assistant can hand them work that outlives its session."""
    from retinue.cli.output import print_stderr
    from retinue.client.options import stored_options
    from retinue.mcp_server.background import BackgroundWorker
    from retinue.mcp_server.runs import ServedRuns
    from retinue.mcp_server.server import TeamTools
    from retinue.mcp_server.transports import serve_http, serve_stdio
    from retinue.settings import Settings

    if port is None and (allow_host or host != "127.0.0.1"):
        raise user_error("--host and --allow-host are for HTTP. Add --port.")
    try:
        os.chdir(project.expanduser())
    except OSError as error:
        raise user_error(f"--project {project}: {error.strerror}.") from None
    settings, seconds, options = Settings(), read_seconds(wait, "--wait") or 0, flags.options()
    stored_options(options)  # refuses a bad budget now, and not at each call
    async with open_client("mcp") as client:
        with redirect_stdout(sys.stderr):  # a project may print as it is imported, and stdout is the protocol's
            await _check_teams(client, teams)
        worker = None if no_worker else BackgroundWorker(settings)
        runs = ServedRuns(client=client, settings=settings, wait_seconds=seconds, options=options, worker=worker)
        tools = TeamTools(runs, list(dict.fromkeys(teams)))
        if port is None:
            print_stderr(f"Serving {', '.join(teams)} on stdio.")
            return await serve_stdio(tools)

        def ready(address: str) -> None:
            print(f"The MCP server is at {address}\nFor a token: retinue token create NAME --role operator", flush=True)

        return await serve_http(tools, runs, host, port, allow_host or (), ready)


async def _check_teams(client: "Client", teams: tuple[str, ...]) -> None:
    from retinue.types.errors import suggest

    known = {view.name: view for view in await client.teams()}
    if not known:
        raise user_error(f"{Path.cwd()} has no teams in workflows/. Give the project's folder with --project.")
    if not teams:
        raise user_error(f"Name the teams to serve. This project has: {', '.join(known)}.")
    for team in teams:
        if team not in known:
            raise user_error(f"The project has no team {team!r}.{suggest(team, known)}")
        if error := known[team].error:
            raise user_error(error)

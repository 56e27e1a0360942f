"""Answers MCP's requests to list and call tools."""

import json
import logging
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.shared.exceptions import MCPError
from mcp_types import INVALID_PARAMS, CallToolRequestParams, CallToolResult, ListToolsResult, TextContent
from pydantic import ValidationError

from retinue.client.base import user_name
from retinue.mcp_server import schemas
from retinue.mcp_server.runs import Caller, ServedRuns
from retinue.types.errors import RetinueError, field_errors, suggest
from retinue.types.values import Json, storable

log = logging.getLogger("retinue")

_INSTRUCTIONS = (
    "Each team's tool hands work to a durable team of agents. A run goes on when this session ends, so keep its "
    "run_id. `result` waits for its output, `status` says how far it is, and `why` traces a figure to its source. "
    "Only a person can decide a run's reviews or raise its budget."
)


class TeamTools:
    """One tool for each of `teams`, and three that read their runs."""

    def __init__(self, runs: ServedRuns, teams: Sequence[str]) -> None:
        self._runs, self._client, self._teams = runs, runs.client, teams
        self.server: Server[Any] = Server(
            "retinue",
            version=version("retinue"),
            instructions=_INSTRUCTIONS,
            on_list_tools=self._list_tools,
            on_call_tool=self._call_tool,
        )

    def _caller(self, context: ServerRequestContext[Any]) -> Caller:
        """Over HTTP it is a token's holder. Over stdio it is whoever runs the process, who may do everything."""
        user = context.request.state.user if context.request else None
        return Caller(
            name=user.name if user else user_name(),
            teams=[team for team in self._teams if not user or user.teams is None or team in user.teams],
            is_operator=user is None or user.role == "operator",
            report_progress=context.session.report_progress,
        )

    async def _list_tools(self, context: ServerRequestContext[Any], _: object) -> ListToolsResult:
        caller, tools = self._caller(context), []
        for team in caller.teams if caller.is_operator else ():
            try:
                tools.append(schemas.team_tool(await self._client.team(team)))
            except RetinueError as error:  # its file was changed since the server began
                log.warning("Team %s is left out: %s", team, self._client.mask(str(error)))
        return ListToolsResult(tools=[*tools, *schemas.reading_tools()])

    async def _call_tool(self, context: ServerRequestContext[Any], call: CallToolRequestParams) -> CallToolResult:
        try:
            answer = await self._answer(self._caller(context), call.name, call.arguments or {})
        except RetinueError as error:
            return CallToolResult(content=[TextContent(text=storable(self._client.mask(str(error))))], is_error=True)
        has_failed = call.name not in ("status", "why") and answer["ended"] and answer["status"] != "succeeded"
        text = TextContent(text=json.dumps(answer, ensure_ascii=False))
        return CallToolResult(content=[text], structured_content=answer, is_error=has_failed)

    async def _answer(self, caller: Caller, tool: str, arguments: dict[str, Json]) -> dict[str, Json]:
        match _parse(tool, arguments):
            case schemas.StatusArguments(run_id=None):
                shown = {"run_id", "team", "status", "created_at", "ended_at"}
                return {"runs": [run.model_dump(mode="json", include=shown) for run in await self._runs.newest(caller)]}
            case schemas.StatusArguments(run_id=str(run)):
                report = await self._runs.status(caller, run)
            case schemas.ResultArguments() as asked:
                report = await self._runs.result(caller, asked)
            case schemas.WhyArguments() as asked_why:
                why = await self._runs.why(caller, asked_why.run_id, asked_why.text)
                return why.model_dump(mode="json", exclude_defaults=True)
            case _:
                report = await self._start(caller, tool, arguments)
        return report.model_dump(mode="json", exclude_defaults=True)

    async def _start(self, caller: Caller, tool: str, arguments: dict[str, Json]) -> schemas.RunReport:
        teams = {schemas.tool_name(team): team for team in caller.teams}
        if tool not in teams:
            hint = suggest(tool, [*teams, *schemas.ARGUMENTS])
            raise MCPError(INVALID_PARAMS, f"There is no tool {tool[:200]!r}.{hint}")
        if schemas.takes_fields(await self._client.team(teams[tool])):
            return await self._runs.start(caller, teams[tool], arguments)
        if arguments.keys() - {"input"}:
            raise RetinueError(f"{tool} takes one argument, `input`. Put all of the team's input there.")
        return await self._runs.start(caller, teams[tool], arguments.get("input"))


def _parse(tool: str, arguments: dict[str, Json]) -> object:
    """The arguments of a tool that reads runs, or None for any other tool."""
    try:
        return schemas.ARGUMENTS[tool].model_validate(arguments) if tool in schemas.ARGUMENTS else None
    except ValidationError as error:
        raise RetinueError(f"The arguments of {tool} are not valid: {field_errors(error)}") from None

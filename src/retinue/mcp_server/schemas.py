"""The tools as a client sees them: their names, descriptions, arguments and results."""

import re
from typing import Annotated, Any

from mcp_types import Tool, ToolAnnotations
from pydantic import Field

from retinue.inspection.teams import TeamView
from retinue.inspection.views import View
from retinue.types.options import Strict
from retinue.types.status import Status
from retinue.types.values import Json, fingerprint

RunArgument = Annotated[str, Field(min_length=1, description="The `run_id` that a team's tool gave.")]


class StatusArguments(Strict):
    """Says at once how far a run is, and what it waits for. With no `run_id`, lists the newest runs."""

    run_id: RunArgument | None = None


class ResultArguments(Strict):
    """Waits a while for a run to end, and gives its output. If it is still open, call this again."""

    run_id: RunArgument
    wait_seconds: float | None = Field(default=None, ge=0, le=3600)
    """By default as long as a team's tool waits."""
    artifact: str | None = None
    """Gives this file of the run in place of its output."""
    offset: int = Field(default=0, ge=0)
    """For a long output, the `next_offset` of the call before."""


class WhyArguments(Strict):
    """Traces a figure, name or phrase in a run's output back to the tool, input or model that first gave it."""

    run_id: RunArgument
    text: str | None = None
    """Without it, lists the output's figures that have no source."""


class RunReport(View):
    """A run, as the tool of a team and `result` give it."""

    run_id: str
    team: str
    status: Status
    ended: bool
    tasks: dict[str, int]
    """How many have each status. A run can succeed though some have failed."""
    tokens: int
    usd: float
    waiting_for: list[str] = []
    output: Json = None
    next_offset: int | None = None
    """Set if `output` is one page of a longer text."""
    artifacts: list[str] = []
    error: str | None = None
    link: str | None = None
    """The run in the console, for a person."""
    next: str | None = None
    """What to do now."""


ARGUMENTS: dict[str, type[Strict]] = {"status": StatusArguments, "result": ResultArguments, "why": WhyArguments}
"""The tools that read runs, by name."""


def reading_tools() -> list[Tool]:
    """`status`, `result` and `why`."""
    return [
        Tool(
            name=name,
            description=arguments.__doc__,
            input_schema={key: part for key, part in arguments.model_json_schema().items() if key != "description"},
            output_schema=RunReport.model_json_schema() if name == "result" else None,
            annotations=ToolAnnotations(read_only_hint=True, open_world_hint=False),
        )
        for name, arguments in ARGUMENTS.items()
    ]


def tool_name(team: str) -> str:
    """A team's tool has the team's name, unless that is taken or providers would refuse it."""
    plain = re.sub(r"[^A-Za-z0-9_-]", "_", team)[:40]  # clients put the server's name in front, within 64 characters
    return team if plain == team and team not in ARGUMENTS else f"{plain}_{fingerprint(team)[:6]}"


def team_tool(team: TeamView) -> Tool:
    """The tool that starts a team."""
    about, schema = team.description or f"Runs the team {team.name}.", team.input or {}
    return Tool(
        name=tool_name(team.name),
        description=f"{about}\n\nEach call starts a new run, which goes on if you disconnect. If it takes long, you "
        "get its `run_id`: pass that to `result`, and do not start it again.",
        input_schema=schema if takes_fields(team) else _as_one_argument(schema),
        output_schema=RunReport.model_json_schema(),
    )


def takes_fields(team: TeamView) -> bool:
    """Whether the team's input can be the tool's arguments. Providers take only a plain object's schema for those."""
    schema = team.input or {}
    return schema.get("type") == "object" and not schema.keys() & {"anyOf", "oneOf", "allOf"}


def _as_one_argument(schema: dict[str, Json]) -> dict[str, Any]:
    shared = {key: schema[key] for key in ("$schema", "$defs", "definitions") if key in schema}  # `$ref`s start here
    own = {"description": "The team's input."} | {key: part for key, part in schema.items() if key not in shared}
    wrapper = {"type": "object", "properties": {"input": own}, "additionalProperties": False}
    return wrapper | shared | {"required": ["input"] if schema else []}

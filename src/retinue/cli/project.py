"""The commands `init` and `check`."""

import shlex
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from retinue.cli.common import AsJson, open_client, user_error

if TYPE_CHECKING:
    from retinue.inspection.teams import StepView, TeamView

_TEMPLATE_PARTS = ("workflows", "activities", "samples", "worker.py", "starter.py", "retinue.yaml")


def _template() -> Path:
    """The repository's root is the template. A wheel carries those files inside the package."""
    package = Path(__file__).parents[1]
    return package / "template" if (package / "template").is_dir() else package.parents[1]


def init(folder: Annotated[Path, Parameter(help="By default the current one.")] = Path(), /) -> None:
    """Write a project with sample teams to start from. No existing file is changed."""
    source = _template()
    paths = [
        path
        for part in _TEMPLATE_PARTS
        for path in (source / part, *sorted((source / part).rglob("*")))
        if path.is_file()
    ]
    try:
        for path in paths:
            target = folder / path.relative_to(source)
            if "__pycache__" not in path.parts:
                print(f"{'kept ' if target.exists() else 'wrote'} {target}")
                if not target.exists():
                    target.parent.mkdir(parents=True, exist_ok=True)
                    target.write_bytes(path.read_bytes())
    except OSError as error:
        raise user_error(f"{error.filename} cannot be written: {error.strerror}. Choose another folder.") from None
    enter = "" if folder == Path() else f"cd {shlex.quote(str(folder))} && "
    print(f"\nTry it:\n  {enter}retinue run report")


async def check(
    team: Annotated[str | None, Parameter(help="A team's name or file. By default all.")] = None,
    /,
    *,
    live: Annotated[bool, Parameter(help="Also make one small call to each model and MCP server.")] = False,
    graph: Annotated[bool, Parameter(help="Print them as a Mermaid flowchart.")] = False,
    json: AsJson = False,
) -> int:
    """Validate teams, and print their steps."""
    from retinue.cli.output import print_json, print_stderr, safe

    async with open_client() as client:
        result = await client.check(team, live=live, graph=graph)
    if not (result.teams or result.errors):
        raise user_error("This folder has no teams in workflows/. `retinue init` writes a project to start from.")
    if json:
        print_json(result.model_dump() | {"teams": [_team_json(view) for view in result.teams]})
    else:
        print(safe(result.graph or "\n\n".join(map(_team_text, result.teams))), flush=True)
        if working := [tried.describe() for tried in result.live if not tried.failed]:
            print(safe("\n".join(["", *working])), file=sys.stderr if graph else None, flush=True)
        for warning in result.warnings:
            print_stderr(f"Warning: {warning}", "yellow")
        for error in result.errors:
            print_stderr(f"Error: {error}", "red")
    return 1 if result.errors else 0


def _team_json(team: "TeamView") -> dict[str, Any]:
    steps = [_step_json(step) for step in team.steps]
    return {"name": team.name, "source": team.source, "description": team.description, "steps": steps}


def _step_json(step: "StepView") -> dict[str, Any]:
    inner = {"steps": [_step_json(one) for one in step.steps]} if step.steps else {}
    return step.model_dump(exclude={"summary", "steps"}, exclude_none=True) | inner


def _team_text(team: "TeamView") -> str:
    lines = [f"{team.name} ({team.source})", *([f"  {team.description}"] if team.description else [])]
    return "\n".join([*lines, *_step_lines(team.steps, "  ")])


def _step_lines(steps: "list[StepView]", indent: str) -> Iterator[str]:
    width = max((len(step.id) for step in steps), default=0)
    for step in steps:
        needs = f"  <- {', '.join(step.needs)}" if step.needs else ""
        yield f"{indent}{step.id:<{width}}  {step.summary}{needs}"
        yield from _step_lines(step.steps or [], indent + "  ")

"""init and check."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from retinue.cli.common import AsJson, refusal

if TYPE_CHECKING:
    from retinue.types.specs import TeamSpec

_PARTS = ("workflows", "activities", "samples", "worker.py", "starter.py", "retinue.yaml")


def _template() -> Path:
    """The repository's root is the template. A wheel carries those files inside the package."""
    package = Path(__file__).parents[1]
    return package / "template" if (package / "template").is_dir() else package.parents[1]


def init(folder: Annotated[Path, Parameter(help="By default the current one.")] = Path(), /) -> None:
    """Write a project with three teams to start from. No existing file is changed."""
    source = _template()
    paths = [path for part in _PARTS for path in (source / part, *sorted((source / part).rglob("*"))) if path.is_file()]
    try:
        for path in paths:
            target = folder / path.relative_to(source)
            if "__pycache__" not in path.parts:
                print(f"{'kept ' if target.exists() else 'wrote'} {target}")
                if not target.exists():
                    target.parent.mkdir(parents=True, exist_ok=True)
                    target.write_bytes(path.read_bytes())
    except OSError as error:
        raise refusal(f"{error.filename} cannot be written: {error.strerror}. Choose another folder.") from None
    enter = "" if folder == Path() else f"cd {shlex.quote(str(folder))} && "
    print(f"\nTry it:\n  {enter}retinue run report")


def check(
    team: Annotated[str | None, Parameter(help="A team's name or file. By default all.")] = None,
    /,
    *,
    json: AsJson = False,
) -> int:
    """Validate teams, and print their steps."""
    from retinue.cli.output import print_json, safe, say
    from retinue.definitions.project import Project
    from retinue.settings import Settings
    from retinue.types.errors import NotFound, RetinueError

    project = Project(Settings().root)
    errors, warnings, teams = list(dict.fromkeys(project.broken.values())), [], []
    for name in [team] if team else project.team_names():
        try:
            loaded = project.load(name)
        except RetinueError as error:
            if isinstance(error, NotFound) and not project.broken:
                raise
            errors.append(str(error).partition("\nA file did not load")[0])
        else:
            teams.append(loaded.spec)
            warnings += loaded.warnings
    if not (teams or errors):
        raise refusal("This folder has no teams in workflows/. `retinue init` writes a project to start from.")
    if json:
        print_json({"teams": [_outline(spec) for spec in teams], "warnings": warnings, "errors": errors})
        return int(bool(errors))
    print(safe("\n\n".join(_graph(spec) for spec in teams)), flush=True)
    for warning in warnings:
        say(f"Warning: {warning}", "yellow")
    for problem in errors:
        say(f"Error: {problem}", "red")
    return int(bool(errors))


def _outline(team: "TeamSpec") -> dict[str, Any]:
    steps = [{"id": step.id, "tool" if step.tool else "agent": step.agent, "needs": step.needs} for step in team.steps]
    return {"name": team.name, "source": team.source, "description": team.description, "steps": steps}


def _graph(team: "TeamSpec") -> str:
    lines = [f"{team.name} ({team.source})", *([f"  {team.description}"] if team.description else [])]
    width = max((len(step.id) for step in team.steps), default=0)
    for step in team.steps:
        agent = None if step.tool else team.agents.get(step.agent)
        others = [name for name in team.members if name != step.agent]
        delegates = others if step.agent == team.coordinator else agent.delegates if agent else []
        facts = [
            f"tool {step.agent}" if step.tool else step.agent,
            "for each item" * (step.for_each is not None),
            "if its `when` holds" * (step.when is not True),
            "with review" * bool(step.review or (agent and agent.review)),
            f"delegating to {', '.join(delegates)}" * bool(delegates),
        ]
        lines.append(
            f"  {step.id:<{width}}  {', '.join(filter(None, facts))}{'  <- ' * bool(step.needs)}{', '.join(step.needs)}"
        )
    return "\n".join(lines)

"""Describes a team for people. New fields may be added to these views; none is removed."""

from typing import Literal

from retinue.inspection.views import View
from retinue.types.specs import StepSpec, TeamSpec
from retinue.types.values import Json


class StepView(View):
    """A step of a team file. It runs a subagent, a tool, a team or steps of its own, or it waits."""

    id: str
    agent: str | None
    tool: str | None
    needs: list[str]
    """The ids of the steps that must end first."""
    summary: str
    """What it does, in words."""
    team: str | None = None
    steps: "list[StepView] | None" = None


class TeamView(View):
    """A team as its file defines it now."""

    name: str
    source: str | None = None
    """The path of its file."""
    description: str | None = None
    input: dict[str, Json] | None = None
    """The JSON Schema of its input."""
    steps: list[StepView] = []
    """Empty for a team in Python."""
    uses_thread: bool = False
    """Whether its file mentions `run.previous`, or declares an agent with `remember`."""
    warnings: list[str] = []
    error: str | None = None
    """Why it cannot be started."""


class LiveCheck(View):
    """What came of trying a model or an MCP server."""

    kind: Literal["model", "MCP server"]
    name: str
    used_by: list[str] = []
    """The subagents that use it, or the team that declares it."""
    failed: bool = False
    detail: str = ""

    def describe(self) -> str:
        """Says in one sentence what was tried, and with what result."""
        users = f" (for {', '.join(self.used_by)})" if self.used_by else ""
        return f"{self.kind} {self.name}{users}: {self.detail}"


class CheckResult(View):
    """The teams that are valid, and what is wrong in the project."""

    teams: list[TeamView]
    warnings: list[str]
    errors: list[str]
    live: list[LiveCheck] = []
    """Those that failed are among the `errors` too."""
    graph: str | None = None
    """If it was asked for, the valid teams as a Mermaid flowchart."""


def team_view(team: TeamSpec, warnings: list[str]) -> TeamView:
    """A valid team, with the warnings that loading it gave."""
    return TeamView(
        name=team.name,
        source=team.source,
        description=team.description,
        input=team.input,
        steps=[_step_view(team, step) for step in team.steps],
        uses_thread=_uses_thread(team),
        warnings=warnings,
    )


def _uses_thread(team: TeamSpec) -> bool:
    templates = team.model_dump_json(exclude={"description", "agents", "teams"})
    is_used = "run.previous" in templates or any(agent.remember for agent in team.agents.values())
    return is_used or any(map(_uses_thread, team.teams.values()))


def _step_view(team: TeamSpec, step: StepSpec) -> StepView:
    return StepView(
        id=step.id,
        agent=step.agent if step.runs_subagent else None,
        tool=step.agent if step.tool else None,
        team=step.agent if step.team else None,
        steps=[_step_view(team, inner) for inner in step.steps] or None,
        needs=[*step.needs, *step.outer_needs],
        summary=step_summary(team, step),
    )


def step_summary(team: TeamSpec, step: StepSpec) -> str:
    """What a step does, in words."""
    agent = team.agents.get(step.agent) if step.runs_subagent else None
    others = [name for name in team.members if name != step.agent]
    delegates = others if step.agent == team.coordinator else agent.delegates if agent else []
    facts = {
        "for each item": step.for_each is not None,
        "if its `when` holds": step.when is not True,
        "with review": step.review or (agent and agent.review),
        f"delegating to {', '.join(delegates)}": delegates,
    }
    return ", ".join([_action(step), *filter(facts.get, facts)])


def _action(step: StepSpec) -> str:
    if step.waits == "sleep":
        return f"sleep {step.input['duration']}"
    if step.waits == "wait":
        deadline = f", at most {step.input['deadline']}" if "deadline" in step.input else ""
        return f"wait for the message {step.input['name']}{deadline}"
    if repeat := step.repeat:
        return f"loop of {'up to ' * bool(repeat.until)}{repeat.max} round{'s' * (repeat.max > 1)}"
    if step.steps:
        return "group"
    return f"tool {step.agent}" if step.tool else f"team {step.agent}" if step.team else step.agent

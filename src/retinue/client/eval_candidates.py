"""Makes an eval's candidates: the team of the newest recorded run, or today's, with each one's changes."""

import sys
from contextlib import suppress

from retinue.client.eval_options import CandidateOptions
from retinue.definitions.project import Project
from retinue.journal.context import RunConfig
from retinue.settings import Settings
from retinue.tasks.launch import check_models, with_instructions
from retinue.types.errors import NotFound, RetinueError, suggest
from retinue.types.evals import Candidate
from retinue.types.messages import RunOptions, TaskRequest
from retinue.types.options import Budget, WorkdirOptions
from retinue.types.specs import SubagentSpec, TeamSpec


class CandidateMaker:
    """For one team. `recorded` is the configuration of its newest run, if it has one."""

    def __init__(
        self, project: Project, settings: Settings, team: str, recorded: RunConfig | None, workdir: str | None
    ) -> None:
        self.project, self.settings = project, settings
        self.team, self.recorded, self.workdir = team, recorded, workdir
        if recorded and recorded.team.is_wrapped:
            raise RetinueError("A wrapped command has no input to try again. Make it a team's agent, with `gateway`.")

    def make(self, given: CandidateOptions, agent: str | None, budget: Budget | None) -> Candidate:
        """With an `agent`, its team is the one that declares that agent, which may be a sub-team."""
        if self.recorded and not given.get("latest"):
            team, before = self.recorded.team, self.recorded.options
            team = self.today() if team.module else team  # code cannot be frozen
            options = RunOptions(**before.model_dump(include={"model", "agent_models", "default_model"}))
        else:
            team, options = self.today(), RunOptions(default_model=self.settings.model)
        if (model := given.get("model")) and agent:
            options.agent_models[agent] = model
        elif model:
            options.model, options.agent_models = model, {}
        options.agent_models |= given.get("models", {})
        team = with_instructions(team, dict(given.get("instructions", {})))
        own = self.team_of(team, agent) if agent else team
        check_models(self.project, self.settings, team, options.model_copy(update={"budget": budget}))
        if not agent:  # each trial is a call of the team as a sub-team
            called = team.model_copy(update={"teams": {}, "is_called": True})
            own = team.model_copy(update={"teams": team.teams | {team.name: called}})
        sandbox_only = not own.workdir and self.may_run_program(own, agent)
        name = given.get("name") or _name_of(given)
        return Candidate(
            name=name, team=_boxed(own) if sandbox_only else own, options=options, sandbox_only=sandbox_only
        )

    def today(self) -> TeamSpec:
        """The team as the project has it now."""
        recorded = self.recorded and self.recorded.team
        is_outside = recorded and not recorded.module and self.team not in self.project.team_names()
        return self.project.load(recorded.source if recorded and is_outside else self.team, self.workdir).spec

    def is_outdated(self) -> bool:
        """Whether the team's file has changed since the newest run."""
        with suppress(RetinueError):
            return bool(self.recorded and not self.recorded.team.module and self.today() != self.recorded.team)
        return False

    def team_of(self, team: TeamSpec, agent: str) -> TeamSpec:
        """The team, or the first of its sub-teams, that has the subagent."""
        for one in (team, *map(team.sub_team, team.teams)):
            if agent in one.agents or agent in one.members:
                return one
        if agent in self.project.subagents:
            return team
        known = {*team.agents, *(name for one in team.teams.values() for name in one.agents), *self.project.subagents}
        advice = " If it is new, add --latest." if self.recorded else ""
        raise NotFound(f"Team {team.name} has no subagent {agent!r}.{suggest(agent, known)}{advice}")

    def spec_of(self, team: TeamSpec, agent: str) -> SubagentSpec:
        """The definition of the subagent under test."""
        return self.project.resolve(team, TaskRequest(key="", agent=agent))

    def may_run_program(self, team: TeamSpec, agent: str | None) -> bool:
        """Whether a trial may come to a program under the gateway."""
        if agent and (spec := self.spec_of(team, agent)).kind != "function" and not spec.delegates:
            return spec.kind == "gateway"
        return any(spec.kind == "gateway" for one in (team, *team.teams.values()) for spec in one.agents.values())


def _name_of(given: CandidateOptions) -> str:
    parts = ["latest" if given.get("latest") else None, given.get("model")]
    parts += [f"{agent}={model}" for agent, model in given.get("models", {}).items()]
    parts += [f'"{" ".join(text.split())[:30]}…"' for text in given.get("instructions", {}).values()]
    return ", ".join(filter(None, parts)) or "unchanged"


def _boxed(team: TeamSpec) -> TeamSpec:
    """Gives a team's programs a sandbox, with a copy of the project and this Python.

    `network` says that their tools need the world outside, and so are played back. The sandbox itself has no network.
    """
    workdir = WorkdirOptions.model_validate(
        {
            "from": ".",
            "network": True,
            "ignore": [".venv", ".env", ".env.*", "__pycache__"],
            "mounts": [path for path in dict.fromkeys([sys.prefix, sys.base_prefix]) if path != "/usr"],
        }
    )
    teams = {name: one.model_copy(update={"workdir": workdir}) for name, one in team.teams.items()}
    return team.model_copy(update={"workdir": workdir, "teams": teams})

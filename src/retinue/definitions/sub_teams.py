"""Gathers the teams that a team may call, and refuses those that would call one another without end."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter

from retinue.definitions.called_names import CalledNames
from retinue.definitions.expressions import holds, variables
from retinue.definitions.team_file import LoadedTeam
from retinue.types.errors import RetinueError
from retinue.types.specs import MAX_NESTING, StepSpec, SubagentSpec, TeamSpec, all_steps


@dataclass(frozen=True)
class CallGraph:
    """Who may call whom in a project."""

    subagents: Mapping[str, SubagentSpec]
    """Those in Python."""
    in_subagents: Mapping[str, CalledNames]
    in_teams: Mapping[str, CalledNames]
    """What the code of each Python subagent and each Python team names."""
    is_team: Callable[[str], bool]

    def delegates_of(self, team: TeamSpec, name: str) -> list[str]:
        """The names that a subagent of that team may delegate to, as far as they can be known before it runs."""
        spec = team.agents.get(name) or self.subagents.get(name)
        code = CalledNames() if name in team.agents else self.in_subagents.get(name, CalledNames())
        members = [other for other in team.members if other != name] if name == team.coordinator else []
        names = [*(spec.delegates if spec else ()), *members, *code.subagents, *code.teams, *code.texts]
        return [one for one in dict.fromkeys(names) if self.is_subagent(team, one) or self.is_team(one)]

    def is_subagent(self, team: TeamSpec, name: str) -> bool:
        """A subagent goes before a team of the same name."""
        return name in team.agents or name in self.subagents

    def named_by(self, team: TeamSpec) -> tuple[list[str], list[str]]:
        """The teams that a team calls itself, and the names of its own subagents."""
        if team.module:
            code = self.in_teams.get(team.name, CalledNames())
            return list(dict.fromkeys([*code.teams, *filter(self.is_team, code.texts)])), code.subagents
        steps = list(all_steps(team.steps))
        return [s.agent for s in steps if s.team], [*team.members, *(s.agent for s in steps if s.runs_subagent)]

    def teams_called_by(self, team: TeamSpec) -> list[str]:
        """Those that it calls itself, and those that its subagents delegate to."""
        teams, agents = self.named_by(team)
        names = list(dict.fromkeys(agents))
        for name in names:  # which grows
            if self.is_subagent(team, name):
                names += [other for other in self.delegates_of(team, name) if other not in names]
        return [*teams, *(name for name in names if not self.is_subagent(team, name) and self.is_team(name))]

    def always_called_by(self, team: TeamSpec) -> list[str]:
        """The teams that every run of it calls, unless something fails first."""
        if team.module:
            return self.in_teams.get(team.name, CalledNames()).always
        steps = _certain_steps(team.steps)
        return [s.agent for s in steps if s.team or (s.runs_subagent and not self.is_subagent(team, s.agent))]


def with_sub_teams(loaded: LoadedTeam, load: Callable[[str], LoadedTeam], graph: CallGraph) -> LoadedTeam:
    """Returns the team with all that it may call in its `teams`. `load` gives one team, without those it calls."""
    top, called = loaded.spec, dict[str, LoadedTeam]()
    todo = graph.teams_called_by(top)
    while todo:
        if (name := todo.pop(0)) not in called:
            called[name] = load(name)
            todo += graph.teams_called_by(called[name].spec)
    if not called:
        return loaded
    _refuse_endless_calls(called, graph)
    shared = {"is_called": True, "delegation": top.delegation}
    teams = {
        name: one.spec.model_copy(update=shared | {"model": one.spec.model or top.model})
        for name, one in called.items()
    }
    return LoadedTeam(top.model_copy(update={"teams": teams}), loaded.warnings, loaded.calls_at)


def with_called(teams: Sequence[TeamSpec]) -> dict[str, TeamSpec]:
    """Those teams and then the ones that they may call, each once, by name."""
    found = {team.name: team for team in teams}
    return found | {name: team.sub_team(name) for team in teams for name in team.teams if name not in found}


def _refuse_endless_calls(teams: dict[str, LoadedTeam], graph: CallGraph) -> None:
    try:
        TopologicalSorter({name: graph.always_called_by(one.spec) for name, one in teams.items()}).prepare()
    except CycleError as error:
        cycle = error.args[1][::-1]
        first = teams[cycle[0]]
        fix = (
            "Put the call under an `if`"
            if first.spec.module
            else "Give the step a `when` that ends it, or use `repeat`"
        )
        raise RetinueError(
            f"{first.calls_at.get(cycle[1], first.spec.source)}: team {cycle[0]} calls itself without end: "
            f"{' -> '.join(cycle)}. {fix}. Calls may be nested {MAX_NESTING} deep"
        ) from None


def _certain_steps(steps: Sequence[StepSpec]) -> Iterator[StepSpec]:
    """The steps, at any depth, that no input can keep from running."""
    for step in steps:
        has_items = step.for_each is None or (isinstance(step.for_each, list) and step.for_each)
        if has_items and not variables(step.when) and holds(step.when, {}, where=f"step {step.id}"):
            yield from _certain_steps(step.steps) if step.steps else [step]

"""`check --graph`: draws teams as a Mermaid flowchart."""

import re
from collections.abc import Sequence
from itertools import count

from retinue.definitions.sub_teams import CallGraph, with_called
from retinue.inspection.teams import step_summary
from retinue.types.specs import StepSpec, TeamSpec, all_steps


def mermaid(teams: Sequence[TeamSpec], calls: CallGraph) -> str:
    """One chart with a box for each team, and for each team that they call.

    A solid arrow leads to a step from one that it waits for. A dotted one is a call or a delegation.
    """
    return _Chart(with_called(teams), calls).text()


def _label(*lines: str) -> str:
    """Any character that Mermaid or HTML could read as markup becomes an entity."""
    escaped = (re.sub(r"[^\w ,.-]", lambda found: f"#{ord(found[0])};", line) for line in lines)
    return f'"{"<br>".join(escaped)}"'


class _Chart:
    def __init__(self, teams: dict[str, TeamSpec], calls: CallGraph) -> None:
        self._teams, self._calls = teams, calls
        self._ids = (f"n{number}" for number in count(1))
        self._boxes = {name: f"team{number}" for number, name in enumerate(teams, 1)}
        self._lines = ["flowchart TD"]
        self._arrows: list[str] = []
        self._depth = 1

    def text(self) -> str:
        for name, team in self._teams.items():
            self._open(self._boxes[name], _label(name))
            self._draw_team(team)
            self._close()
        return "\n".join([*self._lines, *(f"  {arrow}" for arrow in dict.fromkeys(self._arrows))])

    def _add(self, line: str) -> None:
        self._lines.append("  " * self._depth + line)

    def _open(self, box: str, label: str) -> None:
        self._add(f"subgraph {box} [{label}]")
        self._depth += 1

    def _close(self) -> None:
        self._depth -= 1
        self._add("end")

    def _draw_team(self, team: TeamSpec) -> None:
        agents: dict[str, str] = {}
        if team.module:
            self._add(f"{(code := next(self._ids))}[{_label('Python', team.source)}]")
            teams, subagents = self._calls.named_by(team)
            self._arrows += [f"{code} -.-> {self._boxes[name]}" for name in teams]
            for name in subagents:
                self._arrows.append(f"{code} -.-> {self._node_of(team, name, agents)}")
        else:
            for node, name in self._draw_steps(team, team.steps, {}):
                self._draw_delegates(team, node, name, agents)

    def _draw_steps(self, team: TeamSpec, steps: list[StepSpec], outer: dict[str, str]) -> list[tuple[str, str]]:
        """Returns the node and the subagent of each step that has one."""
        nodes, doers = {step.id: next(self._ids) for step in steps}, []
        for step in steps:
            node, summary = nodes[step.id], step_summary(team, step).partition(", delegating to")[0]
            if step.steps:
                self._open(node, _label(f"{step.id}, {summary}"))
                doers += self._draw_steps(team, step.steps, outer | nodes)
                self._close()
            elif step.team or self._is_team(team, step):
                self._add(f"{node}[[{_label(step.id, summary)}]]")
                self._arrows.append(f"{node} -.-> {self._boxes[step.agent]}")
            elif not step.runs_subagent:
                self._add(f"{node}[{_label(step.id, summary)}]")
            else:
                self._add(f"{node}({_label(*dict.fromkeys([step.id, summary]))})")
                doers.append((node, step.agent))
            # What a step within a group needs from outside has its arrow to that step, and not to the group too.
            passed_on = {need for inner in all_steps(step.steps) for need in inner.outer_needs}
            for needs, known in ((step.needs, nodes), (step.outer_needs, outer)):
                self._arrows += [f"{known[need]} --> {node}" for need in needs if need not in passed_on]
        return doers

    def _is_team(self, team: TeamSpec, step: StepSpec) -> bool:
        return step.runs_subagent and step.agent in team.teams and not self._calls.is_subagent(team, step.agent)

    def _draw_delegates(self, team: TeamSpec, node: str, name: str, agents: dict[str, str]) -> None:
        for delegate in self._calls.delegates_of(team, name):
            self._arrows.append(f"{node} -.-> {self._node_of(team, delegate, agents)}")

    def _node_of(self, team: TeamSpec, name: str, agents: dict[str, str]) -> str:
        """The node of a delegate, which is drawn at its first mention, or the box of a team."""
        if not self._calls.is_subagent(team, name):
            return self._boxes[name]
        if name not in agents:
            agents[name] = next(self._ids)
            self._add(f"{agents[name]}({_label(name)})")
            self._draw_delegates(team, agents[name], name, agents)
        return agents[name]

"""The client's methods that read the project's teams. They need no server."""

import asyncio

from retinue.client.base import BaseClient
from retinue.definitions.sub_teams import with_called
from retinue.inspection.graph import mermaid
from retinue.inspection.teams import CheckResult, TeamView, team_view
from retinue.types.errors import NotFound, RetinueError, suggest
from retinue.types.values import to_json


class TeamMethods(BaseClient):
    """The part of `Client` that describes and validates teams as their files are now."""

    async def teams(self) -> list[TeamView]:
        """All of the project's teams, by name. One that is not valid has only its `name` and an `error`.

        Importing the project's Python takes seconds, so this does it in a thread, and a server can go on serving.
        """
        project = await asyncio.to_thread(lambda: self._project)
        views = []
        for name in self._reached(project.team_names()):
            try:
                views.append(await self.team(name))
            except RetinueError as error:
                views.append(TeamView(name=name, error=str(error)))
        return views

    async def team(self, team: str, *, workdir: str | None = None) -> TeamView:
        """One team, by its name or the path of its file. Raises `RetinueError` if it is not valid."""
        loaded = self._project.load(team, workdir)
        return team_view(loaded.spec, loaded.warnings)

    async def check(self, team: str | None = None, *, live: bool = False, graph: bool = False) -> CheckResult:
        """Validates the project's Python files, and one team or all of them.

        With `live`, it also makes one small call to each of their models, and lists the tools of each MCP server. Those
        take their variables from this process's environment, as they do in a worker. With `graph`, the result has a
        picture of the teams.
        """
        project, valid = self._project, []
        result = CheckResult(teams=[], warnings=[], errors=list(dict.fromkeys(project.broken.values())))
        for name in [team] if team else project.team_names():
            try:
                view = await self.team(name)
            except RetinueError as error:
                if isinstance(error, NotFound) and not project.broken:
                    raise
                message = str(error).partition("\nA file did not load")[0]  # those are listed already
                result.errors += [message] * (message not in result.errors)  # a sub-team's is its callers' too
            else:
                result.teams.append(view)
                result.warnings += view.warnings
                valid.append(name)
        result.warnings += [] if team else self._receiver_warnings()
        specs = [project.load(name).spec for name in valid if live or graph]
        if graph and specs:
            result.graph = mermaid(specs, project.call_graph())
        if live:
            from retinue.client.live_check import check_live

            specs = list(with_called(specs).values())
            result.live = await check_live(project, self._settings, specs, whole=team is None)
            for check in result.live:
                check.detail = self._unopened_store.masker.text(check.detail)
            result.errors += [check.describe() for check in result.live if check.failed]
        return result

    def _receiver_warnings(self) -> list[str]:
        """These are no errors, since the workers may have variables that this process lacks."""
        from retinue.worker.notifications.receivers import Receiver

        warnings, teams = [], self._project.team_names()
        for name, config in self._settings.config.receivers.items():
            for team in config.teams:
                if team not in teams:
                    warnings.append(f"Receiver {name}: there is no team {team!r}.{suggest(team, teams)}")
            try:
                Receiver(name, config).check()
            except RetinueError as error:
                warnings.append(f"Receiver {name}: {error}")
        return warnings

    async def check_input(self, team: str, input: object, *, workdir: str | None = None) -> None:
        """Raises `RetinueError` if the team would refuse that input."""
        self._project.check_input(self._project.load(team, workdir).spec, to_json(input))

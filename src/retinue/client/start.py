"""Starting runs: new ones, reruns and forks."""

import secrets
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

from pydantic import ValidationError

from retinue.client.reading import ReadMethods
from retinue.inspection.views import Forecast, RunView
from retinue.storage.control import find_task
from retinue.types.errors import RetinueError, field_errors
from retinue.types.messages import RunOptions
from retinue.types.options import Budget
from retinue.types.values import Json, to_json

if TYPE_CHECKING:
    from retinue.tasks.launch import Launch

BudgetLike = str | int | Mapping[str, float]

_SAME: Any = object()


class StartOptions(TypedDict, total=False):
    id: str | None
    """By default the team's name, the time and a random suffix."""
    model: str | None
    """For all subagents."""
    models: Mapping[str, str]
    """By subagent."""
    budget: BudgetLike | None
    """Tokens, `"2usd"`, or `{"tokens": 50000, "usd": 2}`."""
    files: Mapping[str, bytes]
    """Artifacts that the run starts with."""
    by: str | None
    """Who starts it, for the record. By default your user name."""


class RedoOptions(StartOptions, total=False):
    latest: bool
    """Takes the team file as it is now, not as the run froze it."""
    refresh: bool
    """Does `read` tools again, and whatever depends on a result that has changed."""
    outputs: Mapping[str, Json]
    """By task key: put in the place of those tasks' outputs."""
    instructions: Mapping[str, str]
    """By declared agent."""


def parse_budget(given: BudgetLike | None) -> Budget | None:
    try:
        return None if given is None else Budget.model_validate(given)
    except ValidationError as error:
        raise RetinueError(f"The budget is not valid: {field_errors(error).removeprefix('the value: ')}") from None


def run_options(options: Mapping[str, Any]) -> RunOptions:
    return RunOptions(
        model=options.get("model"),
        agent_models=dict(options.get("models", {})),
        outputs=to_json(options.get("outputs", {})),
        refresh=options.get("refresh", False),
        budget=parse_budget(options.get("budget")),
    )


def _launch(team: str, input: Json, options: Any, forked_from: str | None = None) -> "Launch":
    from retinue.tasks.launch import Launch

    return Launch(
        run_id=options.get("id") or f"{Path(team).stem}-{datetime.now():%m%d-%H%M%S}-{secrets.token_hex(3)}",
        team=team,
        input=to_json(input),
        options=run_options(options),
        artifacts=dict(options.get("files", {})),
        forked_from=forked_from,
        latest=options.get("latest", False),
        instructions=dict(options.get("instructions", {})),
    )


class StartMethods(ReadMethods):
    async def start(self, team: str, input: object = None, **options: Unpack[StartOptions]) -> str:
        """Returns the run's id. `team` is a name, or the path of a team file or an agent file.

        An id that has ended, with the same input, is rerun.
        """
        return await self._begin(_launch(team, {} if input is None else input, options), options.get("by"))

    async def run(self, team: str, input: object = None, **options: Unpack[StartOptions]) -> RunView:
        """`start`, then `wait`. A worker must be running."""
        return await self.wait(await self.start(team, input, **options))

    async def rerun(self, run: str, **options: Unpack[RedoOptions]) -> str:
        """Runs what failed, was never reached, or now has a different input. Returns the run's id."""
        return await self._begin(await self._redo(run, _SAME, options, fork=False), options.get("by"))

    async def fork(self, run: str, input: object = _SAME, **options: Unpack[RedoOptions]) -> str:
        """A new run that reuses all that is unchanged. Returns its id."""
        return await self._begin(await self._redo(run, input, options, fork=True), options.get("by"))

    async def forecast(
        self, run: str, input: object = _SAME, *, fork: bool = True, **options: Unpack[RedoOptions]
    ) -> Forecast:
        """What `fork` would reuse, or with `fork=False` what `rerun` would. Changes nothing."""
        from retinue.client.forecast import forecast

        launch = await self._redo(run, input, options, fork=fork)
        return await forecast(await self._store(), self._project, self._settings, launch)

    async def _redo(self, run: str, input: object, options: RedoOptions, *, fork: bool) -> "Launch":
        row, store = await self._run(run), await self._store()
        given = await store.snapshot_value(row["input"]) if input is _SAME else input
        for key in options.get("outputs", ()):
            await find_task(store, await store.task(row["root_id"]), key)
        return _launch(
            row["team"], given, options if fork else {**options, "id": row["run_id"]}, row["run_id"] if fork else None
        )

    async def _begin(self, launch: "Launch", by: str | None) -> str:
        from retinue.client.launching import begin
        from retinue.tasks.launch import prepare

        store = await self._store()
        new = await prepare(store, self._project, self._settings, launch)
        new.starter = self._actor(by).fields()
        await begin(store, await self.temporal(), self._settings, new)
        return launch.run_id

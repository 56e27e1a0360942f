"""The client's methods that start runs: new ones, reruns and forks."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack, cast

from retinue.client.options import RerunOptions, StartOptions, stored_options
from retinue.client.reading import ReadMethods
from retinue.client.streaming import LISTEN_SECONDS
from retinue.inspection.edits import restore_masked, restore_masked_instructions, restore_masked_outputs
from retinue.inspection.views import Forecast, RunView
from retinue.storage import queries
from retinue.storage.control import find_task
from retinue.storage.erasures import whereabouts
from retinue.storage.runs import new_run_id
from retinue.types.errors import Conflict, NotFound, RetinueError
from retinue.types.values import storable, to_json

if TYPE_CHECKING:
    from retinue.tasks.launch import Launch

_SAME_INPUT: Any = object()
"""The default input of a fork: that of the run it comes from. None would be an input of its own."""


class StartMethods(ReadMethods):
    """The part of `Client` that starts runs."""

    async def start(
        self, team: str, input: object = None, *, allow_path: bool = True, **options: Unpack[StartOptions]
    ) -> str:
        """Starts a run and returns its id. If the id is that of an ended run with the same input, it reruns that.

        `team` is a name, or the path of a team file or an agent file. Pass `allow_path=False` if it comes from
        someone who may start only the project's own teams.
        """
        if not allow_path and team not in (names := self._reached(self._project.team_names())):
            raise self._project.missing("team", team, names)
        launch = _new_launch(team, {} if input is None else input, cast(RerunOptions, options))
        return await self._start(launch, options)

    async def run(self, team: str, input: object = None, **options: Unpack[StartOptions]) -> RunView:
        """Starts a run and waits for its end. A worker must be running."""
        return await self.wait(await self.start(team, input, **options))

    async def rerun(self, run: str, **options: Unpack[RerunOptions]) -> str:
        """Runs what failed, was never reached, or now has a different input. Returns the run's id."""
        return await self._start(await self._launch_from(run, _SAME_INPUT, options, fork=False), options)

    async def fork(self, run: str, input: object = _SAME_INPUT, **options: Unpack[RerunOptions]) -> str:
        """Starts a new run that reuses all that is unchanged from `run`, and returns its id."""
        return await self._start(await self._launch_from(run, input, options, fork=True), options)

    async def forecast(
        self, run: str, input: object = _SAME_INPUT, *, fork: bool = True, **options: Unpack[RerunOptions]
    ) -> Forecast:
        """What `fork` would reuse, or with `fork=False` what `rerun` would. Changes nothing."""
        from retinue.client.forecast import forecast
        from retinue.tasks.trust import needs_trust

        launch = await self._launch_from(run, input, options, fork=fork)
        await self._require_reach(launch)
        store, source = await self._store(), await self._find_run(launch.forked_from or launch.run_id)
        found = await forecast(store, self._project, self._settings, launch)
        found.needs_trust = await needs_trust(store, source, latest=launch.latest)
        return found

    async def _launch_from(self, run: str, input: object, options: RerunOptions, *, fork: bool) -> "Launch":
        """Describes a fork or a rerun of `run`."""
        from retinue.definitions.schemas import schema_errors
        from retinue.tasks.focus import focus_on

        source, store = await self._find_run(run), await self._store()
        if options.get("from_masked"):
            options["outputs"] = await restore_masked_outputs(store, source, options.get("outputs", {}))
            options["instructions"] = await restore_masked_instructions(store, source, options.get("instructions", {}))
        if input is _SAME_INPUT:
            input = await store.snapshot_value(source.input)
        elif options.get("from_masked"):
            input = restore_masked(to_json(input), await store.snapshot_value(source.input), store.masker)
        for key, output in options.get("outputs", {}).items():
            task = await find_task(store, await store.task(source.root_id), key)
            schema = (
                None if options.get("latest") else (await store.snapshot_value(task.definition) or {}).get("output")
            )
            if schema and (problems := schema_errors(schema, to_json(output))):
                raise RetinueError(f"The output given for {key} does not fit: {problems}")
        if fork:
            launch = _new_launch(source.team, input, options, forked_from=source.run_id)
        else:
            launch = _new_launch(source.team, input, {**options, "id": source.run_id})
        if (task_key := options.get("key")) is not None:
            launch.options.focus = await focus_on(store, source.root_id, task_key)
        return launch

    async def _start(self, launch: "Launch", options: StartOptions) -> str:
        from retinue.client.launching import start_execution
        from retinue.tasks.launch import prepare

        await self._require_reach(launch)
        store = await self._store()
        execution = await prepare(store, self._project, self._settings, launch)
        actor = self._actor(options.get("by"))
        execution.starter = actor.fields()
        if actor.by:
            execution.options.outputs_by |= dict.fromkeys(launch.options.outputs, actor.by)
        if options.get("stream"):
            await queries.pieces.listen(store, launch.run_id, "", LISTEN_SECONDS)
        await start_execution(store, await self.temporal(), self._settings, execution)
        return launch.run_id

    async def _require_reach(self, launch: "Launch") -> None:
        """Keeps a client that is limited to teams from other teams, and from the ids and threads of their runs."""
        if self._only_teams is None:
            return
        if launch.team not in self._only_teams:
            raise NotFound(f"There is no team {launch.team[:200]!r} among yours: {', '.join(self._only_teams)}.")
        store, run_id = await self._store(), storable(launch.run_id)
        run = await queries.runs.get(store, run_id)
        if run.team not in self._only_teams if run else await whereabouts(store, run_id):
            raise Conflict(f"The id {run_id} is taken. Choose another.")
        if launch.thread and await queries.threads.has_other_teams(store, storable(launch.thread), self._only_teams):
            raise Conflict(f"The thread {launch.thread[:200]!r} has runs of other teams. Choose another name.")


def _new_launch(team: str, input: object, options: RerunOptions, forked_from: str | None = None) -> "Launch":
    from retinue.tasks.launch import Launch

    return Launch(
        run_id=options.get("id") or new_run_id(Path(team).stem),
        team=team,
        input=to_json(input),
        options=stored_options(options),
        artifacts=dict(options.get("files", {})),
        forked_from=forked_from,
        thread=options.get("thread"),
        latest=options.get("latest", False),
        trust=options.get("trust", False),
        instructions=dict(options.get("instructions", {})),
    )

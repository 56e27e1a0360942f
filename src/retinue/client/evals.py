"""The client's methods that try candidates on recorded work, and that say how far confidence can be trusted."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Unpack, cast

from retinue.client.eval_options import CaseOptions, EvalOptions
from retinue.client.reading import ReadMethods
from retinue.inspection.filters import Moment, check_page
from retinue.inspection.views.evals import Calibration, CaseView, EvalForecast, EvalReport, EvalSummary
from retinue.storage import queries
from retinue.types.errors import Conflict, NotFound

if TYPE_CHECKING:
    from retinue.client.eval_setup import EvalSetup


class EvalMethods(ReadMethods):
    """The part of `Client` for evals."""

    async def start_eval(self, team: str, **options: Unpack[EvalOptions]) -> str:
        """Starts an eval, which is a run in which no tool acts, and returns its id. `wait` waits for it."""
        return await self._start_eval(await self._set_eval_up(team, options))

    async def forecast_eval(self, team: str, **options: Unpack[EvalOptions]) -> EvalForecast:
        """How many cases `start_eval` would take, and what it is likely to cost. Changes nothing."""
        return await (await self._set_eval_up(team, options)).forecast()

    async def save_cases(
        self, team: str, path: str | os.PathLike[str], *, reveal: bool = False, **options: Unpack[CaseOptions]
    ) -> int:
        """Writes the cases to a new YAML or JSON file, and returns how many there are."""
        from retinue.evals.case_files import check_saved_name, entries_of, write_case_file

        check_saved_name(Path(path))
        setup, entries = await self._set_eval_up(team, cast(EvalOptions, options)), []
        run_ids: set[str] = set()
        async for batch in setup.batches():
            entries += await entries_of(setup.store, batch, None if reveal else setup.store.masker)
            run_ids |= {case.run["id"] for case in batch.cases if case.run}
        if reveal:
            await self._record_reveal(run_ids, "cases of an eval", options.get("by"))
        write_case_file(Path(path), setup.agent, entries)
        return len(entries)

    async def evals(self, *, limit: int = 50, offset: int = 0) -> list[EvalSummary]:
        """The evals on record, the newest first."""
        from retinue.inspection.eval_report import eval_summaries

        check_page(limit, offset)
        store = await self._store()
        return await eval_summaries(store, await queries.evals.runs(store, limit, offset, self._only_teams))

    async def eval_report(
        self, run: str, *, limit: int = 50, offset: int = 0, reveal: bool = False, by: str | None = None
    ) -> EvalReport:
        """An eval's figures so far. `limit` and `offset` page through its notable trials."""
        from retinue.inspection.eval_report import eval_report

        check_page(limit, offset)
        row = await self._find_run(run)
        return await eval_report(await self._snapshots([row.run_id], reveal, "report", by), row, limit, offset)

    async def eval_case(self, run: str, case: int, *, reveal: bool = False, by: str | None = None) -> CaseView:
        """One case of an eval, by its number, with what each candidate made of it."""
        from retinue.inspection.eval_report import eval_case

        row = await self._find_run(run)
        return await eval_case(await self._snapshots([row.run_id], reveal, f"case {case}", by), row, case)

    async def calibrate(self, team: str, agent: str, *, since: Moment = None, until: Moment = None) -> Calibration:
        """For each threshold of `review: {below: ...}`, the share that goes to people and the errors that pass."""
        from retinue.client.eval_cases import choose_tasks
        from retinue.inspection.calibration import calibrate

        if not self._reached([team]):
            raise NotFound(f"There is no team {team[:200]!r} among yours.")
        store = await self._store()
        task_ids = await choose_tasks(store, team, agent, {"since": since, "until": until})
        return await calibrate(store, team, agent, task_ids)

    async def start_replay(self, run: str, *, model: str) -> str:
        """Starts a replay of an ended run on today's code, with no model and no tool. See `Harness.replay`.

        `model` is never asked. It stands in for the run's own, which may need a key or a download.
        """
        row = await self._find_run(run)
        if row.forgotten_at:
            raise Conflict(f"Run {row.run_id} was forgotten, so it cannot be replayed.")
        setup = await self._set_eval_up(row.team, {"run": row.run_id, "candidates": [{"latest": True, "model": model}]})
        setup.replayed = row
        return await self._start_eval(setup)

    async def replay_difference(self, replay: str) -> str | None:
        """The first thing in which an ended replay differs from the record, unmasked. None if there is none."""
        from retinue.evals.replays import first_difference

        row = await self._find_run(replay)
        await self._record_reveal([row.run_id], "its difference from the record", None)
        return await first_difference(await self._store(), row.root_id)

    async def _set_eval_up(self, team: str, options: EvalOptions) -> "EvalSetup":
        from retinue.client.eval_setup import EvalSetup

        return await EvalSetup.prepare(await self._store(), self._project, self._settings, team, options)

    async def _start_eval(self, setup: "EvalSetup") -> str:
        from retinue.client.launching import start_execution

        execution = await setup.execution()
        execution.starter = self._actor(setup.options.get("by")).fields()
        await start_execution(setup.store, await self.temporal(), self._settings, execution)
        return execution.run_id

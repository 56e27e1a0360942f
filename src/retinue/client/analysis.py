"""The client's methods that analyse the record. They need no Temporal, worker or model."""

from dataclasses import replace

from retinue.client.reading import ReadMethods
from retinue.inspection.answers import Diff, Explanation, Stats, Why
from retinue.inspection.diff import diff
from retinue.inspection.execution import ExecutionReader
from retinue.inspection.explain import explain
from retinue.inspection.filters import LabelFilter, ListFilters, Moment, check_page
from retinue.inspection.snapshots import SnapshotReader
from retinue.inspection.stats import runs_with_masked_labels, stats
from retinue.inspection.why import why
from retinue.types.labels import label_name


class AnalysisMethods(ReadMethods):
    """The part of `Client` that traces values, explains failures, compares runs and sums them up."""

    async def why(
        self,
        run: str,
        text: str | None = None,
        *,
        key: str | None = None,
        artifact: str | None = None,
        limit: int = 20,
        reveal: bool = False,
        by: str | None = None,
    ) -> Why:
        """Where a figure, name or phrase entered the run. With no `text`, the output's figures that have no source.

        It starts from the run's output, that of the task `key`, or an `artifact`, and stops at `limit` candidates.
        """
        check_page(limit)
        row, task = await self._find_task(run, key)
        snapshots = await self._snapshots([row.run_id], reveal, "why", by)
        # A task id may name a task of an earlier execution than the current one.
        execution = await ExecutionReader.read(snapshots, replace(row, root_id=task.root_id))
        return await why(execution, execution.by_id[task.task_id], text, limit, artifact)

    async def explain(self, run: str, *, reveal: bool = False, by: str | None = None) -> Explanation:
        """What went wrong first, what is doubtful, what the run waits for, and what to do about each."""
        row = await self._find_run(run)
        return await explain(
            await ExecutionReader.read(await self._snapshots([row.run_id], reveal, "explain", by), row)
        )

    async def diff(
        self,
        a: str,
        b: str,
        *,
        all: bool = False,
        limit: int = 50,
        offset: int = 0,
        reveal: bool = False,
        by: str | None = None,
    ) -> Diff:
        """Compares two runs, task by task.

        `limit` and `offset` page through the tasks that differ, or with `all` through all tasks.
        """
        check_page(limit, offset)
        left, right = await self._find_run(a), await self._find_run(b)
        snapshots = await self._snapshots([left.run_id, right.run_id], reveal, "diff", by)
        return await diff(
            await ExecutionReader.read(snapshots, left),
            await ExecutionReader.read(snapshots, right),
            all,
            limit,
            offset,
        )

    async def stats(
        self,
        *,
        team: str | None = None,
        agent: str | None = None,
        since: Moment = None,
        until: Moment = None,
        labels: LabelFilter | None = None,
        group_by: str | None = None,
        reveal: bool = False,
        by: str | None = None,
    ) -> Stats:
        """Failures, retries, time and cost of the runs that were created in a period.

        With the name of a label as `group_by`, `groups` has a row for each of its values.
        """
        filters = ListFilters.parse(team, agent, since=since, until=until, labels=labels).within(self._only_teams)
        snapshots, name = SnapshotReader(await self._store(), reveal=reveal), label_name(group_by) if group_by else None
        if reveal:
            await self._record_reveal(await runs_with_masked_labels(snapshots, filters, name), "labels", by)
        return await stats(snapshots, filters, name)

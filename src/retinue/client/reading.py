"""The client's methods that read the record. None of them needs Temporal or a worker."""

import asyncio
import time

from retinue.client.base import BaseClient
from retinue.inspection.checksums import checksums
from retinue.inspection.filters import LabelFilter, ListFilters, Moment
from retinue.inspection.listing import find_runs, find_tasks, task_entries
from retinue.inspection.reviews import review_detail, review_views
from retinue.inspection.runs import artifact_view, event_view, run_status, run_summary, run_view
from retinue.inspection.snapshots import SnapshotReader, mask_artifact
from retinue.inspection.transcript import task_detail
from retinue.inspection.views import (
    ArtifactView,
    EventView,
    ReviewDetail,
    ReviewView,
    RunInput,
    RunStatus,
    RunSummary,
    RunView,
    TaskDetail,
    TaskEntry,
    TaskPage,
)
from retinue.storage import queries
from retinue.storage.control import find_task
from retinue.storage.hidden_names import stored_forms
from retinue.storage.queries.views import ShownReview, ShownTask
from retinue.storage.rows import RunRow
from retinue.types.errors import NotFound, suggest
from retinue.types.values import storable


class ReadMethods(BaseClient):
    """The part of `Client` that reads runs, tasks, events, reviews and artifacts."""

    async def runs(
        self,
        *,
        thread: str | None = None,
        forked_from: str | None = None,
        team: str | None = None,
        agent: str | None = None,
        status: str | None = None,
        since: Moment = None,
        until: Moment = None,
        text: str | None = None,
        labels: LabelFilter | None = None,
        limit: int = 20,
        offset: int = 0,
        reveal: bool = False,
        by: str | None = None,
    ) -> list[RunSummary]:
        """Lists runs, the newest first. `text` is looked for in a run's id, labels, input, output and error.

        `status` may be `partial`, and `agent` may be `NAME@VERSION`, with the start of a version from `stats`.
        """
        filters = ListFilters.parse(
            team, agent, status, since, until, text, limit, offset, labels=labels, thread=thread, of_runs=True
        )
        store = await self._store()
        rows = await find_runs(
            store, filters.within(self._only_teams), reveal, storable(forked_from) if forked_from else None
        )
        shown, masked = SnapshotReader(store, reveal=reveal), SnapshotReader(store)
        if reveal and filters.search:  # no content is returned, but a match tells what the content holds
            await self._record_reveal([row.run_id for row in rows], "search", by)
        elif reveal:
            revealed = [row.run_id for row in rows if shown.labels(row.labels) != masked.labels(row.labels)]
            await self._record_reveal(revealed, "labels", by)
        return [run_summary(shown, row) for row in rows]

    async def team_names(self) -> list[str]:
        """The teams that have a run on record, whether or not the project still has them."""
        return self._reached(await queries.views.team_names(await self._store()))

    async def tasks(
        self,
        run: str | None = None,
        *,
        team: str | None = None,
        agent: str | None = None,
        status: str | None = None,
        since: Moment = None,
        until: Moment = None,
        text: str | None = None,
        labels: LabelFilter | None = None,
        step: str | None = None,
        content: bool = False,
        limit: int = 50,
        offset: int = 0,
        reveal: bool = False,
        by: str | None = None,
    ) -> list[TaskEntry]:
        """Lists the tasks of one run in order, or those of all runs with the newest first.

        `text` is looked for in a task's key, input, output and error. With `content`, each has its input and output.
        """
        filters = ListFilters.parse(team, agent, status, since, until, text, limit, offset, labels=labels, step=step)
        run_row = None if run is None else await self._find_run(run)
        root_id = run_row.root_id if run_row else None
        rows = await find_tasks(await self._store(), root_id, filters.within(self._only_teams), reveal)
        run_ids = [run_row.run_id] if run_row else [row.run_id for row in rows]
        return await task_entries(await self._snapshots(run_ids, reveal, "tasks", by), rows, filters, content=content)

    async def children(
        self, run: str, key: str | None = None, *, status: str | None = None, limit: int = 100, offset: int = 0
    ) -> TaskPage:
        """A page of the tasks directly below `key`, or of the team's own, in order and without content."""
        statuses = ListFilters.parse(status=status, limit=limit, offset=offset).statuses
        run_row, store = await self._find_run(run), await self._store()
        parent_id = run_row.root_id if key is None else await self._task_id(run_row, key)
        rows = await queries.views.children(store, parent_id, statuses, limit, offset)
        total = sum(row.count for row in await queries.views.child_counts(store, [parent_id], statuses))
        return TaskPage(total=total, tasks=await task_entries(SnapshotReader(store), rows))

    async def task(
        self, run: str, key: str | None = None, *, reveal: bool = False, by: str | None = None
    ) -> TaskDetail:
        """All that one subagent saw and did. With a task's id as `run`, no `key` is needed."""
        run_row, task = await self._find_task(run, key)
        if task.parent_id is None:
            raise NotFound(f"{run!r} names a run. Add a task's key; `retinue tasks {run_row.run_id}` lists them.")
        return await task_detail(await self._snapshots([run_row.run_id], reveal, f"task {task.key}", by), run_row, task)

    async def show(
        self, run: str, *, limit: int | None = None, offset: int = 0, reveal: bool = False, by: str | None = None
    ) -> RunView:
        """The run with the current revision of each task. `limit` and `offset` page through the tasks."""
        run_row = await self._find_run(run)
        snapshots = await self._snapshots([run_row.run_id], reveal, "run", by)
        tasks = await queries.views.tasks(snapshots.reader, run_row.root_id, limit, offset)
        return await run_view(snapshots, run_row, tasks)

    async def overview(self, run: str, *, limit: int = 50) -> RunView:
        """The run without inputs and outputs, which is cheap enough to poll.

        Of more than `limit` tasks, it has those that need attention or are at work, and then those that ended last.
        """
        run_row, store = await self._find_run(run), await self._store()
        tasks = await queries.views.notable_tasks(store, run_row.root_id, limit)
        return await run_view(SnapshotReader(store), run_row, tasks, content=False)

    async def summary(self, run: str) -> RunSummary:
        """The run's id, status, usage and times, without its content or its tasks."""
        return run_summary(SnapshotReader(await self._store()), await self._find_run(run))

    async def status(self, run: str) -> RunStatus:
        """The run's summary, with how many workers could serve it and why it is paused."""
        return await run_status(await self._store(), await self._find_run(run))

    async def wait(self, run: str, *, timeout: float | None = None, limit: int | None = None) -> RunView:
        """Returns the run when it has ended, or after `timeout` seconds if it is still open.

        Its output is not masked. It has all of its tasks, or the first `limit`.
        """
        run_row, began = await self._find_run(run), time.monotonic()
        while not run_row.ended_at and (timeout is None or time.monotonic() - began < timeout):
            await asyncio.sleep(min(0.03 + (time.monotonic() - began) / 50, 1))
            run_row = await self._find_run(run_row.run_id)
        snapshots = SnapshotReader(await self._store())
        tasks = await queries.views.tasks(snapshots.reader, run_row.root_id, limit)
        view = await run_view(snapshots, run_row, tasks)
        view.output = snapshots.unmasked(run_row.output)
        return view

    async def run_input(self, run: str) -> RunInput:
        """The run's input, not masked, and its schema. Use it to build the input of a fork."""
        run_row = await self._find_run(run)
        values = await (await self._store()).snapshot_values([run_row.input, run_row.definition])
        return RunInput(value=values.get(run_row.input), json_schema=values.get(run_row.definition, {}).get("input"))

    async def events(self, run: str, *, after: int = 0, limit: int = 1000, key: str | None = None) -> list[EventView]:
        """A page of the timeline, over all executions. Give the last event's `number` as `after` for the next."""
        run_row, store = await self._find_run(run), await self._store()
        rows = await queries.views.events(store, run_row.run_id, after, limit, key and storable(key))
        return [event_view(store, event) for event in rows]

    async def reviews(
        self,
        run: str | None = None,
        *,
        decided: bool = False,
        past: bool = False,
        labels: LabelFilter | None = None,
        limit: int | None = None,
        offset: int = 0,
        reveal: bool = False,
        by: str | None = None,
    ) -> list[ReviewView]:
        """The open reviews of one run or of all, oldest first. With `decided`, the closed ones too.

        With `past`, only those that were decided, the latest decision first.
        """
        run_id = run and (await self._find_run(run)).run_id
        store = await self._store()
        entries = SnapshotReader(store, reveal=reveal).label_filter(ListFilters.parse(labels=labels).labels)
        rows = await queries.views.reviews(
            store, run_id, decided, limit=limit, offset=offset, labels=entries, past=past, teams=self._only_teams
        )
        return await review_views(await self._snapshots([row.run_id for row in rows], reveal, "reviews", by), rows)

    async def review(self, review_id: str, *, reveal: bool = False, by: str | None = None) -> ReviewDetail:
        """One review, open or closed, with the schema that an edit must fit."""
        row = await self._find_review(review_id)
        return await review_detail(await self._snapshots([row.run_id], reveal, review_id, by), row)

    async def artifacts(self, run: str) -> list[ArtifactView]:
        """The latest version of each of the run's artifacts, without its content."""
        run_row = await self._find_run(run)
        rows = await queries.artifacts.latest(store := await self._store(), run_row.root_id)
        sums = await checksums(store, [row.content for row in rows])
        return [artifact_view(row, sums[row.content]) for row in sorted(rows, key=lambda row: row.name)]

    async def artifact(self, run: str, name: str, version: int | None = None) -> bytes:
        """An artifact's content. Like the run's output, it is a result, and is not masked."""
        run_row, store = await self._find_run(run), await self._store()
        row = await queries.artifacts.get(store, run_row.root_id, stored_forms(store.keyring, storable(name)), version)
        content = (await store.snapshot_bytes([row.content])).get(row.content) if row else None
        if content is None:
            known = [artifact.name for artifact in await queries.artifacts.latest(store, run_row.root_id)]
            raise NotFound(f"Run {run_row.run_id} has no artifact {name!r}.{suggest(name, known)}")
        return content

    async def show_artifact(
        self, run: str, name: str, version: int | None = None, *, reveal: bool = False, by: str | None = None
    ) -> bytes:
        """An artifact's content, masked. Only text can be masked, so anything else needs `reveal`."""
        run_id = (await self._find_run(run)).run_id
        content = await self.artifact(run_id, name, version)
        if reveal:
            await self._record_reveal([run_id], f"artifact {name}", by)
        elif self._settings.config.mask.enabled:
            return mask_artifact(self._unopened_store.masker, content)
        return content

    def mask(self, text: str) -> str:
        """Masks any text by the project's rules. Use it before you show others an error, which may quote an input."""
        return self._unopened_store.masker.text(text)

    async def _task_id(self, run: RunRow, key: str) -> str:
        store = await self._store()
        return (await find_task(store, await store.task(run.root_id), key)).task_id

    async def _find_task(self, name: str, key: str | None) -> tuple[RunRow, ShownTask]:
        """A run and its task `key`. With no key, the task whose id is `name`, or else the run's root."""
        run, store = await self._find_run(name), await self._store()
        if key is None and name != run.run_id and (task := await queries.views.task(store, storable(name))):
            return run, task
        task = await queries.views.task(store, await self._task_id(run, key) if key else run.root_id)
        if task is None:
            raise NotFound(f"Run {run.run_id} has just been archived.")
        return run, task

    async def _find_review(self, review_id: str) -> ShownReview:
        rows = await queries.views.reviews(
            await self._store(), decided=True, review_id=storable(review_id.strip()), teams=self._only_teams
        )
        if not rows:
            raise NotFound(f"There is no review {review_id!r}. `retinue reviews` lists the open ones.")
        return rows[0]

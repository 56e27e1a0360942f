"""Reading the record. None of this needs Temporal or a worker."""

import asyncio
import time
from typing import Any

from retinue.client.base import BaseClient
from retinue.inspection.filters import Filters, Moment
from retinue.inspection.listing import find_runs, find_tasks, task_entries
from retinue.inspection.reviews import review_views
from retinue.inspection.runs import artifact_view, event_view, run_view, summary_of
from retinue.inspection.snapshots import SnapshotReader
from retinue.inspection.transcript import task_detail
from retinue.inspection.views import (
    ArtifactView,
    EventView,
    ReviewView,
    RunSummary,
    RunView,
    TaskDetail,
    TaskEntry,
    TaskPage,
)
from retinue.storage.control import find_task
from retinue.types.errors import NotFound, suggest
from retinue.types.values import storable


class ReadMethods(BaseClient):
    async def runs(
        self,
        *,
        team: str | None = None,
        agent: str | None = None,
        status: str | None = None,
        since: Moment = None,
        until: Moment = None,
        text: str | None = None,
        limit: int = 20,
        offset: int = 0,
        reveal: bool = False,
        by: str | None = None,
    ) -> list[RunSummary]:
        """The newest first. `text` is looked for in a run's id, input, output and error, as they are shown."""
        wanted = Filters.of(team, agent, status, since, until, text, limit, offset)
        rows = await find_runs(await self._store(), wanted, reveal)
        await self._lens([row["run_id"] for row in rows], reveal and wanted.needle is not None, "search", by)
        return [summary_of(row) for row in rows]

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
        limit: int = 50,
        offset: int = 0,
        reveal: bool = False,
        by: str | None = None,
    ) -> list[TaskEntry]:
        """Of one run in order, or of all, the newest first. `text` is looked for in key, input, output and error."""
        wanted = Filters.of(team, agent, status, since, until, text, limit, offset)
        within = None if run is None else await self._run(run)
        rows = await find_tasks(await self._store(), within and within["root_id"], wanted, reveal)
        lens = await self._lens([row["run_id"] for row in ([within] if within else rows)], reveal, "tasks", by)
        return await task_entries(lens, rows, wanted)

    async def children(
        self, run: str, key: str | None = None, *, status: str | None = None, limit: int = 100, offset: int = 0
    ) -> TaskPage:
        """A page of the tasks directly below `key`, or of the team's own, in order and without content."""
        wanted, row, store = (
            Filters.of(status=status, limit=limit, offset=offset),
            await self._run(run),
            await self._store(),
        )
        parent = row["root_id"] if key is None else await self._task_id(row, key)
        rows = await store.fetch("views.children", parent, wanted.statuses, limit, offset)
        counted = await store.one("views.child_counts", [parent], wanted.statuses)
        return TaskPage(total=counted["count"] if counted else 0, tasks=await task_entries(SnapshotReader(store), rows))

    async def _task_id(self, run: Any, key: str) -> str:
        store = await self._store()
        return (await find_task(store, await store.task(run["root_id"]), key)).task_id

    async def _task(self, name: str, key: str | None) -> tuple[Any, Any]:
        """The rows of a run and of its task. With no `key`, the task whose id is `name`, or else the run's root."""
        run, store = await self._run(name), await self._store()
        by_id = key is None and name != run["run_id"] and await store.one("views.task", storable(name))
        return run, by_id or await store.one("views.task", await self._task_id(run, key) if key else run["root_id"])

    async def task(
        self, run: str, key: str | None = None, *, reveal: bool = False, by: str | None = None
    ) -> TaskDetail:
        """All that one subagent saw and did. With a task's id as `run`, no `key` is needed."""
        row, task = await self._task(run, key)
        if task["parent_id"] is None:
            raise NotFound(f"{run!r} names a run. Add a task's key; `retinue tasks {row['run_id']}` lists them.")
        return await task_detail(await self._lens([row["run_id"]], reveal, f"task {task['key']}", by), row, task)

    async def show(
        self, run: str, *, limit: int | None = None, offset: int = 0, reveal: bool = False, by: str | None = None
    ) -> RunView:
        """The run with the current revision of each task, masked. `limit` and `offset` page through the tasks."""
        row = await self._run(run)
        lens = await self._lens([row["run_id"]], reveal, "run", by)
        return await run_view(lens, row, await lens.reader.fetch("views.tasks", row["root_id"], limit, offset))

    async def summary(self, run: str) -> RunSummary:
        """The run's id, status, usage and times, without its content or its tasks."""
        return summary_of(await self._run(run))

    async def _glance(self, run: str, limit: int) -> RunView:
        """Cheap enough to poll: the most notable tasks, without their content."""
        row, store = await self._run(run), await self._store()
        tasks = await store.fetch("views.notable_tasks", row["root_id"], limit)
        return await run_view(SnapshotReader(store), row, tasks, content=False)

    async def wait(self, run: str, *, timeout: float | None = None) -> RunView:
        """Returns when the run has ended, or after `timeout` seconds with it still open. Its output is not masked."""
        row, began = await self._run(run), time.monotonic()
        while not row["ended_at"] and (timeout is None or time.monotonic() - began < timeout):
            await asyncio.sleep(min(0.03 + (time.monotonic() - began) / 50, 1))
            row = await self._run(row["run_id"])
        lens = SnapshotReader(await self._store())
        view = await run_view(lens, row, await lens.reader.fetch("views.tasks", row["root_id"], None, 0))
        view.output = lens.true(row["output"])
        return view

    async def events(self, run: str, *, after: int = 0, limit: int = 1000, key: str | None = None) -> list[EventView]:
        """A page of the timeline, over all executions. Give the last event's `number` as `after` for the next."""
        row, store = await self._run(run), await self._store()
        rows = await store.fetch("views.events", row["run_id"], after, limit, key and storable(key))
        return [event_view(store, event) for event in rows]

    async def reviews(
        self,
        run: str | None = None,
        *,
        decided: bool = False,
        limit: int | None = None,
        offset: int = 0,
        reveal: bool = False,
        by: str | None = None,
    ) -> list[ReviewView]:
        """The open reviews of one run or of all, oldest first. With `decided`, the closed ones too."""
        run_id = run and (await self._run(run))["run_id"]
        rows = await (await self._store()).fetch("views.reviews", run_id, decided, None, limit, offset)
        return await review_views(await self._lens([row["run_id"] for row in rows], reveal, "reviews", by), rows)

    async def review(self, review_id: str, *, reveal: bool = False, by: str | None = None) -> ReviewView:
        rows = await (await self._store()).fetch("views.reviews", None, True, storable(review_id), 1, 0)
        if not rows:
            raise NotFound(f"There is no review {review_id!r}. `retinue reviews` lists the open ones.")
        return (await review_views(await self._lens([rows[0]["run_id"]], reveal, review_id, by), rows))[0]

    async def artifacts(self, run: str) -> list[ArtifactView]:
        """The latest version of each."""
        row = await self._run(run)
        return [artifact_view(found) for found in await (await self._store()).fetch("artifacts.latest", row["root_id"])]

    async def artifact(self, run: str, name: str, version: int | None = None) -> bytes:
        """Its content. Like the run's output, it is a result, and is not masked."""
        row, store = await self._run(run), await self._store()
        found = await store.one("artifacts.get", row["root_id"], storable(name), version)
        content = (await store.snapshot_bytes([found["content"]])).get(found["content"]) if found else None
        if content is None:
            known = [artifact.name for artifact in await self.artifacts(run)]
            raise NotFound(f"Run {row['run_id']} has no artifact {name!r}.{suggest(name, known)}")
        return content

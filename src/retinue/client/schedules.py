"""The client's methods for Temporal Schedules that start a team. Each firing is a run of its own."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Literal, Unpack
from zoneinfo import ZoneInfo

from retinue.client.base import BaseClient
from retinue.client.cron import line_warnings, split_zone, temporal_lines
from retinue.client.options import StartOptions, stored_options
from retinue.inspection.filters import LabelFilter, ListFilters
from retinue.inspection.runs import run_summary
from retinue.inspection.snapshots import SnapshotReader
from retinue.inspection.views import FiringsView, ScheduleView
from retinue.storage import queries
from retinue.storage.labels import mask_labels
from retinue.storage.runs import SCHEDULE_PREFIX, check_run_id
from retinue.storage.threads import check_thread_name
from retinue.types.errors import Conflict, NotFound, RetinueError
from retinue.types.messages import StartArguments
from retinue.types.values import Json, to_json

if TYPE_CHECKING:
    from temporalio.client import ScheduleHandle

Overlap = Literal["allow", "skip", "queue", "cancel"]
_POLICIES = {"allow": "ALLOW_ALL", "skip": "SKIP", "queue": "BUFFER_ALL", "cancel": "CANCEL_OTHER"}
_FIRINGS_SHOWN = 5
_TRIGGER_SECONDS = 30
_OLD_MEANING = "It fires only where its day of the month and its weekday meet. Create it anew to fire on either."


class ScheduleMethods(BaseClient):
    """The part of `Client` that starts teams at set times."""

    async def create_schedule(
        self,
        team: str,
        cron: str,
        input: object = None,
        *,
        timezone: str = "UTC",
        overlap: Overlap = "allow",
        **options: Unpack[StartOptions],
    ) -> str:
        """Creates a schedule and returns its id, which is by default the team's name.

        If `cron` gives both a day of the month and a weekday, it fires on either, as in cron.
        `overlap` says what a firing does while the last run is open, as it is during a review. Its runs are a
        thread, whose name is the schedule's id unless `thread` is given.
        """
        from temporalio import client as sdk

        from retinue.client.launching import labels_memo
        from retinue.tasks.launch import labels_of

        spec, given = self._project.load(team).spec, to_json({} if input is None else input)
        self._project.check_input(spec, given)
        name, store = options.get("id") or spec.name, await self._store()
        check_run_id(name)
        check_thread_name(options.get("thread"))
        line, timezone = split_zone(cron, timezone)
        files = {
            file: await store.store_bytes(SCHEDULE_PREFIX + name, body)
            for file, body in options.get("files", {}).items()
        }
        source = None if team == spec.name else spec.source
        start = StartArguments(source=source, schedule=name, options=stored_options(options), files=files)
        start.thread = options.get("thread")
        labels = labels_of(spec, given, start.options.labels)
        action = sdk.ScheduleActionStartWorkflow(
            spec.name,
            args=[given, start],
            id=name,
            task_queue=self._settings.task_queue,
            memo=labels_memo(store.masker, labels),
        )
        schedule = sdk.Schedule(
            action,
            sdk.ScheduleSpec(cron_expressions=temporal_lines(line), time_zone_name=timezone),
            sdk.SchedulePolicy(overlap=sdk.ScheduleOverlapPolicy[_POLICIES[overlap]]),
        )
        memo: dict[str, Json] = {"team": spec.name, "cron": cron, "timezone": timezone, "overlap": overlap}
        memo["labels"] = mask_labels(store.masker, labels)
        async with self._schedule_handle(name) as handle:
            try:  # Temporal rewrites a cron line, so the memo keeps it as it was typed
                await (await self.temporal()).create_schedule(name, schedule, memo={"retinue": memo})
            except sdk.ScheduleAlreadyRunningError:
                raise Conflict(
                    f"There is already a schedule {name!r}. Remove it, or give this one another id."
                ) from None
            if not (await handle.describe()).info.next_action_times:
                await handle.delete()
                raise RetinueError(f"The cron line {cron!r} names no time that will ever come.")
        return name

    async def schedules(self, *, labels: LabelFilter | None = None) -> list[ScheduleView]:
        """Lists the schedules that Retinue created, by id. `labels` is compared with theirs as they are shown."""
        views, wanted = [], ListFilters.parse(labels=labels).labels
        async for entry in await (await self.temporal()).list_schedules():
            if memo := await entry.memo_value("retinue", None):
                try:  # Temporal's list lags, and may still hold a schedule that was removed
                    async with self._schedule_handle(entry.id) as handle:
                        current = await handle.describe()
                except NotFound:
                    continue
                paused = current.schedule.state.paused
                next_at = None if paused else next(iter(current.info.next_action_times), None)
                view = ScheduleView(schedule_id=entry.id, paused=paused, next_at=next_at, **memo)
                lines = temporal_lines(split_zone(view.cron, "UTC")[0])
                if len(current.schedule.spec.calendars) == 1 < len(lines):
                    view.warning = _OLD_MEANING
                if all(view.labels.get(name) in values for name, values in wanted.items()):
                    views.append(view)
        store = await self._store()
        last_runs = {run.schedule: run for run in await queries.views.last_runs(store, [v.schedule_id for v in views])}
        for view in views:
            view.last_run = (
                run_summary(SnapshotReader(store), run) if (run := last_runs.get(view.schedule_id)) else None
            )
        return sorted(views, key=lambda view: view.schedule_id)

    async def schedule_firings(self, schedule: str) -> FiringsView:
        """A schedule's next firings, with warnings, such as of each that a change of the clocks skips or doubles."""
        from retinue.client.clock_changes import clock_change_warnings

        async with self._schedule_handle(schedule) as handle:
            current = await handle.describe()
            spec, memo = current.schedule.spec, await current.memo_value("retinue", {"cron": ""})
            timezone = spec.time_zone_name or "UTC"
            zone = UTC if timezone == "UTC" else ZoneInfo(timezone)  # UTC needs no time zone database
            warnings = line_warnings(split_zone(memo["cron"], timezone)[0], timezone)
            if isinstance(zone, ZoneInfo):
                warnings += await clock_change_warnings(await self.temporal(), schedule, spec.calendars, zone)
        times = [time.astimezone(zone) for time in current.info.next_action_times[:_FIRINGS_SHOWN]]
        return FiringsView(times=times, warnings=warnings)

    async def trigger_schedule(self, schedule: str) -> str | None:
        """Fires a schedule now, even if it is paused, and returns the run's id.

        It returns None if the schedule's `overlap` has queued the firing, and raises `Conflict` if that skips it.
        """
        from temporalio.client import ScheduleActionExecutionStartWorkflow, ScheduleOverlapPolicy

        async with self._schedule_handle(schedule) as handle:
            before = await handle.describe()
            for action in before.info.recent_actions[-1:]:  # a run's id holds its second, so that must have passed
                await asyncio.sleep(min(1.05 - (datetime.now(UTC) - action.started_at).total_seconds(), 1.05))
            await handle.trigger()
            for _ in range(10 * _TRIGGER_SECONDS):
                now = await handle.describe()
                if now.info.num_actions_skipped_overlap > before.info.num_actions_skipped_overlap:
                    raise Conflict(f"Schedule {schedule} skipped the firing, because its last run is still open.")
                if (
                    now.schedule.policy.overlap == ScheduleOverlapPolicy.BUFFER_ALL
                    and now.raw_description.info.buffer_size
                ):
                    return None
                if now.info.num_actions > before.info.num_actions:
                    started = now.info.recent_actions[-1].action
                    assert isinstance(started, ScheduleActionExecutionStartWorkflow)
                    return started.workflow_id
                await asyncio.sleep(0.1)
        return None  # with `cancel`, the last run has yet to end

    async def pause_schedule(self, schedule: str) -> None:
        """Stops a schedule from firing."""
        async with self._schedule_handle(schedule) as handle:
            await handle.pause()

    async def resume_schedule(self, schedule: str) -> None:
        """Lets a paused schedule fire again."""
        async with self._schedule_handle(schedule) as handle:
            await handle.unpause()

    async def remove_schedule(self, schedule: str) -> None:
        """Removes a schedule. Its runs stay."""
        async with self._schedule_handle(schedule) as handle:
            await handle.delete()

    @asynccontextmanager
    async def _schedule_handle(self, name: str) -> AsyncIterator["ScheduleHandle"]:
        """Yields the schedule's handle, and turns Temporal's errors into `RetinueError`s."""
        from temporalio.service import RPCError, RPCStatusCode

        try:
            yield (await self.temporal()).get_schedule_handle(name)
        except RPCError as error:
            if error.status == RPCStatusCode.NOT_FOUND:
                raise NotFound(f"There is no schedule {name!r}. `retinue schedule list` lists them.") from None
            hint = " A cron line is like '0 7 * * 1-5'." * (error.status == RPCStatusCode.INVALID_ARGUMENT)
            raise RetinueError(f"Temporal refused the schedule: {error.message}.{hint}") from None

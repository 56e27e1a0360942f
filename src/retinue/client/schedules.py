"""Temporal Schedules that start a team. Each firing is a run of its own."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Literal, Unpack
from zoneinfo import available_timezones

from retinue.client.base import BaseClient
from retinue.client.start import StartOptions, run_options
from retinue.inspection.views import ScheduleView
from retinue.storage.runs import check_run_id
from retinue.types.errors import Conflict, NotFound, RetinueError, suggest
from retinue.types.messages import StartArguments
from retinue.types.values import to_json

if TYPE_CHECKING:
    from temporalio.client import ScheduleHandle

Overlap = Literal["allow", "skip", "queue", "cancel"]
_POLICIES = {"allow": "ALLOW_ALL", "skip": "SKIP", "queue": "BUFFER_ALL", "cancel": "CANCEL_OTHER"}


class ScheduleMethods(BaseClient):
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
        """Returns its id, by default the team's name.

        `overlap` says what a firing does while the last run is open, as it is during a review.
        """
        from temporalio import client as t

        spec, given = self._project.load(team).spec, to_json({} if input is None else input)
        self._project.check_input(spec, given)
        name, store = options.get("id") or spec.name, await self._store()
        check_run_id(name)
        if timezone != "UTC" and timezone not in available_timezones():
            raise RetinueError(f"There is no time zone {timezone!r}.{suggest(timezone, available_timezones())}")
        files = {
            file: await store.store_bytes(f"schedule:{name}", body) for file, body in options.get("files", {}).items()
        }
        source = None if team == spec.name else spec.source
        start = StartArguments(source=source, schedule=name, options=run_options(options), files=files)
        action = t.ScheduleActionStartWorkflow(
            spec.name, args=[given, start], id=name, task_queue=self._settings.task_queue
        )
        schedule = t.Schedule(
            action,
            t.ScheduleSpec(cron_expressions=[cron], time_zone_name=timezone),
            t.SchedulePolicy(overlap=t.ScheduleOverlapPolicy[_POLICIES[overlap]]),
        )
        terms = {"team": spec.name, "cron": cron, "timezone": timezone, "overlap": overlap}
        async with self._schedule(name) as handle:
            try:  # Temporal rewrites a cron line, so the memo keeps it as it was typed
                await (await self.temporal()).create_schedule(name, schedule, memo={"retinue": terms})
            except t.ScheduleAlreadyRunningError:
                raise Conflict(
                    f"There is already a schedule {name!r}. Remove it, or give this one another id."
                ) from None
            if not (await handle.describe()).info.next_action_times:
                await handle.delete()
                raise RetinueError(f"The cron line {cron!r} names no time that will ever come.")
        return name

    async def schedules(self) -> list[ScheduleView]:
        views = []
        async for found in await (await self.temporal()).list_schedules():
            if terms := await found.memo_value("retinue", None):
                try:  # the listing lags behind
                    async with self._schedule(found.id) as handle:
                        now = await handle.describe()
                except NotFound:
                    continue
                paused = now.schedule.state.paused
                next_at = None if paused else next(iter(now.info.next_action_times), None)
                views.append(ScheduleView(schedule_id=found.id, paused=paused, next_at=next_at, **terms))
        return sorted(views, key=lambda view: view.schedule_id)

    async def pause_schedule(self, schedule: str) -> None:
        async with self._schedule(schedule) as handle:
            await handle.pause()

    async def resume_schedule(self, schedule: str) -> None:
        async with self._schedule(schedule) as handle:
            await handle.unpause()

    async def remove_schedule(self, schedule: str) -> None:
        """Its runs stay."""
        async with self._schedule(schedule) as handle:
            await handle.delete()

    @asynccontextmanager
    async def _schedule(self, name: str) -> AsyncIterator["ScheduleHandle"]:
        from temporalio.service import RPCError, RPCStatusCode

        try:
            yield (await self.temporal()).get_schedule_handle(name)
        except RPCError as error:
            if error.status == RPCStatusCode.NOT_FOUND:
                raise NotFound(f"There is no schedule {name!r}. `retinue schedule list` lists them.") from None
            hint = " A cron line is like '0 7 * * 1-5'." * (error.status == RPCStatusCode.INVALID_ARGUMENT)
            raise RetinueError(f"Temporal refused the schedule: {error.message}.{hint}") from None

"""Finds the firings of a schedule that a change of the clocks skips or doubles.

Temporal is asked when it will fire around each change, since what it does there differs from zone to zone.
"""

from collections import Counter
from collections.abc import AsyncIterator, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from itertools import product
from zoneinfo import ZoneInfo

from temporalio.api.workflowservice.v1 import ListScheduleMatchingTimesRequest
from temporalio.client import Client, ScheduleCalendarSpec, ScheduleRange

_HOUR, _DAY = timedelta(hours=1), timedelta(days=1)
_DAYS_AHEAD = 366


async def clock_change_warnings(
    temporal: Client, schedule: str, calendars: Sequence[ScheduleCalendarSpec], zone: ZoneInfo
) -> list[str]:
    """A sentence for each way in which a change of the coming year makes the schedule depart from its line."""
    if not calendars or any(len(_values(one.second)) > 1 for one in calendars):  # too many firings to list
        return []
    # A line for every hour sets a pace, so it should follow the clock through a short or a long night.
    follows_clock = all(len(_values(one.hour)) == 24 for one in calendars)
    warnings = []
    for change in _changes(zone):
        start, end = change - 12 * _HOUR, change + 12 * _HOUR
        fired = Counter([_on_the_wall(time, zone) async for time in _firings(temporal, schedule, start, end)])
        named = _named_times(calendars, _on_the_wall(start, zone), _on_the_wall(end, zone))
        expected = Counter({time: _occurrences(time, zone) if follows_clock else 1 for time in named})
        extra = fired - expected
        for what, times in (
            ("is skipped", list(expected - fired)),
            ("fires twice", [time for time in extra if time in named]),
            ("fires although the line does not name it", [time for time in extra if time not in named]),
        ):
            if times := sorted(times):
                more = f" (and {len(times) - 1} more, up to {times[-1]:%H:%M})" if len(times) > 1 else ""
                warnings.append(f"{times[0]:%a %Y-%m-%d %H:%M}{more} {what}, as the clocks change in {zone.key}.")
    return warnings


def _changes(zone: ZoneInfo) -> Iterator[datetime]:
    """The start of each hour of the coming year in which the zone's offset changes."""
    now = datetime.now(UTC).replace(minute=0, second=0, microsecond=0)
    for start in (now + number * _HOUR for number in range(_DAYS_AHEAD * 24)):
        if start.astimezone(zone).utcoffset() != (start + _HOUR).astimezone(zone).utcoffset():
            yield start


def _occurrences(wall: datetime, zone: ZoneInfo) -> int:
    """How often the zone's clocks show that time: never, once or twice."""
    instants = {wall.replace(tzinfo=zone, fold=fold).astimezone(UTC) for fold in (0, 1)}
    return sum(_on_the_wall(instant, zone) == wall for instant in instants)


async def _firings(temporal: Client, schedule: str, start: datetime, end: datetime) -> AsyncIterator[datetime]:
    """Temporal's firings after `start`, up to `end`. It gives a limited number at a time."""
    request = ListScheduleMatchingTimesRequest(namespace=temporal.namespace, schedule_id=schedule)
    request.start_time.FromDatetime(start)
    request.end_time.FromDatetime(end)
    while times := (await temporal.workflow_service.list_schedule_matching_times(request, retry=True)).start_time:
        for time in times:
            yield time.ToDatetime(UTC)
        request.start_time.CopyFrom(times[-1])


def _named_times(calendars: Sequence[ScheduleCalendarSpec], start: datetime, end: datetime) -> set[datetime]:
    """The readings of a wall clock that the calendars name, after `start` and up to `end`."""
    times = set()
    for one, day in product(calendars, (start + number * _DAY for number in range((end - start).days + 2))):
        fields = ((one.year, day.year), (one.month, day.month), (one.day_of_month, day.day))
        is_named = all(not ranges or value in _values(ranges) for ranges, value in fields)
        if is_named and day.isoweekday() % 7 in _values(one.day_of_week):
            clock = product(_values(one.hour), _values(one.minute), _values(one.second))
            times |= {day.replace(hour=hour, minute=minute, second=second) for hour, minute, second in clock}
    return {time for time in times if start < time <= end}


def _values(ranges: Sequence[ScheduleRange]) -> set[int]:
    return {value for one in ranges for value in range(one.start, max(one.start, one.end) + 1, one.step or 1)}


def _on_the_wall(time: datetime, zone: ZoneInfo) -> datetime:
    return time.astimezone(zone).replace(tzinfo=None)

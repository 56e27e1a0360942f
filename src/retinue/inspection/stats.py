"""`stats`: failures, retries, time and cost over many runs."""

import asyncio
import math
import re
from collections import Counter, defaultdict
from datetime import UTC, datetime, timedelta

from retinue.inspection.answers import Period, Stats, StatsRow
from retinue.inspection.filters import ListFilters
from retinue.inspection.runs import copied_fields, usage_of
from retinue.inspection.views import Usage
from retinue.storage import queries
from retinue.storage.queries.stats import GroupTotals
from retinue.storage.store import Reader
from retinue.types.errors import RetinueError
from retinue.types.values import Json

_DAY = 86400
_STEPS = (60, 300, 900, 3600, 6 * 3600, _DAY, 7 * _DAY, 28 * _DAY)
_MAX_PERIODS = 60

GroupKey = tuple[str, str, str, str]
"""A group's scope, name, team and version."""


async def stats(reader: Reader, filters: ListFilters) -> Stats:
    """Sums up the matching runs by team, agent, version, tool and model, and over time."""
    first = await queries.stats.first_run_at(reader, filters.team, filters.since, filters.until)
    now = datetime.now(UTC)
    start, end = first or now, max(min(filters.until or now, now), first or now)
    span = (end - start).total_seconds()
    step = next((step for step in _STEPS if span < step * _MAX_PERIODS), math.ceil(span / _MAX_PERIODS / _DAY) * _DAY)
    midnight = start.astimezone().replace(hour=0, minute=0, second=0, microsecond=0)
    start = midnight + timedelta(seconds=(start - midnight).total_seconds() // step * step)

    groups, causes = await asyncio.gather(
        queries.stats.groups(reader, filters.team, filters.agent, filters.since, filters.until, step, start),
        _causes(reader, filters),
    )
    scopes: dict[str, list[GroupTotals]] = defaultdict(list)
    for group in groups:
        scopes[group.scope].append(group)
    runs, tasks = ({int(group.name): group for group in scopes[scope]} for scope in ("runs", "tasks"))
    periods = range(int((end - start).total_seconds() // step) + 1) if runs else range(0)
    return Stats(
        since=filters.since,
        until=filters.until,
        **{
            f"{scope}s": [_stats_row(group, causes) for group in scopes[scope]]
            for scope in ("team", "agent", "version", "tool", "model")
        },
        step_seconds=step,
        series=[
            _period(start + timedelta(seconds=index * step), runs.get(index), tasks.get(index)) for index in periods
        ],
    )


def _percentiles(group: GroupTotals | None) -> list[float | None]:
    return [round(seconds, 3) for seconds in group.percentiles] if group and group.percentiles else [None, None]


def _period(start: datetime, runs: GroupTotals | None, tasks: GroupTotals | None) -> Period:
    p50, p95 = _percentiles(runs)
    return Period(
        start=start,
        runs=runs.count if runs else 0,
        failed_runs=runs.failed if runs else 0,
        tasks=tasks.count if tasks else 0,
        failed_tasks=tasks.failed if tasks else 0,
        retries=tasks.retries if tasks else 0,
        p50_seconds=p50,
        p95_seconds=p95,
        usage=usage_of(tasks) if tasks else Usage(input_tokens=0, output_tokens=0, total_tokens=0, usd=0),
    )


def _stats_row(group: GroupTotals, all_causes: dict[GroupKey, Counter[str]]) -> StatsRow:
    p50, p95 = _percentiles(group)
    causes = all_causes[group.scope, group.name, group.team, group.version]
    if (unexplained := group.failed - causes.total()) > 0:
        causes["other"] += unexplained
    has_timeout = group.scope in ("agent", "version") and p95 is not None
    fields = copied_fields(
        StatsRow,
        group,
        team=group.team or None,
        version=group.version or None,
        failure_rate=group.failed / (group.ended or 1),
        retry_rate=group.retried / group.count,
        causes=dict(causes.most_common()),
        p50_seconds=p50,
        p95_seconds=p95,
        suggested_timeout=max(math.ceil(2 * (p95 or 0)), 1) if has_timeout else None,
        usage=usage_of(group),
    )
    return StatsRow(**fields)


async def _causes(reader: Reader, filters: ListFilters) -> dict[GroupKey, Counter[str]]:
    """For each group, its failures by type of error."""
    scope = (filters.team, filters.agent, filters.since, filters.until)
    causes: dict[GroupKey, Counter[str]] = defaultdict(Counter)
    for row in await queries.stats.causes(reader, *scope):
        causes[row.scope, row.name, row.team, row.version][row.cause or "other"] += row.count
        if row.scope == "version":
            causes["agent", row.name, row.team, ""][row.cause or "other"] += row.count
    calls = await queries.stats.call_errors(reader, *scope)
    try:
        errors = await reader.snapshot_values(call.error for call in calls)
    except RetinueError:  # without the encryption key, everything else can still be counted
        errors = {}
    for call in calls:
        if call.error in errors:
            causes[call.scope, call.name, "", ""][_cause(errors[call.error])] += call.count
    return causes


def _cause(error: Json) -> str:
    status = re.match(r"status_code: (\d{3})", error["message"])
    return f"HTTP {status[1]}" if status else str(error["type"])

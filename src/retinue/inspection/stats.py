"""`stats`: failures, retries, time and cost over many runs."""

import asyncio
import math
import re
from collections import Counter, defaultdict
from datetime import UTC, datetime, timedelta
from typing import Any

from retinue.inspection.answers import Period, Stats, StatsRow
from retinue.inspection.filters import ListFilters
from retinue.inspection.runs import copied_fields, usage_of
from retinue.inspection.snapshots import SnapshotReader
from retinue.inspection.views import Usage
from retinue.storage import queries
from retinue.storage.labels import ENCRYPTED, read_labels
from retinue.storage.queries.stats import GroupTotals
from retinue.storage.store import Reader
from retinue.types.errors import RetinueError, suggest
from retinue.types.values import Json

_DAY = 86400
_STEPS = (60, 300, 900, 3600, 6 * 3600, _DAY, 7 * _DAY, 28 * _DAY)
_MAX_PERIODS = 60

GroupKey = tuple[str, str, str, str]
"""A group's scope, name, team and version."""


async def stats(snapshots: SnapshotReader, filters: ListFilters, group_by: str | None) -> Stats:
    """Sums up the matching runs by team, agent, version, tool and model, by the label `group_by`, and over time."""
    if filters.version:
        raise RetinueError(f"`stats` has a row for each version. Give the agent as {filters.agent}, without one.")
    reader, scope = snapshots.reader, _scope(snapshots, filters)
    first, label_names = await asyncio.gather(
        queries.stats.first_run_at(reader, **scope), queries.stats.label_names(reader, **scope)
    )
    if group_by and first and group_by not in label_names:
        raise RetinueError(f"None of these runs has a label {group_by!r}.{suggest(group_by, label_names)}")
    grouping = await _grouping(snapshots, scope, group_by)
    now = datetime.now(UTC)
    start, end = first or now, max(min(filters.until or now, now), first or now)
    span = (end - start).total_seconds()
    step = next((step for step in _STEPS if span < step * _MAX_PERIODS), math.ceil(span / _MAX_PERIODS / _DAY) * _DAY)
    midnight = start.astimezone().replace(hour=0, minute=0, second=0, microsecond=0)
    start = midnight + timedelta(seconds=(start - midnight).total_seconds() // step * step)

    groups, causes = await asyncio.gather(
        queries.stats.groups(reader, **scope, **grouping, agent=filters.agent, step_seconds=step, start=start),
        _causes(reader, scope | {"agent": filters.agent}, grouping),
    )
    scopes: dict[str, list[GroupTotals]] = defaultdict(list)
    for group in groups:
        scopes[group.scope].append(group)
    runs, tasks = ({int(group.name): group for group in scopes[kind]} for kind in ("runs", "tasks"))
    by_label = sorted(scopes["label"], key=lambda group: (-group.usd, -group.input_tokens - group.output_tokens))
    periods = range(int((end - start).total_seconds() // step) + 1) if runs else range(0)
    return Stats(
        since=filters.since,
        until=filters.until,
        **{
            f"{kind}s": [_stats_row(group, causes) for group in scopes[kind]]
            for kind in ("team", "agent", "version", "tool", "model")
        },
        group_by=group_by,
        groups=[_stats_row(group, causes) for group in by_label],
        label_names=label_names,
        step_seconds=step,
        series=[
            _period(start + timedelta(seconds=index * step), runs.get(index), tasks.get(index)) for index in periods
        ],
    )


async def runs_with_masked_labels(snapshots: SnapshotReader, filters: ListFilters, group_by: str | None) -> list[str]:
    """The runs of which `stats` would reveal something: a masked label that it filters or groups by."""
    names, masked = [*filters.labels, *filter(None, [group_by])], SnapshotReader(snapshots.reader)
    rows = await queries.stats.labelled(snapshots.reader, **_scope(snapshots, filters), names=names)
    return [run for row in rows if snapshots.labels([row.entry]) != masked.labels([row.entry]) for run in row.run_ids]


def _scope(snapshots: SnapshotReader, filters: ListFilters) -> dict[str, Any]:
    """The arguments by which each query chooses its runs."""
    labels = snapshots.label_filter(filters.labels)
    return {"teams": filters.teams, "since": filters.since, "until": filters.until, "labels": labels}


async def _grouping(snapshots: SnapshotReader, scope: dict[str, Any], name: str | None) -> dict[str, Any]:
    """Tells the queries each run's group. Postgres cannot, since one value has another entry under each key."""
    if name is None:
        return {"label_runs": None, "label_values": None}
    keyring, groups, alike = snapshots.reader.keyring, {}, Counter[str]()
    by_run: dict[str, str] = {}
    for row in await queries.stats.labelled(snapshots.reader, **scope, names=[name]):
        value = read_labels(keyring, [row.entry])[name]
        identity = row.entry if value == ENCRYPTED else value
        if identity not in groups:
            shown = snapshots.labels([row.entry])[name]
            alike[shown] += 1  # two addresses that are both shown as [email] must stay two groups
            groups[identity] = shown if alike[shown] == 1 else f"{shown} {alike[shown]}"
        by_run |= dict.fromkeys(row.run_ids, groups[identity])
    return {"label_runs": list(by_run), "label_values": list(by_run.values())}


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


async def _causes(reader: Reader, scope: dict[str, Any], grouping: dict[str, Any]) -> dict[GroupKey, Counter[str]]:
    """For each group, its failures by type of error."""
    causes: dict[GroupKey, Counter[str]] = defaultdict(Counter)
    for row in await queries.stats.causes(reader, **scope, **grouping):
        causes[row.scope, row.name, row.team, row.version][row.cause or "other"] += row.count
        if row.scope == "version":
            causes["agent", row.name, row.team, ""][row.cause or "other"] += row.count
    calls = await queries.stats.call_errors(reader, **scope)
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

"""Failures, retries, time and cost over many runs."""

import asyncio
import math
import re
from collections import Counter, defaultdict
from datetime import UTC, datetime, timedelta
from typing import Any

from retinue.inspection.answers import Period, Stats, StatsRow
from retinue.inspection.filters import Filters
from retinue.inspection.runs import usage_of
from retinue.storage.store import Reader
from retinue.types.errors import RetinueError
from retinue.types.values import Json

_DAY = 86400
_STEPS = (60, 300, 900, 3600, 6 * 3600, _DAY, 7 * _DAY, 28 * _DAY)
_MOST_PERIODS = 60
_NOTHING = defaultdict[str, int](int)

Group = tuple[str, str, str, str]
"""Scope, name, team and version."""


async def stats(reader: Reader, wanted: Filters) -> Stats:
    terms = (wanted.team, wanted.agent, wanted.since, wanted.until)
    first: datetime | None = (await reader.one("stats.first_run", wanted.team, wanted.since, wanted.until))[0]
    now = datetime.now(UTC)
    start, end = first or now, max(min(wanted.until or now, now), first or now)
    span = (end - start).total_seconds()
    step = next((step for step in _STEPS if span < step * _MOST_PERIODS), math.ceil(span / _MOST_PERIODS / _DAY) * _DAY)
    midnight = start.astimezone().replace(hour=0, minute=0, second=0, microsecond=0)
    start = midnight + timedelta(seconds=(start - midnight).total_seconds() // step * step)

    rows, causes = await asyncio.gather(reader.fetch("stats.rows", *terms, step, start), _causes(reader, terms))
    scopes: dict[str, list[Any]] = defaultdict(list)
    for row in rows:
        scopes[row["scope"]].append(row)
    runs, tasks = ({int(row["name"]): row for row in scopes[scope]} for scope in ("runs", "tasks"))
    periods = range(int((end - start).total_seconds() // step) + 1) if runs else range(0)
    return Stats(
        since=wanted.since,
        until=wanted.until,
        **{
            f"{scope}s": [_row(row, causes) for row in scopes[scope]]
            for scope in ("team", "agent", "version", "tool", "model")
        },
        step_seconds=step,
        series=[
            _period(start + timedelta(seconds=index * step), runs.get(index, _NOTHING), tasks.get(index, _NOTHING))
            for index in periods
        ],
    )


def _percentiles(row: Any) -> list[float | None]:
    return [round(seconds, 3) for seconds in row["percentiles"]] if row["percentiles"] else [None, None]


def _period(start: datetime, runs: Any, tasks: Any) -> Period:
    counts = {"runs": runs["count"], "failed_runs": runs["failed"], "tasks": tasks["count"]}
    counts["p50_seconds"], counts["p95_seconds"] = _percentiles(runs)
    return Period(start=start, **counts, failed_tasks=tasks["failed"], retries=tasks["retries"], usage=usage_of(tasks))


def _row(row: Any, causes: dict[Group, Counter[str]]) -> StatsRow:
    p50, p95 = _percentiles(row)
    found = causes[row["scope"], row["name"], row["team"], row["version"]]
    if (unread := row["failed"] - found.total()) > 0:
        found["other"] += unread
    timed = row["scope"] in ("agent", "version") and p95 is not None
    return StatsRow(
        **{name: row[name] for name in ("name", "count", "failed", "retried", "first_at", "last_at")},
        team=row["team"] or None,
        version=row["version"] or None,
        failure_rate=row["failed"] / (row["ended"] or 1),
        retry_rate=row["retried"] / row["count"],
        causes=dict(found.most_common()),
        p50_seconds=p50,
        p95_seconds=p95,
        suggested_timeout=max(math.ceil(2 * (p95 or 0)), 1) if timed else None,
        usage=usage_of(row),
    )


async def _causes(reader: Reader, terms: tuple[object, ...]) -> dict[Group, Counter[str]]:
    causes: dict[Group, Counter[str]] = defaultdict(Counter)
    for scope, name, team, version, cause, count in await reader.fetch("stats.causes", *terms):
        causes[scope, name, team, version][cause or "other"] += count
        if scope == "version":
            causes["agent", name, team, ""][cause or "other"] += count
    rows = await reader.fetch("stats.call_errors", *terms)
    try:
        errors = await reader.snapshot_values(row["result"] for row in rows)
    except RetinueError:  # without the key, all else can still be counted
        errors = {}
    for scope, name, error, count in rows:
        if error in errors:
            causes[scope, name, "", ""][_cause(errors[error])] += count
    return causes


def _cause(error: Json) -> str:
    status = re.match(r"status_code: (\d{3})", error["message"])
    return f"HTTP {status[1]}" if status else str(error["type"])

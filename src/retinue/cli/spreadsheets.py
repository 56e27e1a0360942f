"""`--csv`: tables in which a spreadsheet takes numbers as numbers, and all text as text."""

import csv
import io
import re
import sys
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from decimal import Decimal

from retinue.cli.output import safe
from retinue.inspection.answers import Stats, StatsRow
from retinue.inspection.views import RunSummary, TaskEntry, Usage
from retinue.types.inline import with_labels
from retinue.types.values import Json, as_text

_MAX_FIELDS = 200
"""Values with more fields than this, such as a table keyed by ids, get one column of JSON."""
_EXACT_BELOW = 10**15
"""A spreadsheet keeps 15 digits of a number."""

_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}"
_READ_AS_OTHER = re.compile(
    r"\s*+(?:[-=+@'#\uff1d\uff0b\uff0d\uff20]"  # a formula, or a mark that would be taken away
    rf"|(?:true|false)\s*+\Z|(?=\D*+\d)(?:[\d\s.,:/%()+$€£¥etz-]|[ap]m|{_MONTH}|(?!))*+\Z)",  # a number, date or time
    re.IGNORECASE,
)

_USAGE = ("input_tokens", "cached_tokens", "output_tokens", "usd")


def print_runs(runs: Sequence[RunSummary]) -> None:
    """One row a run, with a column for each label."""
    names = sorted({name for run in runs for name in run.labels})
    headings = ["run", "team", "status", "failed_tasks", "error_type", "created_at", "seconds", *_USAGE]
    rows = [
        [run.run_id, run.team, run.status, run.failed_tasks, run.error_type, run.created_at, _seconds(run),
         *_usage(run.usage), *map(run.labels.get, names)]
        for run in runs
    ]  # fmt: skip
    _print([*headings, *(f"label.{name}" for name in names)], rows)


def print_tasks(tasks: Sequence[TaskEntry]) -> None:
    """One row a task, with a column for each field of the inputs and the outputs."""
    contents = [task.content for task in tasks if task.content]
    columns = _columns("input", [one.input for one in contents]) | _columns("output", [one.output for one in contents])
    headings = ["run", "task", "step", "agent", "status", "error", "confidence", "created_at", "seconds", *_USAGE]
    rows = [
        [task.run_id, task.key, task.step, task.agent, task.status, task.error, task.confidence, task.created_at,
         _seconds(task), *_usage(task.usage), *(cells.get(index) for cells in columns.values())]
        for index, task in enumerate(tasks)
    ]  # fmt: skip
    _print([*headings, *columns], rows)


def print_stats(stats: Stats) -> None:
    """One row for each value of the label that it is grouped by, or else for each row of all its tables."""
    figures = ("count", "failed", "partial", "retried", "p50_seconds", "p95_seconds")

    def cells(row: StatsRow) -> list[object]:
        return [*(getattr(row, name) for name in figures), *_usage(row.usage)]

    if stats.group_by:
        _print([f"label.{stats.group_by}", *figures, *_USAGE], [[row.name, *cells(row)] for row in stats.groups])
        return
    kinds = ("team", "agent", "version", "tool", "model")
    rows = [
        [kind, row.name, row.team, row.version, *cells(row)] for kind in kinds for row in getattr(stats, f"{kind}s")
    ]
    _print(["kind", "name", "team", "version", *figures, *_USAGE], rows)


def _usage(usage: Usage) -> list[object]:
    return [getattr(usage, name) for name in _USAGE]


def _seconds(row: RunSummary | TaskEntry) -> float | None:
    return round((row.ended_at - row.started_at).total_seconds(), 3) if row.started_at and row.ended_at else None


def _columns(name: str, values: Sequence[Json]) -> dict[str, dict[int, Json]]:
    """The cells of each column by their row, in the order in which the fields first appear."""
    columns: dict[str, dict[int, Json]] = {}
    for index, value in enumerate(values):
        for path, cell in _fields(name, with_labels(value)):
            while index in columns.get(path, ()):  # a field "a.b" beside a field "b" within "a"
                path += "_"
            columns.setdefault(path, {})[index] = cell
        if len(columns) > _MAX_FIELDS:
            return {name: dict(enumerate(map(with_labels, values)))}
    return columns


def _fields(path: str, value: Json) -> Iterator[tuple[str, Json]]:
    if isinstance(value, dict) and value:
        for name, inner in value.items():
            yield from _fields(f"{path}.{name}", inner)
    elif value is not None:
        yield path, value


def _cell(value: object) -> object:
    if value is None or isinstance(value, bool):
        return "" if value is None else str(value).upper()
    if isinstance(value, datetime):
        return f"{value.astimezone(UTC):%Y-%m-%d %H:%M:%S}"
    if isinstance(value, int | float) and (isinstance(value, float) or abs(value) < _EXACT_BELOW):
        return Decimal(repr(value))
    text = safe(as_text(value))
    return f"'{text}" if _READ_AS_OTHER.match(text) else text


def _print(headings: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """All text is quoted, so that a spreadsheet which splits at semicolons finds no new cell within it."""
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(map(_cell, row) for row in (headings, *rows))
    # Excel reads a file as UTF-8 only if it starts with a byte order mark.
    sys.stdout.buffer.write(text.getvalue().encode("utf-8" if sys.stdout.isatty() else "utf-8-sig"))
    sys.stdout.flush()

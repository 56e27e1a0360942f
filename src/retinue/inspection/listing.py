"""Lists of runs and tasks. Text is looked for here, not in Postgres, which has content encrypted or unmasked."""

from collections.abc import Sequence
from typing import Any

from retinue.inspection.filters import Filters
from retinue.inspection.matching import Needle, excerpt
from retinue.inspection.runs import summary_fields
from retinue.inspection.snapshots import SnapshotReader
from retinue.inspection.views import TaskEntry
from retinue.storage.store import Reader
from retinue.types.values import as_text

_BATCH = 500
_SEARCHED = ("input", "output", "error")


async def find_runs(reader: Reader, wanted: Filters, reveal: bool) -> list[Any]:
    return await _find(reader, wanted, reveal, "views.runs", cursor="run_id", label="run_id")


async def find_tasks(reader: Reader, root_id: str | None, wanted: Filters, reveal: bool) -> list[Any]:
    return await _find(reader, wanted, reveal, "views.found_tasks", root_id, cursor="n", label="key")


async def _find(
    reader: Reader, wanted: Filters, reveal: bool, query: str, *scope: object, cursor: str, label: str
) -> list[Any]:
    terms, needle = (wanted.team, wanted.agent, wanted.statuses, wanted.since, wanted.until), wanted.needle
    if needle is None:
        return await reader.fetch(query, *terms, None, wanted.limit, wanted.offset, *scope)
    found: list[Any] = []
    after, end = None, wanted.offset + wanted.limit
    while len(found) < end and (rows := await reader.fetch(query, *terms, after, _BATCH, 0, *scope)):
        lens = SnapshotReader(reader, reveal=reveal)  # one for each batch, so that memory stays bounded
        await lens.load(row[name] for row in rows for name in _SEARCHED if not row["forgotten_at"])
        found += [row for row in rows if needle.text.casefold() in row[label].casefold() or _place(lens, row, needle)]
        after = rows[-1][cursor]
    return found[wanted.offset : end]


def _place(lens: SnapshotReader, row: Any, needle: Needle) -> str | None:
    for name in () if row["forgotten_at"] else _SEARCHED:
        value = lens.true(row[name])
        if hit := lens.find(needle, value["message"] if value and name == "error" else value):
            return hit.excerpt if name == "input" else f"{name}: {hit.excerpt}"
    return None


async def task_entries(lens: SnapshotReader, rows: Sequence[Any], wanted: Filters | None = None) -> list[TaskEntry]:
    """With `wanted`, each has an excerpt."""
    needle = wanted and wanted.needle
    shown = _SEARCHED if needle else ("input",) if wanted else ()
    await lens.load(row[name] for row in rows for name in shown if not row["forgotten_at"])
    children = dict(await lens.reader.fetch("views.child_counts", [row["task_id"] for row in rows], None))
    entries = []
    for row, fields in zip(rows, await summary_fields(lens, rows), strict=True):
        text = None
        if row["forgotten_at"]:
            fields["error"] = None
            for attempt in fields["attempts"]:
                attempt.error = None
        elif wanted:
            given = lens.true(row["input"])
            text = (needle and _place(lens, row, needle)) or (
                excerpt(as_text(given)) if lens.reveal else lens.reader.masker.summary(given, 140)
            )
        about = {"run_id": row["run_id"], "team": row["team"], "children": children.get(row["task_id"], 0)}
        entries.append(TaskEntry(**fields, **about, excerpt=text))
    return entries

"""A run, its tree of tasks, and its timeline."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from retinue.inspection.snapshots import SnapshotReader
from retinue.inspection.views import (
    ArtifactView,
    AttemptView,
    EventView,
    RunSummary,
    RunView,
    TaskSummary,
    TaskView,
    Usage,
)
from retinue.storage.erasures import whereabouts
from retinue.storage.store import Reader
from retinue.types.errors import NotFound
from retinue.types.values import storable

_CONTENT = ("input", "output", "reasoning")


async def find_run(reader: Reader, name: str) -> Any:
    """A row of `run_states`. `name` is a run id, `last`, a trace id or a task id."""
    run = await (reader.one("views.last_run") if name == "last" else reader.one("views.find_run", storable(name)))
    if run is None:
        unknown = await whereabouts(reader, storable(name)) or (
            f"There is no run {name!r}. `retinue runs` lists them. "
            "One that Temporal's own client started is listed once a worker takes it up."
        )
        raise NotFound("There are no runs yet." if name == "last" else unknown)
    return run


def usage_of(row: Any) -> Usage:
    tokens = {name: row[name] for name in ("input_tokens", "output_tokens")}
    return Usage(**tokens, total_tokens=sum(tokens.values()), usd=round(row["usd"], 9))


def summary_of(run: Any) -> RunSummary:
    return RunSummary(**{name: run[name] for name in RunSummary.model_fields if name != "usage"}, usage=usage_of(run))


async def run_view(lens: SnapshotReader, run: Any, tasks: Sequence[Any], *, content: bool = True) -> RunView:
    """Without `content`, the tasks have no input, output or reasoning."""
    reader, lens = lens.reader, lens.of(run)
    await lens.load([run["error"], *([run["input"], run["output"]] if content else [])])
    seal = await reader.one("views.seal", run["root_id"]) if run["ended_at"] else None
    return RunView(
        **dict(summary_of(run)),
        input=lens(run["input"]),
        output=lens(run["output"]),
        error=lens.message(run["error"]),
        traceback=(lens(run["error"]) or {}).get("traceback"),
        seal=seal and seal["hash"],
        counts={row["status"]: row["count"] for row in await reader.fetch("views.counts", run["root_id"])},
        tasks=await task_views(lens, tasks, content=content),
    )


async def task_views(lens: SnapshotReader, rows: Sequence[Any], *, content: bool = True) -> list[TaskView]:
    await lens.load(row[name] for row in rows for name in _CONTENT if content)
    return [
        TaskView(**fields, **{name: lens(row[name]) for name in _CONTENT})
        for row, fields in zip(rows, await summary_fields(lens, rows), strict=True)
    ]


async def summary_fields(lens: SnapshotReader, rows: Sequence[Any]) -> list[dict[str, Any]]:
    """Those of `TaskSummary`, for each row of `tasks`."""
    tried = await lens.reader.fetch("views.attempts", [row["task_id"] for row in rows if row["attempt"]])
    await lens.load(row["error"] for row in (*rows, *tried))
    attempts = defaultdict(list)
    for row in tried:
        times = {name: row[name] for name in ("number", "status", "started_at", "ended_at")}
        attempts[row["task_id"]].append(AttemptView(**times, error=lens.message(row["error"])))
    plain = TaskSummary.model_fields.keys() - {"parent_task_id", "reused", "error", "usage", "attempts"}
    return [
        dict(
            {name: row[name] for name in plain},
            parent_task_id=row["parent_id"] if row["depth"] > 1 else None,
            reused=row["reused_from"] is not None,
            error=lens.message(row["error"]),
            usage=usage_of(row),
            attempts=attempts[row["task_id"]],
        )
        for row in rows
    ]


def event_view(reader: Reader, row: Any) -> EventView:
    reasoning, payload = reader.event_body(row)
    derived = {"number": row["n"], "reasoning": reasoning, "payload": payload, "span_id": row["task_id"][:16]}
    derived["parent_span_id"] = row["parent_task_id"] and row["parent_task_id"][:16]
    return EventView(**{name: row[name] for name in EventView.model_fields.keys() - derived}, **derived)


def artifact_view(row: Any) -> ArtifactView:
    plain = {name: row[name] for name in ("name", "version", "task_key", "created_at")}
    return ArtifactView(**plain, size=row["size"] or 0, sha256=row["content"], is_text=row["format"] == "text")


async def pause_reason(reader: Reader, run: Any) -> tuple[bool, str | None]:
    """For a paused run: whether a budget paused it, and the reason given."""
    event = await reader.one("views.last_pause", run["root_id"])
    reason, payload = reader.event_body(event) if event else (None, {})
    return payload.get("channel") == "budget", reason

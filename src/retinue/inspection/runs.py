"""Turns the rows of a run, its tasks, events and artifacts into views."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Protocol

from retinue.inspection.snapshots import SnapshotReader
from retinue.inspection.views import (
    ArtifactView,
    AttemptView,
    EventView,
    RunStatus,
    RunSummary,
    RunView,
    TaskSummary,
    TaskView,
    Usage,
    View,
)
from retinue.inspection.waits import waits_by_task
from retinue.storage import queries
from retinue.storage.control import last_pause
from retinue.storage.erasures import whereabouts
from retinue.storage.queries.artifacts import LatestArtifact
from retinue.storage.queries.views import ShownEvent, ShownTask
from retinue.storage.rows import RunRow
from retinue.storage.store import Reader
from retinue.storage.threads import run_ahead
from retinue.types.errors import NotFound, RetinueError
from retinue.types.specs import WRAP_QUEUE_PREFIX
from retinue.types.values import Json, storable


class RowWithUsage(Protocol):
    """Any row that counts tokens and dollars."""

    input_tokens: int
    cached_tokens: int
    output_tokens: int

    @property
    def usd(self) -> float | None:
        """The cost, or None if no price is known."""


def copied_fields(view: type[View], row: object, /, **derived: object) -> dict[str, Any]:
    """The arguments for a view: those in `derived`, and for each other field the row's column of the same name."""
    return {name: getattr(row, name) for name in view.model_fields if name not in derived} | derived


async def find_run(reader: Reader, name: str, teams: Sequence[str] | None = None) -> RunRow:
    """The run that `name` stands for: a run id, `last`, a trace id or a task id. Raises `NotFound`.

    With `teams`, a run of another team gets the same answer as none at all.
    """
    if name == "last":
        run = await queries.views.last_run(reader, teams)
    else:
        run = await queries.views.find_run(reader, storable(name))
    if run and teams is not None and run.team not in teams:
        run = None
    if run is None and name != name.strip():  # as a copied id often has
        return await find_run(reader, name.strip(), teams)
    if run is None and teams is not None:
        raise NotFound(f"Your teams have no run {name!r}.")
    if run is None:
        unknown = await whereabouts(reader, storable(name)) or (
            f"There is no run {name!r}. `retinue runs` lists them. "
            "One that Temporal's own client started is listed once a worker takes it up."
        )
        raise NotFound("There are no runs yet." if name == "last" else unknown)
    return run


def usage_of(row: RowWithUsage) -> Usage:
    """The tokens and the cost of a run, a task, a call or a group of them."""
    return Usage(
        input_tokens=row.input_tokens,
        cached_tokens=row.cached_tokens,
        output_tokens=row.output_tokens,
        total_tokens=row.input_tokens + row.output_tokens,
        usd=round(row.usd or 0, 9),
    )


def run_summary(snapshots: SnapshotReader, run: RunRow) -> RunSummary:
    """The run without its content or its tasks."""
    is_wrapped = run.task_queue.startswith(WRAP_QUEUE_PREFIX)
    labels = snapshots.labels(run.labels)
    return RunSummary(**copied_fields(RunSummary, run, usage=usage_of(run), labels=labels, is_wrapped=is_wrapped))


async def run_view(
    snapshots: SnapshotReader, run: RunRow, tasks: Sequence[ShownTask], *, content: bool = True
) -> RunView:
    """The run with those of its tasks. Without `content`, neither has an input, an output or reasoning."""
    reader, snapshots = snapshots.reader, snapshots.for_run(run)
    await snapshots.load([run.error, *([run.input, run.output] if content else [])])
    with suppress(RetinueError):  # the worker may encrypt with a key that this reader lacks
        await snapshots.load([run.options])
    options = snapshots.unmasked(run.options) or {}
    return RunView(
        **dict(run_summary(snapshots, run)),
        input=snapshots.shown(run.input),
        output=snapshots.shown(run.output),
        error=snapshots.error_message(run.error),
        traceback=(snapshots.shown(run.error) or {}).get("traceback"),
        seal=await queries.views.seal(reader, run.root_id) if run.ended_at else None,
        counts={row.status: row.count for row in await queries.views.status_counts(reader, run.root_id)},
        tasks=await task_views(snapshots, tasks, content=content),
        forks=await queries.views.forks(reader, run.run_id),
        workdir=snapshots.mask(options.get("frozen_source", {}).get("folder")),
        model=options.get("model"),
        models=options.get("agent_models", {}),
    )


async def run_status(reader: Reader, run: RunRow) -> RunStatus:
    """What may keep the run from going on: missing workers, a pause, or a worker's warning."""
    start, warning = await queries.views.start_event(reader, run.root_id), None
    with suppress(RetinueError):  # the worker may encrypt with a key that this reader lacks
        warning = reader.event_body(start)[1].get("warning") if start else None
    pause = await last_pause(reader, run.root_id) if run.status == "paused" else None
    fields = copied_fields(
        RunStatus,
        run,
        workers=await queries.workers.alive(reader, run.task_queue),
        **dict(run_summary(SnapshotReader(reader), run)),
        warning=warning or None,
        paused_by_budget=bool(pause and pause.channel == "budget"),
        paused_by=pause.by if pause else None,
        pause_reason=pause.reason if pause else None,
        queued_behind=ahead.run_id if (ahead := await run_ahead(reader, run)) else None,
    )
    return RunStatus(**fields)


async def task_views(snapshots: SnapshotReader, rows: Sequence[ShownTask], *, content: bool = True) -> list[TaskView]:
    """The tasks with their attempts, and with `content` their inputs, outputs and reasoning."""
    if content:
        await snapshots.load(digest for row in rows for digest in (row.input, row.output, row.reasoning))
    shown = snapshots.shown
    return [
        TaskView(**fields, input=shown(row.input), output=shown(row.output), reasoning=shown(row.reasoning))
        for row, fields in zip(rows, await task_summaries(snapshots, rows), strict=True)
    ]


async def task_summaries(snapshots: SnapshotReader, rows: Sequence[ShownTask]) -> list[dict[str, Any]]:
    """For each task the fields of `TaskSummary`, from which its subclasses are built."""
    attempts = await queries.views.attempts(snapshots.reader, [row.task_id for row in rows if row.attempt])
    waits = await waits_by_task(snapshots, [row.task_id for row in rows if row.attempt and not row.ended_at])
    warnings = {row.task_id: row.reasoning for row in rows if row.kind == "loop"}
    supplied = {row.task_id: row.review for row in rows if row.review and not (row.attempt or row.reused_from)}
    errors = [*(row.error for row in rows), *(attempt.error for attempt in attempts)]
    await snapshots.load([*errors, *warnings.values(), *supplied.values()])
    by_task = defaultdict(list)
    for attempt in attempts:
        error = snapshots.error_message(attempt.error)
        by_task[attempt.task_id].append(AttemptView(**copied_fields(AttemptView, attempt, error=error)))
    return [
        copied_fields(
            TaskSummary,
            row,
            parent_task_id=row.parent_id if row.depth > 1 else None,
            reused=row.reused_from is not None,
            error=snapshots.error_message(row.error),
            usage=usage_of(row),
            attempts=by_task[row.task_id],
            waits=waits[row.task_id],
            warning=snapshots.shown(warnings.get(row.task_id)),
            supplied_by=_supplier(snapshots.unmasked(supplied.get(row.task_id))),
        )
        for row in rows
    ]


def _supplier(answer: Json) -> str | None:
    """Who gave a fork the output that this stored answer holds, if it is such an answer."""
    return (answer["by"] or "a person") if answer and answer["channel"] == "fork" else None


def event_view(reader: Reader, event: ShownEvent) -> EventView:
    """The event, decrypted. What it says of content was masked when it was written."""
    reasoning, payload = reader.event_body(event)
    spans = {"span_id": event.task_id[:16], "parent_span_id": event.parent_task_id and event.parent_task_id[:16]}
    return EventView(**copied_fields(EventView, event, number=event.n, reasoning=reasoning, payload=payload, **spans))


def artifact_view(row: LatestArtifact, sha256: str) -> ArtifactView:
    """An artifact's latest version, without its content."""
    return ArtifactView(
        **copied_fields(ArtifactView, row, size=row.size or 0, sha256=sha256, is_text=row.format == "text")
    )

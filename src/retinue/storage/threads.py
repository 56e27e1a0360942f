"""Threads: runs that follow one another, each knowing the last good one before it.

A run waits until the earlier runs of its thread have ended. What it then follows goes on record as its event
`thread_continued`. Its reruns and forks copy that event, so they see the same whatever becomes of the thread.
"""

from dataclasses import dataclass
from datetime import datetime

from retinue.storage import queries
from retinue.storage.change import Change
from retinue.storage.rows import RunRow, TaskRow
from retinue.storage.store import Reader, Transaction
from retinue.types.errors import RetinueError
from retinue.types.messages import Notice
from retinue.types.status import OPEN
from retinue.types.values import Json

_MAX_NAME = 200


@dataclass(frozen=True)
class Place:
    """Where an execution stands in a thread. The other fields are None if no good run came before it."""

    thread: str
    previous_run: str | None = None
    previous_at: str | None = None
    """When that run was created."""
    output: str | None = None
    """The snapshot of that run's output."""

    def record(self, change: Change) -> Change:
        """Adds the event that says so, which keeps the output for this run too."""
        change.retain_snapshots(self.output)
        about = {"thread": self.thread, "previous_run": self.previous_run, "previous_at": self.previous_at}
        return change.event("thread_continued", **about, output={"snapshot": self.output} if self.output else None)


def check_thread_name(name: str | None) -> None:
    """Refuses text that cannot name a thread."""
    if name is not None and not (0 < len(name) <= _MAX_NAME and name.isprintable() and name == name.strip()):
        raise RetinueError(
            f"{name[:60]!r} cannot name a thread. Use 1 to {_MAX_NAME} printable characters, "
            "with no space at either end."
        )


async def place_of(reader: Reader, root_id: str) -> Place | None:
    """The place of an execution that has had its turn, or else None."""
    for event in await queries.tasks.events(reader, [root_id], ["thread_continued"]):
        if payload := reader.event_body(event)[1]:
            output = payload.get("output", {}).get("snapshot")
            return Place(payload["thread"], payload.get("previous_run"), payload.get("previous_at"), output)
    return None


async def previous_output(reader: Reader, root: TaskRow) -> Json:
    """The value of `run.previous` in that execution."""
    place = await place_of(reader, root.task_id)
    if place is None and (run := await queries.runs.get(reader, root.run_id)) and run.thread:
        place = await _find_place(reader, run)  # in a dry run, or in a run that an older Retinue began
    return await reader.snapshot_value(place.output) if place else None


async def run_ahead(reader: Reader, run: RunRow) -> RunRow | None:
    """The run that an open run is queued behind, if it is. A schedule's runs go by its `overlap` instead."""
    if not run.thread or run.schedule or run.ended_at or await place_of(reader, run.root_id):
        return None
    first = await queries.threads.first_open(reader, run.run_id)
    return first if first and first.run_id != run.run_id else None


async def take_turn(tx: Transaction, root_id: str) -> bool:
    """Gives an execution its place in its thread, unless it has one. Returns False while it must wait."""
    root = await tx.task(root_id)
    if await place_of(tx, root_id):
        return True
    await queries.threads.lock(tx, root.run_id)
    run = await queries.runs.get(tx, root.run_id)
    if run is None or root.status not in OPEN or await run_ahead(tx, run):
        return False
    await tx.apply((await _find_place(tx, run)).record(tx.change(root)))
    return True


async def follow_as_before(tx: Transaction, change: Change, source: RunRow) -> None:
    """Gives a rerun or a fork, whose root `change` creates, the place of the execution that it comes from."""
    if place := await place_of(tx, source.root_id):
        place.record(change)


async def wake_next(tx: Transaction, ended_run_id: str) -> None:
    """Tells the run whose turn may have come. The lock keeps that run from missing an end that has yet to commit."""
    if await queries.threads.lock(tx, ended_run_id) is not None:
        first = await queries.threads.first_open(tx, ended_run_id)
        if first and not first.schedule:
            await queries.threads.wake(tx, first.run_id, Notice(thread_moved=True).model_dump_json())


async def _find_place(reader: Reader, run: RunRow) -> Place:
    assert run.thread
    # A schedule's runs may overlap. Each follows what had ended when it began.
    ended_by: datetime | None = run.created_at if run.schedule else None
    last = await queries.threads.last_good(reader, run.thread, run.created_at, ended_by)
    return Place(run.thread, last.run_id, last.created_at.isoformat(), last.output) if last else Place(run.thread)

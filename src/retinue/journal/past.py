"""What a task's earlier attempts left: their calls, reviews and children.

A worker keeps this while the task waits, so the next attempt there reads only what is new. It is a cache and no more.
An attempt that finds none reads everything from Postgres, and does the same.
"""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from cachetools import LRUCache

from retinue.journal.journal import Entry
from retinue.storage import queries
from retinue.storage.results import task_results
from retinue.storage.rows import ReviewRow, TaskRow
from retinue.storage.store import Reader
from retinue.types.files import Changes
from retinue.types.status import OPEN
from retinue.types.values import encode

_KEPT_BYTES = 32 * 2**20
"""The most that a worker keeps for all tasks that wait, by `Past.size`."""
_ROW_BYTES = 3000
"""About what one row takes in memory, with the objects that an agent makes of it."""


@dataclass(frozen=True)
class Checkpoint:
    """Where a subagent stood at a moment with no call under way. It can go on from there, and not from the top."""

    occurrences: Counter[tuple[str, ...]]
    """The journal's counts of equal calls, which keys are made from."""
    asked: frozenset[str]
    """What the ledger of effects knew that the current pass had asked for."""
    state: Any
    """The runner's own."""
    changes: Changes
    """What the calls before it had done to the task's files."""


@dataclass
class Past:
    """The record of one task, as far as it has been read."""

    entries: dict[str, Entry] = field(default_factory=dict)
    """The journal, by key."""
    result_snapshots: set[str | None] = field(default_factory=set)
    reviews: dict[str, ReviewRow] = field(default_factory=dict)
    """By key."""
    children: dict[str, TaskRow] = field(default_factory=dict)
    """By task key."""
    child_results: dict[str, bytes] = field(default_factory=dict)
    """The `TaskResult` of each child that has ended, by its id. As JSON, so a caller cannot alter it for the next."""
    checkpoint: Checkpoint | None = None
    size: int = 0
    """An estimate of its bytes in memory."""
    attempt: int = 0
    """The attempt after which it was kept. All calls of the attempts before that one have been read."""
    retry_count: int = 0
    """The task's, in that attempt."""

    async def catch_up(self, reader: Reader, task: TaskRow) -> None:
        """Reads what has been added. `task` is the row of an attempt that has just begun, and so fenced all others."""
        await self._read_calls(reader, task)
        await self._read_reviews(reader, task)
        if any(entry.row.kind == "delegate" for entry in self.entries.values()):
            await self._read_children(reader, task)

    def decided_reviews(self) -> list[str]:
        """The ids of the reviews that cannot change any more."""
        return [review.review_id for review in self.reviews.values() if review.decision]

    async def _read_calls(self, reader: Reader, task: TaskRow) -> None:
        rows = {row.position: row for row in await queries.tasks.journal_since(reader, task.task_id, self.attempt)}
        if any(row.attempt > self.attempt and key in self.entries for key, row in rows.items()):
            self.checkpoint = None  # another worker has made a call anew, and gone another way from there
        bodies = await reader.snapshot_bytes(row.result for row in rows.values())
        self.entries |= {key: Entry(row, bodies.get(row.result or "")) for key, row in rows.items()}
        self.result_snapshots.update(bodies)
        self.size += _ROW_BYTES * len(rows) + sum(map(len, bodies.values()))

    async def _read_reviews(self, reader: Reader, task: TaskRow) -> None:
        rows = await queries.reviews.of_task(reader, task.task_id, self.decided_reviews())
        self.reviews |= {review.position: review for review in rows}
        self.size += _ROW_BYTES * len(rows)

    async def _read_children(self, reader: Reader, task: TaskRow) -> None:
        rows = await queries.tasks.children(reader, task.task_id, list(self.child_results))
        rows = [child for child in rows if self.children.get(child.key) != child]
        if any(child.task_id in self.child_results for child in rows):
            self.checkpoint = None  # a result that the subagent has taken in has since been marked as wrong
        self.children |= {child.key: child for child in rows}
        ended = [child for child in rows if child.status not in OPEN]
        for child, result in zip(ended, await task_results(reader, ended, masked=False), strict=True):
            self.child_results[child.task_id] = body = encode(dict(result))
            self.size += _ROW_BYTES + len(body)


class Pasts:
    """The pasts of the tasks that last waited on this worker. Beyond a bound, those that have waited longest go."""

    def __init__(self) -> None:
        self._kept: LRUCache[str, Past] = LRUCache(_KEPT_BYTES, lambda past: past.size)

    def keep(self, task: TaskRow, past: Past, new_bytes: int) -> None:
        """Is called once the attempt's suspension is on record. `new_bytes` of results may be in its checkpoint."""
        past.size += _ROW_BYTES + new_bytes
        past.attempt, past.retry_count = task.attempt, task.retry_count
        if past.size <= self._kept.maxsize:
            self._kept[task.task_id] = past

    def take(self, task: TaskRow) -> Past | None:
        """Gives what was kept for the task, to this attempt alone."""
        past = self._kept.pop(task.task_id, None)
        # An attempt that fails may take calls out of the journal, which reading on would not show.
        return past if past and past.retry_count == task.retry_count else None

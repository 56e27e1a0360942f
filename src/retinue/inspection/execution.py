"""Reads one execution of a run for `why`, `explain` and `diff`, which may look at any of its tasks."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from retinue.inspection.messages import load_calls
from retinue.inspection.snapshots import SnapshotReader
from retinue.storage import queries
from retinue.storage.queries.views import NumberedCall, TaskOutline
from retinue.storage.rows import RunRow
from retinue.types.values import Json


@dataclass(frozen=True)
class DecidedReview:
    """What a review proposed, and what the reviewer answered. Neither is masked."""

    kind: str
    tool: str | None
    proposal: Json
    answer: dict[str, Json]


class ExecutionReader:
    """An execution's tree of tasks. Their calls, content and reviews are read on first use, and then kept."""

    def __init__(self, snapshots: SnapshotReader, run: RunRow, rows: list[TaskOutline]) -> None:
        self.run = run
        self.snapshots = snapshots.for_run(run)
        self.reader = snapshots.reader
        self.by_id = {row.task_id: row for row in rows}
        self.root = self.by_id[run.root_id]
        self.tasks = [row for row in rows if row.parent_id]
        """All but the root, in the order of creation."""
        self.children: dict[str | None, list[TaskOutline]] = defaultdict(list)
        for task in self.tasks:
            self.children[task.parent_id].append(task)
        self._journals: dict[str, list[NumberedCall]] = {}
        self._reviews: dict[str, list[DecidedReview]] = {}

    @classmethod
    async def read(cls, snapshots: SnapshotReader, run: RunRow) -> Self:
        """Reads the tasks of the execution that `run.root_id` names."""
        return cls(snapshots, run, await queries.questions.outline(snapshots.reader, run.root_id))

    async def unmasked(self, digest: str | None) -> Json:
        """Loads one snapshot, and returns its value as it is stored."""
        await self.snapshots.load([digest])
        return self.snapshots.unmasked(digest)

    async def error_message(self, digest: str | None) -> str | None:
        """Loads an error's snapshot, and returns its message as it is stored."""
        message: str | None = (await self.unmasked(digest) or {}).get("message")
        return message

    async def load(self, tasks: Iterable[TaskOutline]) -> None:
        """Loads the content and the journals of those tasks, in one batch, and notes which had no review."""
        new = {task.task_id: task for task in tasks if task.task_id not in self._journals}
        if not new:
            return
        journals: dict[str, dict[str, NumberedCall]] = {task_id: {} for task_id in new}
        for call in await queries.questions.journals(self.reader, list(new)):
            journals[call.task_id].pop(call.position, None)  # of two calls at one position, the later counts
            journals[call.task_id][call.position] = call
        content = [name for t in new.values() for name in (t.input, t.output, t.reasoning, t.review, t.definition)]
        await load_calls(self.snapshots, [call for calls in journals.values() for call in calls.values()], content)
        doers = {task.task_id: task.reused_from or task.task_id for task in new.values()}
        reviewed = set(await queries.questions.reviewed_tasks(self.reader, list(doers.values())))
        self._reviews |= {task_id: [] for task_id, doer in doers.items() if doer not in reviewed}
        self._journals |= {task_id: list(calls.values()) for task_id, calls in journals.items()}

    async def journal(self, task: TaskOutline) -> list[NumberedCall]:
        """The calls that count towards a task's output, in order, with their snapshots loaded."""
        await self.load([task])
        return self._journals[task.task_id]

    async def decided_reviews(self, task: TaskOutline) -> list[DecidedReview]:
        """The reviews of a task that have an answer. A reused task has those of the task that did the work."""
        if task.task_id not in self._reviews:
            rows = await queries.views.task_reviews(self.reader, task.reused_from or task.task_id)
            await self.snapshots.load(name for row in rows for name in (row.subject, row.answer))
            self._reviews[task.task_id] = [
                DecidedReview(row.kind, subject["tool"], subject["proposal"], answer)
                for row in rows
                if (subject := self.snapshots.unmasked(row.subject)) and (answer := self.snapshots.unmasked(row.answer))
            ]
        return self._reviews[task.task_id]

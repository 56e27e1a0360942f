"""One attempt at a task, with the task's journal."""

import time
from collections import Counter
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Literal, NoReturn

from retinue.journal.tracker import Gate, in_flight
from retinue.storage.change import Change
from retinue.storage.reviews import Question
from retinue.storage.rows import CallRow, TaskRow, TaskState
from retinue.tasks.heartbeat import Heartbeat
from retinue.tasks.runtime import RunConfig, Runtime
from retinue.types.messages import TaskRequest
from retinue.types.options import Budget
from retinue.types.specs import SubagentSpec
from retinue.types.values import Json, decode

CURRENT: ContextVar["Attempt"] = ContextVar("retinue.attempt")

_FRESH_SECONDS = {"declared": 1.0, "agent": 1.0}
"""For how long the database's last word on pauses and fencing is trusted, if not for 0.1 s.

An agent goes straight from one call's commit to the next call. Only a busy worker makes that take long, and asking
again would make it busier.
"""


class Superseded(Exception):
    """The task has ended, or a newer attempt has begun."""


@dataclass(frozen=True)
class Entry:
    row: CallRow
    body: bytes | None

    @property
    def value(self) -> Json:
        return decode(self.body or b"null")


@dataclass(frozen=True)
class Shortfall:
    scope: Literal["run", "task"]
    ceiling: Budget
    message: str


@dataclass
class Waits:
    """What the attempt's parked calls are waiting for."""

    questions: dict[str, Question] = field(default_factory=dict)
    requests: dict[str, TaskRequest] = field(default_factory=dict)
    """Children yet to be created, by their position in the journal."""
    children: list[TaskRow] = field(default_factory=list)
    shortfall: Shortfall | None = None


class Attempt:
    def __init__(self, runtime: Runtime, task: TaskRow, spec: SubagentSpec, frozen: RunConfig, input: Json) -> None:
        self.runtime = runtime
        self.store = runtime.store
        self.task = task
        self.spec = spec
        self.frozen = frozen
        self.input = input
        self.gate = Gate(spec.timeout)
        self.heartbeat: Heartbeat | None = None
        self.waits = Waits()
        self.journal: dict[str, Entry] = {}
        self.results: set[str | None] = set()
        """The snapshots of the journal's results."""
        self.reviews: dict[str, Any] = {}
        """The task's reviews when the attempt began, by position."""
        self.children: dict[str, TaskRow] = {}
        """By key."""
        self.counts: Counter[tuple[str, ...]] = Counter()
        self.run_budget = Budget()
        self.feedback: list[str] = []
        self.reasoning: str | None = None
        self.confidence: float | None = None
        self.doubtful: list[str] = []
        """The calls to make anew if the model's answer turns out to be unusable."""
        self._paused = False
        self._heard_at = time.monotonic()

    async def load(self) -> None:
        task_id = self.task.task_id
        rows = {row["position"]: CallRow.of(row) for row in await self.store.fetch("tasks.journals", [task_id])}
        bodies = await self.store.snapshot_bytes(row.result for row in rows.values())
        self.journal = {position: Entry(row, bodies.get(row.result or "")) for position, row in rows.items()}
        self.results = set(bodies)
        self.reviews = {row["position"]: row for row in await self.store.fetch("reviews.of_task", task_id)}
        if any(row.kind == "delegate" for row in rows.values()):
            self.children = {child.key: child for child in await self.store.tasks("tasks.children", task_id)}

    def count(self, *what: str) -> int:
        """How often this attempt has come to `what` before."""
        self.counts[what] += 1
        return self.counts[what] - 1

    def recall(self, position: str, basis: str) -> Entry | None:
        entry = self.journal.get(position)
        return entry if entry and entry.row.request_hash == basis else None

    def call(self, **columns: Any) -> CallRow:
        return CallRow(attempt=self.task.attempt, **columns)

    def change(self) -> Change:
        """It applies only while this is the task's running attempt."""
        return self.store.change(self.task).only_if("running", attempt=self.task.attempt)

    async def commit(self, change: Change) -> None:
        """Returns only if the change was applied."""
        await self.heed(await self.store.commit(change))
        self.note(change)

    def note(self, change: Change) -> None:
        for row in change.calls:
            if row.replay:
                self.journal[row.position] = Entry(row, None)  # no attempt replays its own calls
                self.results.add(row.result)

    async def heed(self, answer: TaskState) -> None:
        self._paused, self._heard_at = bool(answer.paused), time.monotonic()
        if answer.status != "running" or answer.attempt != self.task.attempt:
            self.gate.abort(Superseded())
        if not answer.applied:
            await self.gate.park()

    async def checkpoint(self) -> None:
        """Before a model or tool call: parks if the task is paused, or is no longer this attempt's."""
        if await self.is_paused() and not in_flight():
            await self.gate.park()

    async def is_paused(self) -> bool:
        if self.heartbeat and await self.heartbeat.has_lapsed():
            self.gate.abort(Superseded())
        if time.monotonic() - self._heard_at > _FRESH_SECONDS.get(self.spec.kind, 0.1):
            state = await self.store.one("tasks.state", self.task.task_id)
            await self.heed(TaskState(*state) if state else TaskState(False, "cancelled", 0, "", None))
        if isinstance(self.gate.error, Superseded):
            await self.gate.park()
        return self._paused

    async def answer(self, question: Question) -> dict[str, Json]:
        """The reviewer's answer. Until there is one, parks."""
        if (answer := await self.answered(question.position)) is None:
            await self.ask(question)
        return answer

    async def answered(self, position: str) -> dict[str, Json] | None:
        review = self.reviews.get(position)
        return dict(await self.store.snapshot_value(review["answer"])) if review and review["answer"] else None

    async def ask(self, question: Question) -> NoReturn:
        self.waits.questions[question.position] = question
        await self.gate.park()

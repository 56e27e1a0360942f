"""The journal of one task: a call gets its recorded result, or else is made and committed before it returns."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import nullcontext
from dataclasses import dataclass

from retinue.journal.fence import Fence
from retinue.journal.tracker import CallTracker, inside_call
from retinue.storage import queries
from retinue.storage.change import Change
from retinue.storage.rows import CallRow, TaskState, now
from retinue.storage.store import Transaction
from retinue.types.status import CallKind
from retinue.types.values import Json, decode


@dataclass(frozen=True)
class Entry:
    """A finished call, with the bytes of its result."""

    row: CallRow
    body: bytes | None

    @property
    def value(self) -> Json:
        """The result, for the formats that are JSON."""
        return decode(self.body or b"null")


@dataclass
class CallRecord:
    """What a call that is being made will commit: its row, and the change that carries its events and snapshots."""

    row: CallRow
    change: Change
    body: bytes | None = None
    """The bytes of the result."""

    def set_arguments(self, value: Json) -> str:
        """Stores what the call was given, and returns the snapshot's digest."""
        self.row.arguments = self.change.store_snapshot(value)
        return self.row.arguments

    def set_result(self, value: Json, format: str = "json") -> str:
        """Stores what the call gave, and returns the snapshot's digest."""
        self.row.result, self.row.format = self.change.store_snapshot(value), format
        self.body = self.change.snapshots[self.row.result]
        return self.row.result

    def set_error(self, error_ref: dict[str, str]) -> None:
        """Makes an error from `Change.error_ref` the call's result."""
        self.row.result, self.row.format = error_ref["snapshot"], "error"
        self.body = self.change.snapshots[self.row.result]

    def set_reasoning(self, text: str | None) -> None:
        """Stores why the call was made, if that is known."""
        self.row.reasoning = self.change.store_snapshot(text) if text else None

    def finished_change(self) -> Change:
        """The change with the row in it, ready to commit."""
        self.row.ended_at = self.change.last_event_at or now()  # a trace finds the row by its event's time
        return self.change.call(self.row)


class Journal:
    """A task's finished calls, by key. Every kind of call, of every kind of subagent, goes through `run`."""

    def __init__(
        self, fence: Fence, tracker: CallTracker, entries: dict[str, Entry], result_snapshots: set[str | None]
    ) -> None:
        self.entries = entries
        self.digester = fence.digester
        """Makes the digests that go into keys and request hashes, since those are stored unencrypted."""
        self.result_snapshots = result_snapshots
        """The digests of the entries' results."""
        self.committed_bytes = 0
        """The size of this attempt's results."""
        self.unconfirmed_keys: list[str] = []
        """The calls since a tool last succeeded. If the model's answer proves unusable, a retry makes them anew."""
        self.outer_occurrences: Counter[tuple[str, ...]] = Counter()
        """What `next_occurrence` has counted outside tools. A replay counts only that, since it runs no tool."""
        self._fence, self._tracker = fence, tracker
        self._occurrences: Counter[tuple[str, ...]] = Counter()

    def count_as_replayed(self, occurrences: Counter[tuple[str, ...]]) -> None:
        """Numbers further calls as if those had been replayed: the `outer_occurrences` of an earlier attempt."""
        self._occurrences, self.outer_occurrences = occurrences.copy(), occurrences.copy()

    def next_occurrence(self, *call: str) -> int:
        """Numbers equal calls 0, 1, 2, so that each gets a key of its own, and the same one in every attempt."""
        self._occurrences[call] += 1
        if not inside_call():
            self.outer_occurrences[call] += 1
        return self._occurrences[call] - 1

    def lookup(self, key: str, request_hash: str) -> Entry | None:
        """The call that is recorded under `key`, if it was asked the same."""
        entry = self.entries.get(key)
        return entry if entry and entry.row.request_hash == request_hash else None

    def replayable(self, key: str, request_hash: str) -> Entry | None:
        """Like `lookup`, but a call that this task made itself holds even if what is asked has changed."""
        entry = self.entries.get(key)
        return entry if entry and entry.row.attempt else self.lookup(key, request_hash)

    async def run(
        self,
        key: str,
        request_hash: str,
        work: Callable[[CallRecord], Awaitable[None]],
        *,
        kind: CallKind,
        name: str = "",
        pausable: bool = False,
        slots: asyncio.Semaphore | None = None,
    ) -> Entry:
        """Gives the recorded result, or does the work and commits it. If the work raises, nothing is committed.

        Args:
            key: Where the call stands in the task. It must be the same in every attempt.
            request_hash: A digest of what is asked, or "" if the key says it all.
            work: Makes the call, and fills in the record.
            kind: The kind of call, which is stored in its row.
            name: Of the model, tool or artifact.
            pausable: Whether a pause of the task or the run holds the call back.
            slots: Limits how many such calls are made at once.
        """
        if entry := self.lookup(key, request_hash):
            return entry

        async def work_and_commit() -> Entry:
            record = self.new_record(key, request_hash, kind=kind, name=name)
            await work(record)
            return await self.commit(record)

        async with slots or nullcontext():
            if pausable:
                await self._fence.suspend_if_paused()
            return await self._tracker.run_shielded(work_and_commit())

    async def note(self, key: str, request_hash: str, name: str, value: Json = None) -> None:
        """Puts a fact on record for later attempts, unless it is there already."""

        async def write(record: CallRecord) -> None:
            record.set_result(value)

        await self.run(key, request_hash, write, kind="library", name=name)

    async def run_in_transaction(
        self,
        key: str,
        request_hash: str,
        work: Callable[[CallRecord, Transaction], Awaitable[None]],
        *,
        kind: CallKind,
        name: str,
    ) -> Entry:
        """Like `run`, for work that is itself a write to the record. It commits with its call, or not at all."""
        task = self._fence.task

        async def write(tx: Transaction) -> tuple[TaskState | None, Entry | None]:
            state = await queries.tasks.state(tx, task.task_id)
            if state is None or not state.is_running(task.attempt):
                return state, None
            for row in await queries.tasks.journals(tx, [task.task_id]) if tx.is_retry else ():
                if row.position == key:  # the first try did commit, and only its answer was lost
                    return state, Entry(row, (await tx.snapshot_bytes([row.result]))[row.result or ""])
            record = self.new_record(key, request_hash, kind=kind, name=name)
            await work(record, tx)
            return (await tx.apply(record.finished_change()))[0], Entry(record.row, record.body)

        async def commit() -> Entry:
            state, entry = await self._fence.store.transact(task.run_id, write)
            await self._fence.apply_state(state)
            return entry or await self._tracker.suspend()

        return self.lookup(key, request_hash) or await self._tracker.run_shielded(commit())

    def new_record(self, key: str, request_hash: str, *, kind: CallKind, name: str) -> CallRecord:
        """An empty record of a call of this attempt."""
        row = CallRow(position=key, request_hash=request_hash, kind=kind, name=name, attempt=self._fence.task.attempt)
        return CallRecord(row, self._fence.change())

    async def commit(self, record: CallRecord) -> Entry:
        """Makes a record durable. Besides `run`, a call that failed uses this, with `row.replay` off."""
        await self._fence.commit(record.finished_change())
        row = record.row
        if row.replay:
            self.entries[row.position] = Entry(row, None)  # no attempt replays its own calls, so the body can go
            self.result_snapshots.add(row.result)
            self.committed_bytes += len(record.body or b"")
        return Entry(row, record.body)

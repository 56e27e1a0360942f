"""Puts each hint that a person gives a task into one of its conversations, once.

A hint enters the journal at the place where it is delivered. So a later attempt finds it at the same place, and a hint
that is in the journal is not delivered again.
"""

from functools import partial
from itertools import count, takewhile

from retinue.journal.fence import Fence
from retinue.journal.journal import CallRecord, Entry, Journal
from retinue.storage.hints import given_hints
from retinue.types.values import Json, well_formed

HINT_OPENING = "A person who oversees your work gives you this hint:\n"


class Hints:
    """The hints of one attempt.

    A `place` is a key in the journal. Its `request_hash` stands for the conversation up to there: a hint that was
    copied from an earlier execution holds only if that is the same.
    """

    def __init__(self, journal: Journal, fence: Fence) -> None:
        self._journal, self._fence = journal, fence
        self._hints: dict[str | None, Json] = {}
        """Those that have been read, by their snapshot, oldest first."""
        self._waiting: list[str] = []

    def keys(self, place: str, request_hash: str) -> list[str]:
        """The keys of the hints that have been delivered at that place."""
        keys = (f"{place}:hint.{number}" for number in count())
        return list(takewhile(lambda key: self._journal.replayable(key, request_hash), keys))

    def delivered(self, place: str, request_hash: str) -> list[str]:
        """What the model is told at that place."""
        return [self._prompt(self._journal.entries[key]) for key in self.keys(place, request_hash)]

    async def are_waiting(self) -> bool:
        """Whether the task has a hint that it has not been delivered. With no new hint this takes no query."""
        await self._fence.is_paused()  # which renews the fence's state if that is old
        if self._fence.hints > len(self._hints):
            store = self._fence.store
            given = [hint.snapshot for hint in await given_hints(store, self._fence.task.task_id)]
            values = await store.snapshot_values(name for name in given if name not in self._hints)
            done = {entry.row.result for entry in self._journal.entries.values() if entry.row.kind == "hint"}
            self._waiting += [name for name in given if name not in self._hints and name not in done]
            self._hints |= values
        return bool(self._waiting)

    async def deliver(self, place: str, request_hash: str) -> bool:
        """Puts the waiting hints at that place, just before a model is asked. Returns whether there were any."""
        if not await self.are_waiting() or await self._fence.is_paused():
            return False
        taken, self._waiting = self._waiting, []  # at once, so that no other conversation of the task gets them too
        for number, name in enumerate(taken, len(self.keys(place, request_hash))):
            write = partial(_write, self._hints[name])
            await self._journal.run(f"{place}:hint.{number}", request_hash, write, kind="hint", name="hint")
        return bool(taken)

    def _prompt(self, entry: Entry) -> str:
        hint = self._hints.get(entry.row.result) or entry.value  # an entry of this attempt has no body
        return HINT_OPENING + str(well_formed(hint["text"]))


async def _write(hint: Json, record: CallRecord) -> None:
    reference = {"snapshot": record.set_result(hint), "summary": record.change.summary(hint["text"])}
    record.change.event("hint_delivered", hint=reference, by=hint["by"], position=record.row.position)

"""In an eval, the world is the record: a call gets its recorded result, or else the task has *diverged* and ends.

Only calls that cannot act are made: those that are confined to the task's own files, and `read` tools on request.
In a replay no call is made, and models are answered from the record too.
"""

from collections.abc import Sequence
from difflib import unified_diff
from json import dumps

from cachetools import LRUCache

from retinue.journal.context import TaskContext
from retinue.journal.journal import Entry
from retinue.journal.past import Past
from retinue.journal.tracker import CallTracker
from retinue.storage.digests import Digester
from retinue.storage.rows import CallRow
from retinue.storage.store import Reader
from retinue.storage.versions import END, START
from retinue.types.errors import RetinueError
from retinue.types.evals import REMEMBERED, RecordedCall, Recording, key_within, same_value
from retinue.types.status import Effect
from retinue.types.values import Json, encode

_RECORDINGS: LRUCache[str, Recording] = LRUCache(20_000, lambda recording: len(recording.calls) + 50)
"""By digest. The many tasks of a whole run's trial share one."""


class Diverged(RetinueError):
    """A task of an eval has asked for something that is not on record."""


async def read_recording(reader: Reader, name: str | None) -> Recording:
    """The recording with that digest. With none, an empty one."""
    if name is None:
        return Recording()
    if (recording := _RECORDINGS.get(name)) is None:
        recording = Recording(**await reader.snapshot_value(name))
        if _RECORDINGS.getsizeof(recording) <= _RECORDINGS.maxsize:
            _RECORDINGS[name] = recording
    return recording


def text_diff(recorded: Json, now: Json) -> str:
    """A unified diff of two values, in which a text of several lines keeps its lines."""
    sides = (dumps(value, indent=2, ensure_ascii=False).replace("\\n", "\n").split("\n") for value in (recorded, now))
    return "\n".join(unified_diff(next(sides), next(sides), "recorded", "now", lineterm=""))


class Playback:
    """The record of one case, as one task of a trial sees it."""

    def __init__(self, context: TaskContext, reader: Reader, tracker: CallTracker, recording: Recording) -> None:
        assert context.run.evaluation
        self.recording = recording
        self.is_replay = context.run.evaluation.is_replay
        self.trial_key = context.task.key.partition("/")[0]
        self.key = key_within(context.task.key, self.trial_key)
        self._live_reads = context.run.evaluation.live_reads
        self._reader, self._tracker = reader, tracker

    async def add_to(self, past: Past) -> None:
        """Starts the journal with the conversation that the task remembered. A replay gets hints and listings too."""
        calls = [
            call
            for key, call in self.recording.by_task.get(self.key, {}).items()
            if key not in past.entries and key not in (START, END)
            if key == REMEMBERED or call.kind in ("library", "hint", "files")
        ]
        bodies = await self._reader.snapshot_bytes(call.result for call in calls)
        for call in calls:
            row = CallRow(**call.model_dump(exclude={"task"}))
            past.entries[call.position] = Entry(row, bodies[call.result])

    def runs_live(self, effect: Effect, *, is_confined: bool) -> bool:
        """Whether a call that is not on record may be made."""
        return not self.is_replay and (is_confined or (effect == "read" and self._live_reads))

    async def tool_call(
        self, name: str, arguments: Json, asked: Sequence[Json], occurrence: int, *, may_repeat: bool
    ) -> RecordedCall | None:
        """The recorded call that stands for the `occurrence`th equal one, counted from 0.

        `asked` is what its request hash is made of, after the name. The record's hashes may be under another key.
        A call also matches by the arguments that the recorded one was made with, which a reviewer may have edited.
        With `may_repeat`, the last recorded result serves all further calls.
        """
        hashes = [digester.fingerprint(name, *asked) for digester in self._reader.keyring.digesters()]
        found = [call for request_hash in hashes for call in self.recording.by_request.get(request_hash, ())]
        if not found and not self.is_replay and arguments is not None:
            named = self._calls_of(name)
            values = await self._reader.snapshot_values(call.arguments for call in named)
            found = [call for call in named if same_value(values.get(call.arguments), arguments)]
        found = [call for call in found if call.task == self.key] or ([] if self.is_replay else found)
        if occurrence < len(found):
            return found[occurrence]
        return found[-1] if found and may_repeat and not self.is_replay else None

    async def missing_call(self, name: str, arguments: Json, effect: Effect | None) -> Diverged:
        """The error for a tool call that is not on record."""
        if not self.is_replay:
            advice = " `--live-reads` lets `read` tools run." if effect == "read" else ""
            return Diverged(f"This call of {name} is not on record, so it was not made.{advice}")
        own = [call for call in self._calls_of(name) if call.task == self.key]
        values = await self._reader.snapshot_values(call.arguments for call in own)
        diffs = [text_diff(values.get(call.arguments), arguments) for call in own] or [text_diff(None, arguments)]
        if not (nearest := min(diffs, key=len)):
            return Diverged(f"It calls {name} more often than on record, or on other files.")
        return Diverged(f"Its call of {name} is not on record.\n{nearest}")

    async def model_call(self, key: str, request_hash: str, request: Json) -> tuple[RecordedCall, Json, Json]:
        """For a replay, the recorded call with its request and its answer. With no `request`, the hash decides."""
        call = self.recording.by_task.get(self.key, {}).get(key)
        if call is None or call.kind != "model":
            why = f"Its model request {key} is not on record.\n{text_diff(None, request)}"
            await self._tracker.end_attempt(Diverged(why))
        values = await self._reader.snapshot_values([call.arguments, call.result])
        recorded = values[call.arguments]
        digester = self._reader.keyring.digester_of(request_hash)  # a replay has the key of its record
        diff = text_diff(*(_with_references(one, digester) for one in (recorded, request))) if request else ""
        if diff or call.request_hash != request_hash:
            why = f"Its model request {key} differs from the record.\n{diff}".strip()
            await self._tracker.end_attempt(Diverged(why))
        return call, recorded, values[call.result]

    def _calls_of(self, name: str) -> list[RecordedCall]:
        return [call for call in self.recording.calls if call.kind == "tool" and call.name == name]


def _with_references(request: Json, digester: Digester) -> Json:
    """A request's record has a tool's result as its digest only if the journal held that. This has it so always."""
    parts = [
        {name: value for name, value in part.items() if name != "content"}
        | {"snapshot": digester.digest(encode(part["content"]))}
        if part.get("role") == "tool" and "content" in part
        else part
        for part in request.get("parts", ())
    ]
    return request | {"parts": parts}

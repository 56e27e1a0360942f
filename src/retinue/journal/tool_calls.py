"""The one way that a tool is called: replayed if it is in the journal, or else approved, called and recorded."""

import asyncio
from collections.abc import Awaitable, Callable, Collection
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Self, TypeAlias

from retinue.definitions.effect_keys import KeyRule
from retinue.definitions.tools import IDEMPOTENCY_KEY
from retinue.journal.clearance import Clearance, NeedsReview, Outcome
from retinue.journal.context import TaskContext
from retinue.journal.effects import Intent, Ledger
from retinue.journal.errors import Diagnose, Rejected
from retinue.journal.fence import Fence
from retinue.journal.journal import CallRecord, Journal
from retinue.journal.playback import Playback
from retinue.journal.reviews import Reviews
from retinue.journal.tracker import CallTracker, inside_call
from retinue.storage.change import Change
from retinue.storage.rows import now
from retinue.types.errors import RetinueError, ToolError
from retinue.types.files import FILES_FORMAT, contents_of, output_in, read_changes
from retinue.types.returns import UNUSABLE, UnusableResult
from retinue.types.status import Effect
from retinue.types.values import Json, encode, fingerprint

CALL_REASON: ContextVar[str | None] = ContextVar("retinue.call_reason", default=None)
"""Why the model made the tool call that is under way."""

_OUTERMOST_CALL: ContextVar[str | None] = ContextVar("retinue.outermost_call", default=None)
"""The call key of the tool that is running, or of the first in a chain of tools that call each other."""

_REPEATS = ":repeats"
"""Behind a call's key, it names the note that the call got the result of an act with other arguments."""

_TOOLS_AT_ONCE = 32
_QUICK_READ_SECONDS = 0.25
"""A `read` tool that is quicker than this records its start and its end in one commit."""


@dataclass(kw_only=True)
class ToolCall:
    """A call of a tool, as its caller describes it."""

    name: str
    arguments: dict[str, Json]
    effect: Effect
    approval: bool = False
    key_rule: KeyRule | None = None
    """From `@tool(key=...)`."""
    key: str | None = None
    """Its key in the journal. The default is made of the tool's name, the arguments' digest and a repeat count."""
    by_model: bool = False
    """Whether a model made the call. If a `read` tool raises, a model is told, and other callers get the exception."""
    schema: Callable[[], dict[str, Json] | None] = lambda: None
    """Gives the JSON Schema of the arguments, which a reviewer's edit must fit."""
    prepare: Callable[[], Awaitable[None]] | None = None
    """Runs before the intent goes on record, as to reach a server. So a failure or a crash in it leaves no doubt."""
    extras: dict[str, Json] = field(default_factory=dict)
    """What the tool adds to the record beside its result, such as a command's stderr."""
    conversation: str = ""
    """For a call that a program runs by itself, which of its conversations made it. Equal calls count within that."""
    beside: Collection[str] = ()
    """The program's conversations whose calls this one is sure not to repeat."""
    files: str | None = None
    """For a call on a working directory, a digest of the files that it finds. It is part of what the call asks."""
    is_confined: bool = False
    """Whether it can change nothing but the task's own files. Only such a call is made in an eval."""

    @property
    def asked(self) -> list[Json]:
        """What makes two calls of one tool equal."""
        return [self.arguments, *filter(None, [self.files])]


@dataclass(frozen=True)
class ToolResult:
    """What a tool gave. With the format `error` it failed without acting, and `value` has `type` and `message`."""

    value: Json
    format: str = "json"

    @classmethod
    def error(cls, error_type: str, message: str) -> Self:
        """The result of a tool that failed without acting."""
        return cls({"type": error_type, "message": message}, "error")

    def unwrap(self) -> Json:
        """The value. An error is raised, as a `ToolError`."""
        if self.format != "error":
            return self.value
        raise (Rejected if self.value["type"] == "rejected" else ToolError)(self.value["message"])


Invoke: TypeAlias = Callable[[dict[str, Json]], Awaitable[ToolResult]]
"""Runs the tool itself, with the call's arguments or a reviewer's edit of them."""


@dataclass
class ToolCalls:
    """Does all that surrounds an attempt's tool calls: approval, the record of side effects, and unknown outcomes."""

    context: TaskContext
    journal: Journal
    fence: Fence
    tracker: CallTracker
    reviews: Reviews
    ledger: Ledger
    diagnose: Diagnose
    playback: Playback | None = None
    _slots: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(_TOOLS_AT_ONCE))

    async def call(self, call: ToolCall, invoke: Invoke) -> ToolResult:
        """Gives the call's result. If a person must decide first, the caller is suspended."""
        outer_key = IDEMPOTENCY_KEY.get("")
        scope = outer_key or call.conversation
        tool = f"{scope}/{call.name}" if scope else call.name
        request_hash = self.journal.digester.fingerprint(call.name, *call.asked)
        occurrence = self.journal.next_occurrence("tool", tool, request_hash)
        key = fingerprint(self.context.run.lineage, self.context.task.identity, scope, request_hash, occurrence)
        intent = Intent(
            tool=call.name,
            request_hash=request_hash,
            call_key=key[:32],
            idempotency_key=key[:32],
            outer_key=_OUTERMOST_CALL.get() or call.conversation or None,
            beside=call.beside,
        )
        self.ledger.note_asked(intent.call_key)
        top_level = not inside_call()  # a tool's call of another tool must not wait for the slot that its caller holds
        try:
            entry = await self.journal.run(
                call.key or f"{tool}:{request_hash[:12]}.{occurrence}",
                request_hash,
                lambda record: _Invocation(self, call, intent, record, nested=bool(outer_key)).run(invoke, occurrence),
                kind="tool",
                name=call.name,
                pausable=top_level,
                slots=self._slots if top_level and not call.conversation else None,
            )
        except NeedsReview as needed:
            await self.reviews.ask(needed.question)
        if entry.row.format == UNUSABLE and not call.by_model:  # code could catch an exception, and call the tool again
            await self.tracker.end_attempt(RetinueError(entry.value))
        return ToolResult(entry.value, entry.row.format)

    async def other_arguments(self, key: str, asked: dict[str, Json]) -> dict[str, Json] | None:
        """What the finished call under `key` was made with, or None if that is what was asked.

        A reviewer may have edited the arguments, or the call may have got the result of an earlier act.
        """
        row = self.journal.entries[key].row
        note = self.journal.lookup(key + _REPEATS, row.request_hash)
        snapshot = note.row.result if note else row.arguments
        if snapshot == self.journal.digester.digest(encode(asked)):
            return None
        given = (await self.tracker.run_shielded(self.fence.store.snapshot_values([snapshot]))).get(snapshot)
        return None if given == asked else given


@dataclass(frozen=True)
class _Try:
    """What to write to the ledger about a try, if its call is of a `once` tool."""

    state: str
    number: int
    columns: dict[str, Json] = field(default_factory=dict)


class _Invocation:
    """One tool call that is not in the journal."""

    def __init__(self, calls: ToolCalls, call: ToolCall, intent: Intent, record: CallRecord, *, nested: bool) -> None:
        self._calls, self._call, self._record, self._nested = calls, call, record, nested
        self._reason = None if nested else CALL_REASON.get()
        self._clearance = Clearance(
            reader=calls.fence.store,
            ledger=calls.ledger,
            reviews=calls.reviews,
            tracker=calls.tracker,
            intent=intent,
            journal_key=record.row.position,
            arguments=call.arguments,
            reason=self._reason,
            schema=call.schema,
            needs_approval=call.approval and not calls.playback,
        )

    @property
    def _this_try(self) -> int:
        return self._clearance.history.tries + 1

    async def run(self, invoke: Invoke, occurrence: int) -> None:
        if self._calls.playback and await self._play_back(self._calls.playback, occurrence):
            return None
        try:
            outcome = await self._start()
        except ToolError as error:
            error_type = "rejected" if isinstance(error, Rejected) else type(error).__name__
            return self._record_result(ToolResult.error(error_type, str(error)))
        if outcome and outcome.origin and self._call.by_model:
            await self._note_repeated_act(outcome.origin["arguments"])
        return self._record_outcome(outcome) if outcome else await self._invoke(invoke)

    async def _play_back(self, playback: Playback, occurrence: int) -> bool:
        """Gives the call its recorded result, or ends the task. Returns False if the call cannot act, and is to run."""
        call, record = self._call, self._record
        is_live = playback.runs_live(call.effect, is_confined=call.is_confined)
        if is_live and call.is_confined:
            return False
        arguments = None if call.files else call.arguments  # on other files, equal arguments give another result
        found = await playback.tool_call(call.name, arguments, call.asked, occurrence, may_repeat=call.effect != "once")
        if found:
            record.row.arguments = found.arguments
            result = ToolResult(await self._calls.fence.store.snapshot_value(found.result), found.format)
            self._record_result(result, from_record=True)
            record.row.effect = None  # nothing has acted
            return True
        if is_live:
            return False
        error = await playback.missing_call(call.name, call.arguments, call.effect)
        record.set_error(error_ref := record.change.error_ref(type(error).__name__, str(error)))
        self._finish(None, error=error_ref)
        record.row.effect, record.row.replay = None, False
        await self._calls.journal.commit(record)
        return await self._calls.tracker.end_attempt(error)

    async def _note_repeated_act(self, arguments: str | None) -> None:
        """Journals what the earlier act was made with, if that differs, so that every attempt can tell the model."""
        if arguments not in (None, self._calls.journal.digester.digest(encode(self._call.arguments))):
            row, journal = self._record.row, self._calls.journal
            note = journal.new_record(row.position + _REPEATS, row.request_hash, kind="library", name="repeats")
            note.row.result, note.row.reusable = arguments, False
            note.change.retain_snapshots(arguments)
            await journal.commit(note)

    async def _start(self) -> Outcome | None:
        """Returns None once the tool may run, or else the call's result."""
        clearance, once = self._clearance, self._call.effect == "once"
        await clearance.read_approvals(self._call.key_rule, once=once)
        while True:
            if not once:
                clearance.require_approval()
            elif outcome := await clearance.settle_once():
                return outcome
            if self._call.prepare:
                await self._call.prepare()
            self._add_start_event()
            if self._call.effect == "read" or await self._commit_intent():
                return None

    def _add_start_event(self) -> None:
        call, record, arguments = self._call, self._record, self._clearance.arguments
        record.row.started_at = now()
        snapshot, seen_until = record.set_arguments(arguments), self._clearance.history.seen_until
        record.change.event(
            "tool_call_started",
            reasoning=self._reason,
            arguments={"snapshot": snapshot, "summary": self._summary(arguments)},
            key=None if call.effect == "read" else self._clearance.intent.idempotency_key,
            tool=call.name,
            position=record.row.position,
            effect=call.effect,
            ledger=self._set_effect(
                _Try("started", self._this_try, {"seen_until": seen_until and seen_until.isoformat()})
            ),
        )

    async def _commit_intent(self) -> bool:
        """Says, durably, that the tool is about to act. After a crash, an intent with no result is an unknown outcome.

        The database refuses it to an attempt that is superseded or paused, and the tool then never starts. It returns
        False if the ledger has changed since it was read.
        """
        fence = self._calls.fence
        change = self._take_change().only_if("running", attempt=fence.task.attempt, unless_paused=not self._nested)
        state = await fence.store.commit(change)
        if not state.applied and state.is_running(fence.task.attempt) and (self._nested or not state.paused):
            return False
        await fence.apply_state(state)
        return True

    async def _invoke(self, invoke: Invoke) -> None:
        intent, timer = self._clearance.intent, None
        if self._call.effect == "read":
            timer = self._calls.tracker.loop.call_later(_QUICK_READ_SECONDS, self._record_slow_start)
        IDEMPOTENCY_KEY.set(intent.idempotency_key)  # each call runs in a context of its own
        _OUTERMOST_CALL.set(intent.outer_key or intent.call_key)
        try:
            try:
                result = await invoke(self._clearance.arguments)
            except ToolError as error:
                result = ToolResult.error(type(error).__name__, str(error))
            except UnusableResult as error:
                result = self._stand_in(error)
            finally:
                if timer:
                    timer.cancel()
            result = self._store(result)
        except Exception as error:
            await self._record_exception(error)
        else:
            self._record_result(result, _Try("declined" if result.format == "error" else "done", self._this_try))

    def _store(self, result: ToolResult) -> ToolResult:
        """Gives the result as it went on record. Too large a one fails the call, unless a `once` tool has acted."""
        try:
            self._record.set_result(result.value, result.format)
        except (RetinueError, ValueError) as error:
            if self._call.effect != "once" or result.format == "error":
                raise
            result = self._stand_in(error)
            self._record.set_result(result.value, result.format)
        return result

    def _stand_in(self, error: Exception) -> ToolResult:
        text = f"The call of {self._call.name} has taken effect, but its result cannot be used. {str(error)[:1000]}"
        return ToolResult(text, UNUSABLE)

    def _record_slow_start(self) -> None:
        self._calls.fence.store.enqueue(self._take_change().record_even_if_stale())

    def _take_change(self) -> Change:
        """What has been recorded so far, to be committed ahead of the rest."""
        change, self._record.change = self._record.change, self._calls.fence.change()
        return change

    def _record_outcome(self, outcome: Outcome) -> None:
        result, origin = ToolResult(outcome.value, outcome.format), outcome.origin
        if result.format == FILES_FORMAT:  # another run may have stored these
            self._record.change.retain_snapshots(*contents_of(read_changes(result.value)))
        act = None
        if outcome.how == "confirmed":
            act = _Try("done", self._clearance.history.tries)
        elif outcome.how == "same":
            act = _Try("same", self._this_try, {"same_as": origin and origin["key"]})
        if origin:
            self._record.change.retain_snapshots(origin["arguments"])
            self._record_result(result, act, repeated=False, replayed=origin | {"result": None})
        else:
            self._record_result(result, act, confirmed=True)

    def _record_result(self, result: ToolResult, act: _Try | None = None, **remarks: Json) -> None:
        snapshot = self._record.row.result or self._record.set_result(result.value, result.format)
        ref = {"snapshot": snapshot, "summary": self._summary(output_in(result.value, result.format))}
        failed = result.format == "error"
        self._finish(act, **({"error": ref | {"type": result.value["type"]}} if failed else {"result": ref}), **remarks)

    async def _record_exception(self, error: Exception) -> None:
        failure, call, record = self._calls.diagnose(error), self._call, self._record
        error_ref = record.change.error_ref(failure.type, failure.message, failure.traceback)
        record.set_error(error_ref)
        self._finish(_Try("raised", self._this_try), error=error_ref)
        if call.effect == "read" and call.by_model:
            return  # the error is the model's answer, and is replayed like any other
        record.row.replay = False
        await self._calls.journal.commit(record)
        if call.effect == "once":
            self._clearance.ask_whether_it_happened(f"it raised {failure.message[:500]}", self._this_try)
        raise error

    def _set_effect(self, act: _Try | None) -> dict[str, Json] | None:
        """Writes a `once` call's row of the ledger, and returns what its event is to say of that."""
        if act is None or self._call.effect != "once":
            return None
        row, change, intent = self._record.row, self._record.change, self._clearance.intent
        outcome = {} if act.state in ("started", "raised") else {"result": row.result, "format": row.format}
        columns = {"arguments": row.arguments, **outcome, **act.columns}
        return self._calls.ledger.record(change, intent, act.state, act.number, **columns)

    def _finish(self, act: _Try | None, **payload: Json) -> None:
        call, record = self._call, self._record
        row, change = record.row, record.change
        if row.arguments is None:
            record.set_arguments(self._clearance.arguments)
        record.set_reasoning(self._reason)
        row.effect, row.reusable = call.effect, row.format != "error" and not self._clearance.history.outdated
        extras: dict[str, Json] = {name: change.snapshot_ref(value) for name, value in call.extras.items()}
        change.event(
            "tool_call_finished",
            tool=call.name,
            position=row.position,
            ledger=self._set_effect(act),
            **payload,
            **extras,
        )
        change.record_even_if_stale()

    def _summary(self, value: Json) -> str:
        return self._record.change.summary(value)

"""The one way that a tool is called: replayed if it is in the journal, or else approved, called and recorded."""

import asyncio
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import NoReturn, Self, TypeAlias

from retinue.definitions.tools import IDEMPOTENCY_KEY
from retinue.journal.context import TaskContext
from retinue.journal.effects import Intent, effect_history
from retinue.journal.errors import Diagnose, Rejected
from retinue.journal.fence import Fence
from retinue.journal.journal import CallRecord, Journal
from retinue.journal.reviews import Reviews
from retinue.journal.tracker import CallTracker, inside_call
from retinue.storage.change import Change
from retinue.storage.reviews import Question
from retinue.storage.rows import now
from retinue.types.errors import ToolError
from retinue.types.status import Effect, ReviewKind
from retinue.types.values import Json, fingerprint

CALL_REASON: ContextVar[str | None] = ContextVar("retinue.call_reason", default=None)
"""Why the model made the tool call that is under way."""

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
    key: str | None = None
    """Its key in the journal. The default is made of the tool's name, the arguments' digest and a repeat count."""
    by_model: bool = False
    """Whether a model made the call. If a `read` tool raises, a model is told, and other callers get the exception."""
    schema: Callable[[], dict[str, Json] | None] = lambda: None
    """Gives the JSON Schema of the arguments, which a reviewer's edit must fit."""
    extras: dict[str, Json] = field(default_factory=dict)
    """What the tool adds to the record beside its result, such as a command's stderr."""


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
    diagnose: Diagnose
    _slots: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(_TOOLS_AT_ONCE))

    async def call(self, call: ToolCall, invoke: Invoke) -> ToolResult:
        """Gives the call's result. If a person must decide first, the caller is suspended."""
        outer_key = IDEMPOTENCY_KEY.get("")
        tool = f"{outer_key}/{call.name}" if outer_key else call.name
        request_hash = fingerprint(call.name, call.arguments)
        occurrence = self.journal.next_occurrence("tool", tool, request_hash)
        key = fingerprint(self.context.run.lineage, self.context.task.identity, outer_key, request_hash, occurrence)
        intent = Intent(key[:32], tool, request_hash, occurrence)
        top_level = not inside_call()  # a tool's call of another tool must not wait for the slot that its caller holds
        try:
            entry = await self.journal.run(
                call.key or f"{tool}:{request_hash[:12]}.{occurrence}",
                request_hash,
                lambda record: _Invocation(self, call, intent, record, nested=bool(outer_key)).run(invoke),
                kind="tool",
                name=call.name,
                pausable=top_level,
                slots=self._slots if top_level else None,
            )
        except _NeedsReview as needed:
            await self.reviews.ask(needed.question)
        return ToolResult(entry.value, entry.row.format)


class _NeedsReview(Exception):
    """Carries a question out of the call, so that it does not hold a slot while it waits."""

    def __init__(self, question: Question) -> None:
        self.question = question


class _Invocation:
    """One tool call that is not in the journal."""

    def __init__(self, calls: ToolCalls, call: ToolCall, intent: Intent, record: CallRecord, *, nested: bool) -> None:
        self._calls, self._call, self._intent, self._record, self._nested = calls, call, intent, record, nested
        self._arguments = call.arguments
        self._reason = None if nested else CALL_REASON.get()
        self._tries = 0

    async def run(self, invoke: Invoke) -> None:
        calls, call, question = self._calls, self._call, None
        if call.effect == "once":
            store = calls.fence.store
            history = await effect_history(store, calls.context, calls.journal, self._intent)
            self._tries, question = history.tries, history.question
            if done := history.done:
                value = await store.snapshot_value(done.result)
                return self._record_result(ToolResult(value, done.format or "json"), repeated=False)
            if history.outcome_unknown and (result := await self._resolve_unknown_outcome()):
                return self._record_result(result, confirmed=True)

        review_key = f"{self._record.row.position}:approve:{self._intent.request_hash[:8]}"
        if question or call.approval or review_key in calls.reviews.recorded:
            answer = await calls.reviews.answer(review_key)
            if answer is None:
                self._ask(review_key, "tool", question or f"May {call.name} run?", call.schema())
            if answer["decision"] == "reject":
                return self._record_result(ToolResult.error("rejected", str(self._rejection(answer))))
            self._arguments = answer["output"] if answer["edited"] else self._arguments
        return await self._invoke(invoke)

    async def _invoke(self, invoke: Invoke) -> None:
        call, record, timer = self._call, self._record, None
        record.row.started_at = now()
        record.change.event(
            "tool_call_started",
            reasoning=self._reason,
            arguments={"snapshot": record.set_arguments(self._arguments), "summary": self._summary(self._arguments)},
            key=None if call.effect == "read" else self._intent.idempotency_key,
            tool=call.name,
            position=record.row.position,
            effect=call.effect,
        )
        if call.effect == "read":
            timer = self._calls.tracker.loop.call_later(_QUICK_READ_SECONDS, self._record_slow_start)
        else:
            await self._commit_intent()

        IDEMPOTENCY_KEY.set(self._intent.idempotency_key)  # each call runs in a context of its own
        try:
            try:
                result = await invoke(self._arguments)
            except ToolError as error:
                result = ToolResult.error(type(error).__name__, str(error))
            finally:
                if timer:
                    timer.cancel()
            record.set_result(result.value, result.format)  # a result that is too large fails here, like the tool
        except Exception as error:
            await self._record_exception(error)
        else:
            self._record_result(result)

    async def _commit_intent(self) -> None:
        """Says, durably, that the tool is about to act. After a crash, an intent with no result is an unknown outcome.

        The database refuses it to an attempt that is superseded or paused, and the tool then never starts.
        """
        self._tries += 1
        self._set_effect("started")
        attempt = self._calls.context.task.attempt
        change = self._take_change().only_if("running", attempt=attempt, unless_paused=not self._nested)
        await self._calls.fence.commit(change)

    def _record_slow_start(self) -> None:
        self._calls.fence.store.enqueue(self._take_change().record_even_if_stale())

    def _take_change(self) -> Change:
        """What has been recorded so far, to be committed ahead of the rest."""
        change, self._record.change = self._record.change, self._calls.fence.change()
        return change

    async def _resolve_unknown_outcome(self) -> ToolResult | None:
        """The result that a person has confirmed, or None if they want the call made again."""
        answer = await self._calls.reviews.answer(self._unknown_outcome_key())
        if answer is None:
            self._ask_whether_it_happened("its attempt ended before its result was recorded")
        if answer["decision"] == "happened":
            return ToolResult(answer["output"] if answer["edited"] else None)
        if answer["decision"] == "reject":  # an exception could be caught, and the tool then called again
            self._calls.tracker.abort(self._rejection(answer))
            await self._calls.tracker.suspend()
        return None

    def _unknown_outcome_key(self) -> str:
        return f"{self._intent.idempotency_key}:unknown:{self._tries}"

    def _ask_whether_it_happened(self, why: str) -> NoReturn:
        text = f"Did this call of {self._call.name} take effect? It was started, but {why}."
        self._ask(self._unknown_outcome_key(), "unknown_effect", text, None)

    def _ask(self, key: str, kind: ReviewKind, text: str, schema: dict[str, Json] | None) -> NoReturn:
        raise _NeedsReview(
            Question(
                position=key,
                kind=kind,
                question=text,
                schema=schema,
                proposal=self._arguments,
                tool=self._call.name,
                reasoning=self._reason,
            )
        )

    def _rejection(self, answer: dict[str, Json]) -> Rejected:
        return Rejected.from_answer(f"The call of {self._call.name}", answer)

    def _record_result(self, result: ToolResult, **remarks: Json) -> None:
        snapshot = self._record.row.result or self._record.set_result(result.value, result.format)
        failed = result.format == "error"
        self._set_effect("declined" if failed else "done", result=snapshot, format=result.format)
        ref = {"snapshot": snapshot, "summary": self._summary(result.value)}
        self._finish(**({"error": ref | {"type": result.value["type"]}} if failed else {"result": ref}), **remarks)

    async def _record_exception(self, error: Exception) -> None:
        failure, call, record = self._calls.diagnose(error), self._call, self._record
        error_ref = record.change.error_ref(failure.type, failure.message, failure.traceback)
        record.set_error(error_ref)
        self._finish(error=error_ref)
        if call.effect == "read" and call.by_model:
            return  # the error is the model's answer, and is replayed like any other
        record.row.replay = False
        await self._calls.journal.commit(record)
        if call.effect == "once":
            self._ask_whether_it_happened(f"it raised {failure.message[:500]}")
        raise error

    def _set_effect(self, state: str, **outcome: str) -> None:
        intent = self._intent
        if self._call.effect == "once" and (self._tries or state == "done"):
            self._record.change.effect(
                intent.idempotency_key, intent.tool, intent.request_hash, state, self._tries, **outcome
            )

    def _finish(self, **payload: Json) -> None:
        call, record = self._call, self._record
        row, change = record.row, record.change
        if row.arguments is None:
            record.set_arguments(self._arguments)
        record.set_reasoning(self._reason)
        row.effect, row.reusable = call.effect, row.format != "error"
        extras: dict[str, Json] = {name: change.snapshot_ref(value) for name, value in call.extras.items()}
        change.event("tool_call_finished", tool=call.name, position=row.position, **payload, **extras)
        change.record_even_if_stale()

    def _summary(self, value: Json) -> str:
        return self._record.change.summary(value)

"""The one way that a tool is called: replayed if it is in the journal, else approved, called and recorded."""

from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from retinue.agents.failures import Rejected, diagnose
from retinue.definitions.tools import IDEMPOTENCY_KEY
from retinue.journal.effects import Intent, earlier_effects
from retinue.journal.journal import Attempt
from retinue.journal.tracker import in_flight
from retinue.storage.change import Change
from retinue.storage.reviews import Question
from retinue.storage.rows import now
from retinue.types.errors import ToolError
from retinue.types.status import Effect
from retinue.types.values import Json, decode, fingerprint

CALL_REASON: ContextVar[str | None] = ContextVar("retinue.call_reason", default=None)
"""Why the model made the call that is under way."""

_ANNOUNCE_AFTER = 0.25
"""A `read` that is quicker than this records its start and its end in one commit."""


@dataclass(kw_only=True)
class ToolCall:
    name: str
    arguments: dict[str, Json]
    effect: Effect
    approval: bool = False
    position: str | None = None
    """By default, what was called and how often before."""
    for_model: bool = False
    """Whether the error of a `read` is an answer, not an exception."""
    schema: Callable[[], dict[str, Json] | None] = lambda: None
    """Of the arguments, for a reviewer's edit."""
    notes: dict[str, Json] = field(default_factory=dict)
    """What the tool adds to the record beside its result."""


@dataclass(frozen=True)
class Answer:
    value: Json
    format: str = "json"
    """`error` for a tool that failed without acting; `value` then has `type` and `message`."""

    @classmethod
    def error(cls, kind: str, message: str) -> "Answer":
        return cls({"type": kind, "message": message}, "error")

    def unwrap(self) -> Json:
        if self.format != "error":
            return self.value
        raise (Rejected if self.value["type"] == "rejected" else ToolError)(self.value["message"])


Invoke = Callable[[dict[str, Json]], Awaitable[Answer]]


async def call_tool(attempt: Attempt, call: ToolCall, invoke: Invoke) -> Answer:
    calling = _Calling(attempt, call, invoke)
    if entry := attempt.recall(calling.position, calling.intent.basis):
        return Answer(entry.value, entry.row.format)
    if in_flight():  # a tool's call of another tool must not wait for the window that its caller holds
        outcome = await attempt.gate.fly(calling.run())
    else:
        async with attempt.gate.window:
            await attempt.checkpoint()
            outcome = await attempt.gate.fly(calling.run())
    if isinstance(outcome, Question):
        await attempt.ask(outcome)
    return outcome


class _Calling:
    def __init__(self, attempt: Attempt, call: ToolCall, invoke: Invoke) -> None:
        self._attempt, self._call, self._invoke = attempt, call, invoke
        outer = IDEMPOTENCY_KEY.get("")
        tool = f"{outer}/{call.name}" if outer else call.name
        basis = fingerprint(call.name, call.arguments)
        occurrence = attempt.count("tool", tool, basis)
        key = fingerprint(attempt.frozen.lineage, attempt.task.identity, outer, basis, occurrence)[:32]
        self.intent = Intent(key, tool, basis, occurrence)
        self.position = call.position or f"{tool}:{basis[:12]}.{occurrence}"
        self._nested = bool(outer)
        self._arguments = call.arguments
        self._reason = None if outer else CALL_REASON.get()
        self._started_at = now()
        self._tries = 0

    async def run(self) -> Answer | Question:
        attempt, call = self._attempt, self._call
        concern = None
        if call.effect == "once":
            past = await earlier_effects(attempt, self.intent)
            self._tries, concern = past.tries, past.concern
            if past.done is not None:
                body = (await attempt.store.snapshot_bytes([past.done["result"]]))[past.done["result"]]
                return await self._record(attempt.change(), Answer(decode(body), past.done["format"]), repeated=False)
            if past.unknown and (settled := await self._settle_unknown()) is not None:
                return settled

        approval = f"{self.position}:approve:{self.intent.basis[:8]}"
        if concern or call.approval or approval in attempt.reviews:
            answer = await attempt.answered(approval)
            if answer is None:
                return self._question(approval, "tool", concern or f"May {call.name} run?", call.schema())
            if answer["decision"] == "reject":
                refusal = Answer.error("rejected", str(Rejected.of(f"The call of {call.name}", answer)))
                return await self._record(attempt.change(), refusal)
            self._arguments = answer["output"] if answer["edited"] else self._arguments
        return await self._act()

    async def _settle_unknown(self) -> Answer | Question | None:
        """None means that the call is to be made again."""
        question = self._did_it_happen("its attempt ended before its result was recorded")
        answer = await self._attempt.answered(question.position)
        if answer is None:
            return question
        if answer["decision"] == "happened":
            value = answer["output"] if answer["edited"] else None
            return await self._record(self._attempt.change(), Answer(value), confirmed=True)
        if answer["decision"] == "reject":  # past the model and the subagent's `except`, which might call it again
            self._attempt.gate.abort(Rejected.of(f"The call of {self._call.name}", answer))
            await self._attempt.gate.park()
        return None

    def _did_it_happen(self, why: str) -> Question:
        text = f"Did this call of {self._call.name} take effect? It was started, but {why}."
        return self._question(f"{self.intent.key}:unknown:{self._tries}", "unknown_effect", text, None)

    def _question(self, position: str, kind: Any, text: str, schema: dict[str, Json] | None) -> Question:
        about = {"proposal": self._arguments, "tool": self._call.name, "reasoning": self._reason}
        return Question(position=position, kind=kind, question=text, schema=schema, **about)  # type: ignore[arg-type]

    async def _act(self) -> Answer | Question:
        attempt, call = self._attempt, self._call
        self._started_at = now()
        change = attempt.change()
        about = {"tool": call.name, "position": self.position, "effect": call.effect}
        key = None if call.effect == "read" else self.intent.key
        change.event(
            "tool_call_started",
            reasoning=self._reason,
            arguments=change.snapshot_ref(self._arguments),
            key=key,
            **about,
        )
        announcing = None
        if call.effect == "read":

            def announce() -> None:
                nonlocal change
                attempt.store.post(change.record_even_if_stale())
                change = attempt.change()

            announcing = attempt.gate.loop.call_later(_ANNOUNCE_AFTER, announce)
        else:
            self._tries += 1
            change.only_if("running", attempt=attempt.task.attempt, unless_paused=not self._nested)
            await attempt.commit(self._with_effect(change, "started"))
            change = attempt.change()

        IDEMPOTENCY_KEY.set(self.intent.key)  # a flight has a context of its own
        try:
            try:
                answer = await self._invoke(self._arguments)
            except ToolError as error:
                answer = Answer.error(type(error).__name__, str(error))
            finally:
                if announcing:
                    announcing.cancel()
            change.store_snapshot(answer.value)  # a result that is too large fails here, like the tool
        except Exception as error:
            return await self._raised(change, error)
        return await self._record(change, answer)

    async def _raised(self, change: Change, error: Exception) -> Answer | Question:
        failure, call = diagnose(error), self._call
        cause = change.error_ref(failure.type, failure.message, failure.traceback)
        told = call.effect == "read" and call.for_model
        await self._finish(change, cause["snapshot"], "error", replay=told, error=cause)
        if told:
            return Answer.error(failure.type, failure.message)
        if call.effect == "once":
            return self._did_it_happen(f"it raised {failure.message[:500]}")
        raise error

    async def _record(self, change: Change, answer: Answer, **remarks: Json) -> Answer:
        cited = change.snapshot_ref(answer.value)
        failed = answer.format == "error"
        self._with_effect(change, "declined" if failed else "done", result=cited["snapshot"], format=answer.format)
        shown = {"error": cited | {"type": answer.value["type"]}} if failed else {"result": cited}
        await self._finish(change, cited["snapshot"], answer.format, replay=True, **shown, **remarks)
        return answer

    def _with_effect(self, change: Change, state: str, **outcome: str) -> Change:
        intent = self.intent
        if self._call.effect == "once" and (self._tries or state == "done"):
            change.effect(
                key=intent.key, tool=intent.tool, basis=intent.basis, state=state, tries=self._tries, **outcome
            )
        return change

    async def _finish(self, change: Change, snapshot: str, format: str, *, replay: bool, **payload: Json) -> None:
        call = self._call
        row = self._attempt.call(
            position=self.position,
            kind="tool",
            name=call.name,
            request_hash=self.intent.basis,
            effect=call.effect,
            arguments=change.store_snapshot(self._arguments),
            result=snapshot,
            format=format,
            reasoning=change.store_snapshot(self._reason) if self._reason else None,
            replay=replay,
            reusable=format != "error",
            started_at=self._started_at,
        )
        notes: dict[str, Json] = {name: change.snapshot_ref(note) for name, note in call.notes.items()}
        change.call(row).event("tool_call_finished", tool=call.name, position=self.position, **payload, **notes)
        await self._attempt.commit(change.record_even_if_stale())

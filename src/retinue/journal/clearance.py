"""Decides whether a tool call goes ahead, from the ledger of effects and from what reviewers have answered."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import count
from math import inf
from typing import Literal, NoReturn

from retinue.definitions.effect_keys import KeyRule
from retinue.journal.effects import Intent, Ledger, LedgerAnswer
from retinue.journal.errors import Rejected
from retinue.journal.reviews import Reviews
from retinue.journal.tracker import CallTracker
from retinue.storage.reviews import Question
from retinue.storage.rows import EffectRow
from retinue.storage.store import Reader
from retinue.types.values import Json

_POLL_SECONDS = 0.1
_LONGEST_WAIT_SECONDS = 60
"""For another task's try at the same act. After this the attempt suspends, which frees its slot."""


class NeedsReview(Exception):
    """Carries a question out of the call, so that the call does not hold a slot while it waits."""

    def __init__(self, question: Question) -> None:
        self.question = question


@dataclass(frozen=True)
class Outcome:
    """A call's result that was settled without running the tool."""

    how: Literal["replayed", "confirmed", "same"]
    """`confirmed`: a person says that a try of unknown outcome acted. `same`: they say that the call is a repeat."""
    value: Json
    format: str = "json"
    origin: dict[str, Json] | None = None
    """The act that the call repeats, if that is known, as `EffectRow.reference` describes it."""


@dataclass(kw_only=True)
class Clearance:
    """All that must be settled before one call may start."""

    reader: Reader
    ledger: Ledger
    reviews: Reviews
    tracker: CallTracker
    intent: Intent
    journal_key: str
    arguments: dict[str, Json]
    """The call's own, or after `read_approvals` a reviewer's edit of them."""
    reason: str | None
    schema: Callable[[], dict[str, Json] | None]
    needs_approval: bool
    history: LedgerAnswer = field(default_factory=lambda: LedgerAnswer(verdict="new"))
    """What the ledger said last."""
    _next_review_key: str = ""
    _answer: dict[str, Json] | None = None
    _shown: dict[str, Json] = field(default_factory=dict)
    """What the review of `_answer` showed."""

    async def read_approvals(self, key_rule: KeyRule | None, *, once: bool) -> None:
        """Takes up the answers to this call's reviews. It is asked about anew for each doubt that arises later."""
        first = f"{self.journal_key}:approve:{self.intent.request_hash[:8]}"
        for number in count():
            self._next_review_key = key = f"{first}.{number}" if number else first
            if (answer := await self.reviews.answer(key)) is None:
                self.needs_approval |= key in self.reviews.recorded
                self._answer = None if key in self.reviews.recorded else self._answer
                break
            self._answer, self._shown = answer, await self.reviews.subject(key)
            if answer["decision"] == "approve" and answer["edited"]:
                self.arguments = answer["output"]
        if once:
            self.intent = self.ledger.with_key(self.intent, self.arguments, key_rule)

    def require_approval(self) -> None:
        """For a call that the ledger has no doubt about. Raises `NeedsReview` or `Rejected` unless it may start."""
        if self._answer and self._answer["decision"] == "reject":
            raise self._rejection(self._answer)
        if self.needs_approval and not self._answer:
            self._ask(f"May {self.intent.tool} run?")

    async def settle_once(self) -> Outcome | None:
        """Gives a `once` call's result, or None if the tool is to run. It may raise as `require_approval` does."""
        history = await self._look_up()
        if history.verdict == "done" and history.act:
            if outcome := await self._outcome_of("replayed", history.act.reference()):
                return outcome
            history = replace(history, verdict="doubt", question="This call's result is lost. Run it again?")
        if history.verdict == "unknown" and (outcome := await self._resolve_unknown(history)):
            return outcome
        answer = self._answer or {}
        if answer.get("decision") == "happened":
            return await self._repeat(answer)
        # A review from before the ledger has no `doubted_since`, and covers all.
        is_answered = answer and self._shown.get("doubted_since", inf) >= history.doubted_since
        if history.verdict == "doubt" and not is_answered and answer.get("decision") != "reject":
            self._ask(history.question, await self.ledger.earlier_calls(history, self.arguments), history)
        self.require_approval()
        return None

    async def _repeat(self, answer: dict[str, Json]) -> Outcome:
        """The result of a call that a person says is a repeat: the one they gave, or that of the first act shown."""
        first = self._shown["earlier"][0]
        if not answer["edited"]:
            return await self._outcome_of("same", first) or Outcome("same", None, origin=first)
        # A wrong guess at which act they meant would let a true repeat of that act through.
        return Outcome("same", answer["output"], origin=first if self._shown["earlier_count"] == 1 else None)

    async def _look_up(self) -> LedgerAnswer:
        """Waits while another task, perhaps of another run, is in the middle of the same act."""
        while (history := await self.ledger.look_up(self.intent)).verdict == "in_progress":
            if self.tracker.rate_limited_seconds > _LONGEST_WAIT_SECONDS:
                await self.tracker.suspend()
            with self.tracker.rate_limited():
                await asyncio.sleep(_POLL_SECONDS)
        self.history = history
        return history

    async def _outcome_of(self, how: Literal["replayed", "same"], origin: dict[str, Json]) -> Outcome | None:
        values = await self.reader.snapshot_values([origin["result"]])
        return Outcome(how, values[origin["result"]], origin["format"] or "json", origin) if values else None

    async def _resolve_unknown(self, history: LedgerAnswer) -> Outcome | None:
        """The result that a person has confirmed, or None if they want the call made again."""
        answer = await self.reviews.answer(self._unknown_key(history.tries))
        if answer is None:
            raised = history.act and history.act.state == "raised"
            why = "it raised an exception" if raised else "its attempt ended before its result was recorded"
            self.ask_whether_it_happened(why, history.tries, history.act)
        if answer["decision"] == "happened":
            return Outcome("confirmed", answer["output"] if answer["edited"] else None)
        if answer["decision"] == "reject":  # the subagent must not get to call the tool again
            await self.tracker.end_attempt(self._rejection(answer))
        return None

    def ask_whether_it_happened(self, why: str, tries: int, act: EffectRow | None = None) -> NoReturn:
        """Raises `NeedsReview` about a try whose outcome is unknown. `act` is shown if another task made that try."""
        earlier = [act] if act and not self.ledger.is_own(act) else []
        started = "It was started" if tries < 2 else f"It was started again, as call number {tries}"
        raise NeedsReview(
            Question(
                position=self._unknown_key(tries),
                kind="unknown_effect",
                question=f"Did this call of {self.intent.tool} take effect? {started}, but {why}.",
                proposal=self.arguments,
                tool=self.intent.tool,
                reasoning=self.reason,
                earlier=[row.reference() for row in earlier],
                earlier_count=len(earlier),
            )
        )

    def _unknown_key(self, tries: int) -> str:
        return f"{self.intent.idempotency_key}:unknown:{tries}"

    def _ask(self, text: str, earlier: list[EffectRow] | None = None, doubt: LedgerAnswer | None = None) -> NoReturn:
        raise NeedsReview(
            Question(
                position=self._next_review_key,
                kind="tool",
                question=text,
                schema=self.schema(),
                proposal=self.arguments,
                tool=self.intent.tool,
                reasoning=self.reason,
                earlier=[row.reference() for row in earlier or ()],
                earlier_count=doubt.count if doubt else 0,
                doubted_since=doubt.doubted_since if doubt else 0,
            )
        )

    def _rejection(self, answer: dict[str, Json]) -> Rejected:
        return Rejected.from_answer(f"The call of {self.intent.tool}", answer)

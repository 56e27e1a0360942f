"""All that surrounds a request to a model, whichever library sends it: pause, budget, limits, usage and masking."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractContextManager, asynccontextmanager
from dataclasses import dataclass
from datetime import datetime
from functools import partial

from retinue.journal import prices
from retinue.journal.budgets import Budgets, RequestSize, Reservation
from retinue.journal.context import TaskContext
from retinue.journal.drafts import Draft, Drafts
from retinue.journal.errors import Diagnose
from retinue.journal.fence import Fence
from retinue.journal.journal import CallRecord, Entry, Journal
from retinue.journal.playback import Playback
from retinue.journal.prices import TokenUsage
from retinue.journal.written_text import is_turn
from retinue.storage.masking import Masker
from retinue.storage.rows import TaskState, now
from retinue.storage.store import Store
from retinue.types.values import Json


@dataclass(frozen=True, kw_only=True)
class ModelReply:
    """A model's answer, as it goes on record."""

    response: Json
    format: str
    """Of `response`: the library that can read it, and its version."""
    summary: Json
    """What the event shows of the answer."""
    reasoning: str | None
    model: str
    """`model` and `usage` are recorded only if no `ModelRequest` has reported the cost."""
    usage: TokenUsage | None


@dataclass(frozen=True)
class Spend:
    """What one request cost."""

    model: str
    usage: TokenUsage | None
    usd: float | None
    started_at: datetime
    reservation: Reservation | None = None

    def add_to(self, record: CallRecord, *, billed: bool = True) -> dict[str, Json]:
        """Puts the cost into a call's record, and returns the figures for its event.

        Set `billed` if the provider may have charged for a call that reported no usage.
        """
        usage, reservation, row = self.usage, self.reservation, record.row
        row.name, row.started_at, row.usd = self.model, self.started_at, self.usd
        if usage:
            row.input_tokens, row.output_tokens = usage.input_tokens, usage.output_tokens
            row.cached_tokens = usage.cache_read_tokens or 0
        if reservation:
            record.change.settle(reservation.id, row.input_tokens + row.output_tokens or (None if billed else 0))
        return {
            "model": self.model,
            "position": row.position,
            "input_tokens": row.input_tokens,
            "output_tokens": row.output_tokens,
            "cached_tokens": row.cached_tokens or None,
            "reasoning_tokens": (usage and usage.output_reasoning_tokens) or None,
            "usd": self.usd,
            "estimate": reservation and {"tokens": reservation.tokens, "usd": reservation.usd},
        }


@dataclass
class ModelCalls:
    """Journals an attempt's model calls."""

    context: TaskContext
    journal: Journal
    budgets: Budgets
    store: Store
    diagnose: Diagnose
    fence: Fence
    drafts: Drafts
    playback: Playback | None = None
    answered: int = 0
    """How many answers this attempt has had, from the journal or from a model."""

    @property
    def masker(self) -> Masker | None:
        """What a request must pass through before it is sent, if the project masks what models see."""
        return self.store.masker if self.context.config.mask.before_model else None

    def replay(self, key: str, request_hash: str) -> Entry | None:
        """Gives the answer to a call from the journal, if it is there.

        A task never pays twice for its own answer, even if the request has changed, as a date in it may have.
        An answer that was copied from an earlier execution holds only for the same request.
        """
        entry = self.journal.replayable(key, request_hash)
        self.answered += entry is not None
        return entry

    async def call(
        self,
        key: str,
        request_hash: str,
        request: Json,
        ask: Callable[["ModelCall"], Awaitable[ModelReply]],
        *,
        is_first: bool = False,
    ) -> Entry:
        """Gives the recorded answer, or has `ask` get one. If the task is paused, the caller is suspended.

        `request` is what is new to the model, as it goes on record. If the call `is_first` in its conversation, the
        record of a failure has that too. A replay of an export compares it with the recorded one, and asks no model.
        """
        call = ModelCall(self, key, request, is_first)
        if self.playback and self.playback.is_replay:
            ask = partial(_replayed_reply, self.playback, request_hash)

        async def work(record: CallRecord) -> None:
            reply, change = await ask(call), record.change.record_even_if_stale()
            record.set_reasoning(reply.reasoning)
            spend = call.spend or Spend(reply.model, reply.usage, None, record.row.started_at)
            change.event(
                "model_call_finished",
                reasoning=reply.reasoning,
                **spend.add_to(record),
                request={"snapshot": record.set_arguments(call.request)},
                response={
                    "snapshot": record.set_result(reply.response, reply.format),
                    "summary": change.summary(reply.summary),
                },
            )

        if entry := self.replay(key, request_hash):
            return entry
        entry = await self.journal.run(key, request_hash, work, kind="model", pausable=True)
        self.answered += 1
        if call.spend and call.spend.reservation:
            self.budgets.notify_settled()
        return entry


async def _replayed_reply(playback: Playback, request_hash: str, call: "ModelCall") -> ModelReply:
    compared = call.request if is_turn(call.key) else None  # a summary or embeddings go by their hash alone
    row, call.request, answer = await playback.model_call(call.key, request_hash, compared)
    return ModelReply(
        response=answer,
        format=row.format,
        summary="As recorded.",
        reasoning=None,
        model=row.name,
        usage=None,
    )


@dataclass
class ModelCall:
    """One entry of the journal in the making. It takes several requests if a model fails and its fallback is asked."""

    calls: ModelCalls
    key: str
    request: Json = None
    is_first: bool = False
    """This and `request` are as given to `ModelCalls.call`."""
    spend: Spend | None = None
    """The cost of the request whose answer was accepted."""

    def wants_stream(self, model: str) -> bool:
        """Whether that model should be asked for a stream: if someone listens, unless `retinue.yaml` says otherwise."""
        calls = self.calls
        if (stated := calls.context.config.models.get(model)) and stated.stream is not None:
            return stated.stream and is_turn(self.key)
        return calls.drafts.is_wanted(calls.context.task, calls.fence.listener) and is_turn(self.key)

    def draft(self) -> AbstractContextManager[Draft]:
        """Takes the reply to one request while its stream is read, and passes it on if someone listens."""
        return self.calls.drafts.open(self.calls.context.task, self.key, self.calls.fence.listener)


class ModelRequest:
    """A request to one model. It is sent within `sending`, and its answer is then accepted or rejected."""

    def __init__(self, call: ModelCall, model: str, measure: Callable[[], RequestSize]) -> None:
        """`measure` should err high. It is called only under a budget or a limit."""
        self._call, self._calls, self._model, self._measure = call, call.calls, model, measure
        self._outgrew_share_key = f"{call.key}:outgrew_share"
        self._reservation: Reservation | None = None
        self._started_at = now()

    @asynccontextmanager
    async def sending(self) -> AsyncIterator[int | None]:
        """Reserves what the request may cost, and records it if it fails.

        Yields the number of tokens that the answer must keep to, or None if no budget applies.
        """
        budgets = self._calls.budgets
        if budgets.apply_to(self._model):
            size = self._measure()
            may_share = not (size.has_own_limit or self._outgrew_share_key in self._calls.journal.entries)
            self._reservation = await budgets.reserve(self._model, size, may_share=may_share)
        self._started_at = now()
        try:
            yield self._reservation.output_tokens if self._reservation and budgets.has_ceiling else None
        except (Exception, asyncio.CancelledError) as error:
            committed = self._record_failure(error, None)
            if isinstance(error, Exception):
                await committed
            raise

    def accept(self, usage: TokenUsage) -> None:
        """Makes this request's answer the call's."""
        self._call.spend = self._spend(usage)

    def is_used_up(self, usage: TokenUsage) -> bool:
        """Whether it was the reservation that cut an answer off. One that ends well short met the server's limit."""
        return self._reservation is not None and not 0 < usage.output_tokens < 0.9 * self._reservation.output_tokens

    async def reject(self, error: Exception, usage: TokenUsage, *, cut_off: bool) -> None:
        """Records an answer that was paid for and cannot be used, and raises `error`.

        It returns instead if the answer outgrew its share of a budget. The request is then to be sent again.
        """
        await self._record_failure(error, usage)
        reservation = self._reservation
        if not (cut_off and reservation and self.is_used_up(usage)):
            raise error
        if reservation.shortfall:
            await self._calls.budgets.run_out(reservation.shortfall)
        if not reservation.share:
            raise error
        # It goes in the journal, since the wait for the whole budget may outlast this attempt.
        await self._calls.journal.note(self._outgrew_share_key, "", "outgrew_share", reservation.share)

    def _spend(self, usage: TokenUsage | None) -> Spend:
        usd = prices.cost(self._calls.context.config, self._model, usage)
        return Spend(self._model, usage, usd, self._started_at, self._reservation)

    def _record_failure(self, error: BaseException, usage: TokenUsage | None) -> "asyncio.Future[TaskState]":
        calls = self._calls
        failure, record = calls.diagnose(error), calls.journal.new_record(self._call.key, "", kind="model", name="")
        error_ref = record.change.error_ref(failure.type, failure.message)
        record.set_error(error_ref)
        record.row.replay = False
        figures = self._spend(usage).add_to(record, billed=failure.maybe_billed)
        if self._call.is_first:
            figures["request"] = {"snapshot": record.set_arguments(self._call.request)}
        record.change.event("model_call_failed", error=error_ref, **figures).record_even_if_stale()
        committed = calls.store.enqueue(record.finished_change())
        committed.add_done_callback(lambda _: calls.budgets.notify_settled())
        return committed

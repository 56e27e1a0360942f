"""Wraps each real model: takes a permit, counts the spend, and refuses an answer that is empty or cut off."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Self

from pydantic_ai import ModelAPIError, ModelHTTPError, ModelMessage, ModelResponse, RequestUsage, TextPart, ThinkingPart
from pydantic_ai.models import Model, ModelRequestParameters, StreamedResponse
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.settings import ModelSettings

from retinue.agents.failures import diagnose
from retinue.agents.pydantic_ai import transcript
from retinue.journal import prices
from retinue.journal.journal import CURRENT, Attempt
from retinue.journal.reservations import Permit
from retinue.storage.change import Change
from retinue.storage.rows import CallRow, now
from retinue.types.values import Json

_OUTPUT_CAP = 4096
"""Under a budget or a limit, `max_tokens` for a model that sets none. An answer that needs more is asked for again."""
_LARGEST_CAP = 65_536


@dataclass(frozen=True)
class Spend:
    model: str
    usage: RequestUsage
    usd: float | None
    started_at: datetime
    permit: Permit | None = None

    def book(self, change: Change, row: CallRow, *, billed: bool = False) -> dict[str, Json]:
        """Adds the call to `change`, and returns its figures for an event. `billed`: perhaps, though no usage came."""
        usage, permit = self.usage, self.permit
        row.name, row.started_at, row.usd = self.model, self.started_at, self.usd
        row.input_tokens, row.output_tokens = usage.input_tokens, usage.output_tokens
        change.call(row)
        if permit:
            change.settle(permit.permit_id, usage.total_tokens or (None if billed else 0))
        return {
            "model": self.model,
            "position": row.position,
            "input_tokens": usage.input_tokens,
            "output_tokens": usage.output_tokens,
            "cached_tokens": usage.cache_read_tokens or None,
            "reasoning_tokens": usage.output_reasoning_tokens or None,
            "usd": self.usd,
            "estimate": permit and {"tokens": permit.input_tokens + permit.output_tokens, "usd": permit.usd},
        }


@dataclass
class Tab:
    """One journaled request. Whichever model answers it leaves its spend here."""

    position: str
    spend: Spend | None = None


TAB: ContextVar[Tab] = ContextVar("retinue.tab")


class UnusableAnswer(ModelAPIError):
    """As a `ModelAPIError`, it moves on to a fallback model."""


class Metered(WrapperModel):
    def __init__(self, wrapped: Model, name: str) -> None:
        super().__init__(wrapped)
        self._name = name

    async def __aenter__(self) -> Self:
        return self  # entering and leaving would close the connections after every run

    async def __aexit__(self, *_: object) -> None:
        return None

    async def request(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
    ) -> ModelResponse:
        call = _Call(self._name, self.wrapped, messages, model_settings, model_request_parameters)
        while True:
            async with call.permitted() as arguments:
                response = await self.wrapped.request(*arguments)
            if await call.accept(response):
                return response

    @asynccontextmanager
    async def request_stream(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
        run_context: Any = None,
    ) -> AsyncIterator[StreamedResponse]:
        call = _Call(self._name, self.wrapped, messages, model_settings, model_request_parameters, cap=_OUTPUT_CAP * 4)
        async with call.permitted() as arguments, self.wrapped.request_stream(*arguments, run_context) as stream:
            yield stream
        if not await call.accept(stream.get()):
            raise UnusableAnswer(self._name, "The streamed answer was cut off. Set the model's max_tokens higher.")


class _Call:
    def __init__(
        self,
        name: str,
        model: Model,
        messages: list[ModelMessage],
        settings: ModelSettings | None,
        parameters: ModelRequestParameters,
        cap: int = _OUTPUT_CAP,
    ) -> None:
        self._attempt: Attempt = CURRENT.get()
        self._config = self._attempt.runtime.settings.config
        self._permits = self._attempt.runtime.models.permits
        self._name, self._settings, self._cap = name, settings, cap
        self._own_cap = (settings or {}).get("max_tokens") or (model.settings or {}).get("max_tokens")
        if self._config.mask.before_model:
            messages, parameters = transcript.masked(self._attempt.store.masker, messages, parameters)
        self._messages, self._parameters = messages, parameters
        self._permit: Permit | None = None
        self._started_at = now()

    @asynccontextmanager
    async def permitted(self) -> AsyncIterator[tuple[list[ModelMessage], ModelSettings | None, ModelRequestParameters]]:
        attempt, settings = self._attempt, self._settings
        if self._permits.needed(attempt, self._name):
            estimate = transcript.most_tokens(self._messages, self._parameters)
            self._permit = await self._permits.take(attempt, self._name, estimate, self._own_cap or self._cap)
            settings = {**(settings or {}), "max_tokens": self._permit.output_tokens}
        self._started_at = now()
        try:
            yield self._messages, settings, self._parameters
        except (Exception, asyncio.CancelledError) as error:
            if prices.is_local(self._name) and isinstance(error, ModelAPIError):
                attempt.runtime.models.forget(self._name)
            written = self._write_off(error, RequestUsage(), billed=not isinstance(error, ModelHTTPError))
            if isinstance(error, Exception):
                await written
            raise

    async def accept(self, response: ModelResponse) -> bool:
        """False if it was only our own cap that cut the answer off, and a higher one is worth trying."""
        cut = response.finish_reason == "length"
        said = [part for part in response.parts if not isinstance(part, ThinkingPart)]
        if cut:
            fault = "The answer was cut off at its token limit. Raise the model's max_tokens, or ask for less."
        elif response.finish_reason == "content_filter":
            fault = "The provider's content filter stopped the answer."
        elif response.state != "suspended" and all(isinstance(p, TextPart) and not p.content.strip() for p in said):
            fault = "The model returned nothing."
        else:
            TAB.get().spend = self._spend(response.usage)
            return True
        error = UnusableAnswer(self._name, fault)
        await self._write_off(error, response.usage, billed=True)
        if cut and self._permit and self._permit.shortfall:
            self._attempt.waits.shortfall = self._permit.shortfall
            await self._attempt.gate.park()
        if cut and self._permit and not self._own_cap and self._permit.output_tokens == self._cap < _LARGEST_CAP:
            self._cap *= 4
            return False
        raise error

    def _spend(self, usage: RequestUsage) -> Spend:
        return Spend(self._name, usage, prices.cost(self._config, self._name, usage), self._started_at, self._permit)

    def _write_off(self, error: BaseException, usage: RequestUsage, *, billed: bool) -> "asyncio.Future[Any]":
        change, failure = self._attempt.change().record_even_if_stale(), diagnose(error)
        cause = change.error_ref(failure.type, failure.message)
        row = self._attempt.call(position=TAB.get().position, kind="model", name="", replay=False)
        row.result, row.format = cause["snapshot"], "error"
        change.event("model_call_failed", error=cause, **self._spend(usage).book(change, row, billed=billed))
        written = self._attempt.store.post(change)
        written.add_done_callback(lambda _: self._permits.settled())
        return written

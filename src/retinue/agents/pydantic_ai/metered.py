"""Wraps each real model, so that its requests are masked, reserved and counted, and unusable answers are refused."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from contextvars import ContextVar
from typing import Any, Self

from pydantic_ai import ModelAPIError, ModelMessage, ModelResponse, TextPart, ThinkingPart
from pydantic_ai.models import Model, ModelRequestParameters, StreamedResponse
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.settings import ModelSettings

from retinue.agents.pydantic_ai import transcript
from retinue.agents.pydantic_ai.causes import sorted_by_cause
from retinue.agents.pydantic_ai.model_failures import UnusableAnswer, stopped_answer
from retinue.agents.pydantic_ai.output_schemas import without_strict_loss
from retinue.agents.pydantic_ai.tool_names import ProviderToolNames
from retinue.journal.model_calls import DEFAULT_MAX_TOKENS, ModelCall, ModelRequest

MODEL_CALL: ContextVar[ModelCall] = ContextVar("retinue.model_call")
"""The call in the journal that a request belongs to. Tasks share their models, so a model cannot hold it."""


class MeteredModel(WrapperModel):
    """Sends each request of a model through the journal's `ModelRequest`."""

    def __init__(self, wrapped: Model, name: str, on_api_error: Callable[[str], None]) -> None:
        super().__init__(wrapped)
        self._name, self._on_api_error = name, on_api_error
        self._sender = ProviderToolNames(wrapped)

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
        """Asks again, with room for more, if only Retinue's own `max_tokens` cut the answer off."""
        messages, parameters = _masked(messages, without_strict_loss(self.model_name, model_request_parameters))
        request = self._new_request(messages, model_settings, parameters, DEFAULT_MAX_TOKENS)
        while True:
            async with self._sending(request, model_settings) as settings:
                response = await self._sender.request(messages, settings, parameters)
            if await self._is_accepted(request, response):
                return response

    @asynccontextmanager
    async def request_stream(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
        run_context: Any = None,
    ) -> AsyncIterator[StreamedResponse]:
        """A stream cannot be asked for again, so it gets more room from the start."""
        messages, parameters = _masked(messages, without_strict_loss(self.model_name, model_request_parameters))
        request = self._new_request(messages, model_settings, parameters, DEFAULT_MAX_TOKENS * 4)
        async with (
            self._sending(request, model_settings) as settings,
            self._sender.request_stream(messages, settings, parameters, run_context) as stream,
        ):
            yield stream
        if not await self._is_accepted(request, stream.get()):
            raise UnusableAnswer(self._name, "The streamed answer was cut off. Set the model's max_tokens higher.")

    def _new_request(
        self,
        messages: list[ModelMessage],
        settings: ModelSettings | None,
        parameters: ModelRequestParameters,
        default_max_tokens: int,
    ) -> ModelRequest:
        max_tokens = (settings or {}).get("max_tokens") or (self.wrapped.settings or {}).get("max_tokens")
        return ModelRequest(
            MODEL_CALL.get(),
            self._name,
            lambda: transcript.most_input_tokens(messages, parameters),
            max_tokens,
            default_max_tokens,
        )

    @asynccontextmanager
    async def _sending(
        self, request: ModelRequest, settings: ModelSettings | None
    ) -> AsyncIterator[ModelSettings | None]:
        async with request.sending() as max_tokens:
            try:
                with sorted_by_cause(self._name):
                    yield {**(settings or {}), "max_tokens": max_tokens} if max_tokens else settings
            except ModelAPIError:
                self._on_api_error(self._name)
                raise

    async def _is_accepted(self, request: ModelRequest, response: ModelResponse) -> bool:
        if error := stopped_answer(self._name, response):
            await request.reject(error, response.usage, cut_off=False)
        cut_off = response.finish_reason == "length"
        said = [part for part in response.parts if not isinstance(part, ThinkingPart)]
        if cut_off:
            fault = "The answer was cut off at its token limit. Raise `max_tokens` in `settings`, or ask for less."
        elif response.state != "suspended" and all(isinstance(p, TextPart) and not p.content.strip() for p in said):
            fault = "The model returned nothing."
        else:
            request.accept(response.usage)
            return True
        await request.reject(UnusableAnswer(self._name, fault), response.usage, cut_off=cut_off)
        return False


def _masked(
    messages: list[ModelMessage], parameters: ModelRequestParameters
) -> tuple[list[ModelMessage], ModelRequestParameters]:
    masker = MODEL_CALL.get().calls.masker
    return transcript.masked(masker, messages, parameters) if masker else (messages, parameters)

"""Wraps each real model, so that its requests are masked, reserved and counted, and unusable answers are refused."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from contextvars import ContextVar
from typing import Any, Self

from pydantic_ai import ModelAPIError, ModelMessage, ModelRequestRejectedError, ModelResponse, TextPart, ThinkingPart
from pydantic_ai.models import Model, ModelRequestParameters, StreamedResponse
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.settings import ModelSettings

from retinue.agents.pydantic_ai import transcript
from retinue.agents.pydantic_ai.answer_length import AnswerLength, ServerLimits
from retinue.agents.pydantic_ai.causes import sorted_by_cause
from retinue.agents.pydantic_ai.model_failures import UnusableAnswer, stopped_answer
from retinue.agents.pydantic_ai.output_schemas import without_strict_loss
from retinue.agents.pydantic_ai.streaming import StreamingModel
from retinue.agents.pydantic_ai.tool_names import ProviderToolNames
from retinue.journal.model_calls import ModelCall, ModelRequest
from retinue.types.config import ProjectConfig

MODEL_CALL: ContextVar[ModelCall] = ContextVar("retinue.model_call")
"""The call in the journal that a request belongs to. Tasks share their models, so a model cannot hold it."""


class MeteredModel(WrapperModel):
    """Sends each request of a model through the journal's `ModelRequest`."""

    def __init__(self, wrapped: Model, name: str, on_api_error: Callable[[str], None]) -> None:
        super().__init__(wrapped)
        self._name, self._on_api_error = name, on_api_error
        self._sender = ProviderToolNames(StreamingModel(wrapped, name, MODEL_CALL.get))
        self._server = ServerLimits.of(wrapped)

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
        """Asks again if only a limit that Retinue added was in the way."""
        messages, parameters = _masked(messages, without_strict_loss(self.model_name, model_request_parameters))
        request, length = self._new_request(messages, model_settings, parameters)
        while True:
            response = None
            async with self._sending(request, length) as settings:
                response = await self._sender.request(messages, settings, parameters)
                length.confirm()
            if response and await self._is_accepted(request, response):
                return response

    @asynccontextmanager
    async def request_stream(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
        run_context: Any = None,
    ) -> AsyncIterator[StreamedResponse]:
        """Once a stream has begun it cannot be asked for again. That is left to the next attempt."""
        messages, parameters = _masked(messages, without_strict_loss(self.model_name, model_request_parameters))
        request, length = self._new_request(messages, model_settings, parameters)
        stream = None
        while stream is None:
            async with (
                self._sending(request, length) as settings,
                self._sender.request_stream(messages, settings, parameters, run_context) as stream,
            ):
                length.confirm()
                yield stream
        if not await self._is_accepted(request, stream.get()):
            raise UnusableAnswer(self._name, "The streamed answer outgrew its share of the budget.")

    def context_tokens(self, config: ProjectConfig) -> int | None:
        """The tokens that the model's context holds, if `retinue.yaml` or pydantic-ai knows."""
        stated = config.models.get(self._name)
        return (stated and stated.context_tokens) or self.wrapped.context_window

    def _new_request(
        self, messages: list[ModelMessage], settings: ModelSettings | None, parameters: ModelRequestParameters
    ) -> tuple[ModelRequest, AnswerLength]:
        if not self.wrapped.profile.get("supports_image_input", True) and transcript.prompts_have_images(messages):
            raise ModelRequestRejectedError(
                self._name, f"The model {self._name} cannot see images. Choose one that can."
            )
        call, settings = MODEL_CALL.get(), self._with_caching(settings, parameters)
        length = AnswerLength(self.wrapped, self._server, settings, self.context_tokens(call.calls.context.config))
        request = ModelRequest(
            call, self._name, lambda: length.size(transcript.most_input_tokens(messages, parameters, self._name))
        )
        return request, length

    def _with_caching(self, settings: ModelSettings | None, parameters: ModelRequestParameters) -> ModelSettings | None:
        """Asks for prompt caching, unless the settings say otherwise. OpenAI caches without being asked.

        A write to the cache costs extra. With no tool to call there is seldom a second turn, so then only the
        instructions are cached, which other tasks share.
        """
        if self.system in ("openai", "azure") or "cache" in {**(self.wrapped.settings or {}), **(settings or {})}:
            return settings
        return {**(settings or {}), "cache": {"messages": bool(parameters.function_tools)}}

    @asynccontextmanager
    async def _sending(self, request: ModelRequest, length: AnswerLength) -> AsyncIterator[ModelSettings | None]:
        """Swallows a refusal of the limit that `length` added, once it is on record."""
        try:
            async with request.sending() as reserved:
                with sorted_by_cause(self._name):
                    yield length.settings(reserved)
        except ModelAPIError as error:
            if not length.learn_from(error):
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

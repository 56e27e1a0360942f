"""The `local` model, as pydantic-ai calls it."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import httpx2
from openai import AsyncOpenAI
from pydantic_ai.messages import ModelMessage, ModelResponse, ToolReturnPart
from pydantic_ai.models import CompletedStreamedResponse, Model, ModelRequestParameters, StreamedResponse
from pydantic_ai.models.ollama import OllamaModel
from pydantic_ai.profiles import ModelProfile
from pydantic_ai.profiles.openai import OpenAIJsonSchemaTransformer
from pydantic_ai.providers.ollama import OllamaProvider
from pydantic_ai.settings import ModelSettings

if TYPE_CHECKING:
    from retinue.embedded import LocalModel


def local_chat_model(local: "LocalModel") -> Model:
    """A client for the embedded Ollama server, set up for what a small model can do."""
    client = AsyncOpenAI(
        base_url=local.base_url,
        api_key="unused",  # or the client would send OPENAI_API_KEY
        max_retries=0,  # a task's attempts are the only retries
        http_client=httpx2.AsyncClient(trust_env=False, timeout=None),  # no proxy; the task has its own timeout
    )
    return _SmallModel(
        local.name,
        provider=OllamaProvider(openai_client=client),
        # A small model seldom calls an output tool, while Ollama holds native output to the schema as it decodes.
        profile=ModelProfile(
            default_structured_output_mode="native",
            supports_image_input=not local.is_text_only,
            json_schema_transformer=_Tenths,
            context_window=local.context_tokens,  # Ollama refuses no request for its length, but drops the start
        ),
        settings=ModelSettings(temperature=0),  # at Ollama's default of 1 it invents figures
    )


class _Tenths(OpenAIJsonSchemaTransformer):
    """Offers a number from 0 to 1, such as a confidence, as a choice: Ollama ignores a fraction's bounds."""

    def transform(self, schema: dict[str, Any]) -> dict[str, Any]:
        if (schema.get("type"), schema.get("minimum"), schema.get("maximum")) == ("number", 0, 1):
            schema.setdefault("enum", [tenth / 10 for tenth in range(11)])
        return super().transform(schema)


class _SmallModel(OllamaModel):
    """Offers tools until one has answered, and only then holds the model to the output's schema.

    Decoding to a schema rules a tool call out, so the two cannot share a request.
    """

    async def request(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
    ) -> ModelResponse:
        asked = model_request_parameters
        if single := _single_request(messages, asked):
            return await super().request(messages, model_settings, single)
        tools_only = replace(asked, output_mode="text", output_object=None, output_tools=[], allow_text_output=True)
        first = await super().request(messages, model_settings, tools_only)
        if first.tool_calls:
            return first
        second = await super().request(messages, model_settings, replace(asked, function_tools=[]))
        return replace(second, usage=first.usage + second.usage)

    @asynccontextmanager
    async def request_stream(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
        run_context: Any = None,
    ) -> AsyncIterator[StreamedResponse]:
        """A turn that may take two requests comes once it is whole."""
        asked = model_request_parameters
        if single := _single_request(messages, asked):
            async with super().request_stream(messages, model_settings, single, run_context) as stream:
                yield stream
        else:
            response = await self.request(messages, model_settings, asked)
            yield CompletedStreamedResponse(response, model_request_parameters=asked, replay_events=True)


def _single_request(messages: list[ModelMessage], asked: ModelRequestParameters) -> ModelRequestParameters | None:
    """The parameters of a turn's only request, or None if its tools must first be offered by themselves."""
    if not (asked.function_tools and asked.output_object and asked.output_mode in ("auto", "native")):
        return asked
    has_result = any(isinstance(part, ToolReturnPart) for message in messages for part in message.parts)
    return replace(asked, function_tools=[]) if has_result else None

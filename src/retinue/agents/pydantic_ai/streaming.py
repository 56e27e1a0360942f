"""Asks a model for a stream while someone listens, and gives its caller the whole response as usual.

Listening must not break a run. So a server that refuses streams, or is bad at them, is asked without one.
"""

import time
from collections.abc import Callable

from pydantic_ai import ModelAPIError, ModelHTTPError, ModelMessage, ModelResponse, UnexpectedModelBehavior
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.settings import ModelSettings

from retinue.journal.model_calls import ModelCall

_MOST_FAULTS = 2
"""Broken streams in a row. After that many, the model is asked without one for a while."""
_REST_SECONDS = 300


class StreamingModel(WrapperModel):
    """A model whose replies can be read while they are written."""

    def __init__(self, wrapped: Model, name: str, current_call: Callable[[], ModelCall]) -> None:
        super().__init__(wrapped)
        self._name, self._current_call = name, current_call
        self._faults = 0
        self._rests_until = 0 if _streams_alike(wrapped) else float("inf")

    async def request(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
    ) -> ModelResponse:
        """With no listener, this is the model's own `request`."""
        request = messages, model_settings, model_request_parameters
        if self._current_call().wants_stream(self._name) and time.monotonic() >= self._rests_until:
            try:
                return await self._read_stream(*request)
            except ModelHTTPError as error:
                if error.status_code not in (400, 403, 422, 501) or "stream" not in str(error).lower():
                    raise
                self._count_faults(_MOST_FAULTS)
            except (ModelAPIError, UnexpectedModelBehavior):
                self._count_faults(1)
                raise
        return await self.wrapped.request(*request)

    async def _read_stream(
        self, messages: list[ModelMessage], settings: ModelSettings | None, parameters: ModelRequestParameters
    ) -> ModelResponse:
        with self._current_call().draft() as draft:
            async with self.wrapped.request_stream(messages, settings, parameters) as stream:
                async for _ in stream:
                    draft.grew(lambda: map(vars, stream.get().parts))
        response = stream.get()
        if response.state == "incomplete":
            self._count_faults(1)
        elif not response.usage.total_tokens:  # budgets need the count, which some servers leave out of a stream
            self._count_faults(_MOST_FAULTS)
        else:
            self._faults = 0
        return response

    def _count_faults(self, count: int) -> None:
        self._faults += count
        if self._faults >= _MOST_FAULTS:
            self._faults, self._rests_until = 0, time.monotonic() + _REST_SECONDS


def _streams_alike(model: Model) -> bool:
    """Whether a stream goes through the same code as a request. A subclass that overrides only `request` would not."""
    first = next(cls for cls in type(model).__mro__ if vars(cls).keys() & {"request", "request_stream"})
    if "request_stream" not in vars(first) or getattr(model, "stream_function", True) is None:
        return False
    return _streams_alike(model.wrapped) if isinstance(model, WrapperModel) else True

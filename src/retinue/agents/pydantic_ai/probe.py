"""Makes one small call to a model, outside any run, to see whether it can be used."""

import asyncio
from contextlib import nullcontext

from pydantic_ai import ModelRequest
from pydantic_ai.direct import model_request
from pydantic_ai.models import Model
from pydantic_ai.settings import ModelSettings

from retinue.agents.pydantic_ai.causes import sorted_by_cause
from retinue.agents.pydantic_ai.model_failures import stopped_answer
from retinue.agents.pydantic_ai.providers import named_model, prepare_client
from retinue.settings import Settings
from retinue.types.errors import RetinueError

_ANSWER_SECONDS = 60
_MAX_TOKENS = 256


async def probe_model(given: str | Model, model_settings: ModelSettings | None, settings: Settings) -> None:
    """Raises what a task would meet. `given` is a name, or an Agent's own model, whose connections stay open."""
    name, model = (given, named_model(given, settings)) if isinstance(given, str) else (given.model_id, given)
    prepare_client(model)
    if not (model_settings or model.settings):  # a thinking budget among them could be more than this limit
        model_settings = ModelSettings(max_tokens=_MAX_TOKENS)
    question = ModelRequest.user_text_prompt("Answer with the one word OK.")
    try:
        async with asyncio.timeout(_ANSWER_SECONDS), nullcontext() if model is given else model:
            with sorted_by_cause(name):
                response = await model_request(model, [question], model_settings=model_settings)
    except TimeoutError:
        raise RetinueError(f"It gave no answer in {_ANSWER_SECONDS} s.") from None
    if error := stopped_answer(name, response):
        raise error

"""Spares OpenAI's SDK a walk through a long conversation, which it would otherwise repeat at every turn.

The SDK compares each message with its type annotations, to convert dates, files and models to JSON. That is half of
what an earlier turn adds to the cost of a request, and changes nothing in messages that are JSON already. What is
given as `extra_body` goes into the request without that walk.
"""

import json
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from pydantic_ai.models import Model

_SHORT_MESSAGES = 20
"""Up to this many the walk costs little, so they go the usual way."""


def speed_up_long_requests(model: Model) -> None:
    """Applies to every provider that is reached through OpenAI's SDK. The bytes of a request stay the same."""
    if not type(getattr(model, "client", None)).__module__.startswith("openai"):
        return
    from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel

    api: Any
    if isinstance(model, OpenAIChatModel):
        api, field = model.client.chat.completions, "messages"
    elif isinstance(model, OpenAIResponsesModel):
        api, field = model.client.responses, "input"
    else:
        return
    if "create" not in vars(api):  # several models may share a client
        api.create = partial(_create, api.create, field)


async def _create(create: Callable[..., Awaitable[Any]], field: str, /, **request: Any) -> Any:
    messages = request.get(field)
    if isinstance(messages, list) and len(messages) > _SHORT_MESSAGES and _is_json(messages):
        request |= {field: messages[-1:], "extra_body": {field: messages, **(request.get("extra_body") or {})}}
    return await create(**request)


def _is_json(value: object) -> bool:
    try:
        json.dumps(value)
    except TypeError:
        return False
    return True

"""A long conversation reaches a provider as it would without our shortcut, and the SDK walks through less of it."""

import asyncio
import json

import pytest
from openai._utils import _transform
from openai.types.chat import ChatCompletionMessage
from pydantic_ai import BinaryContent, ModelRequest, ModelResponse, ToolCallPart, ToolReturnPart, UserPromptPart
from pydantic_ai.direct import model_request
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.providers.openai import OpenAIProvider

from retinue.agents.pydantic_ai.providers import prepare_client
from retinue.testing import ScriptedModel


@pytest.fixture
def server():
    server = ScriptedModel()
    server.script = lambda ask: "fine"
    yield server
    server.close()


def connect(server, kind, *, prepared):
    model = kind("scripted", provider=OpenAIProvider(base_url=f"{server.url}/v1", api_key="k"))
    if prepared:
        prepare_client(model)
    return model


def conversation(turns):
    messages = [ModelRequest([UserPromptPart(["Zähle.", BinaryContent(b"\x89PNG", media_type="image/png")])])]
    for turn in range(turns):
        messages.append(ModelResponse([ToolCallPart("count", {"number": turn}, f"call_{turn}")]))
        messages.append(ModelRequest([ToolReturnPart("count", {"next": turn + 1}, f"call_{turn}")]))
    return messages


@pytest.mark.parametrize("kind", [OpenAIChatModel, OpenAIResponsesModel])
def test_the_request_is_the_same_and_the_walk_does_not_grow(server, monkeypatch, kind):
    visited, visit = [], _transform._async_transform_recursive
    monkeypatch.setattr(_transform, "_async_transform_recursive", lambda *a, **k: visited.append(1) or visit(*a, **k))

    async def steps(turns, prepared):
        visited.clear()
        model = connect(server, kind, prepared=prepared)
        async with model.client:
            await model_request(model, conversation(turns), model_settings={"extra_body": {"user": "ann"}})
        return len(visited)

    usual, ours, shorter = (asyncio.run(steps(*case)) for case in ((40, False), (40, True), (20, True)))
    assert json.dumps(server.asks[0].body) == json.dumps(server.asks[1].body)
    assert usual > ours == shorter


def test_messages_that_the_sdk_must_convert_are_still_converted(server):
    """An Agent's own client may serve its user's code too."""
    messages = [{"role": "user", "content": "Go."}, ChatCompletionMessage(role="assistant", content="No.")] * 20

    async def send(prepared):
        async with connect(server, OpenAIChatModel, prepared=prepared).client as client:
            await client.chat.completions.create(model="scripted", messages=[*messages, messages[0]])

    asyncio.run(send(False))
    asyncio.run(send(True))
    assert server.asks[0].body == server.asks[1].body

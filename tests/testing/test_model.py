"""The scripted model, called through the providers' own SDKs."""

import json

import anthropic
import openai
import pytest

from retinue.testing import Call, Say, ScriptedModel

OBJECT = {"type": "object", "properties": {}}
LONG = "word " * 4000


@pytest.fixture
def model():
    model = ScriptedModel()
    model.strict, model.script = True, lambda ask: "fine"
    yield model
    model.close()


def chat(model, prompt="hi", tool="look", schema=OBJECT, strict=False, limit=1000, stream=False):
    """Each of these three gives the text, the calls, whether it was cut off, and the cached tokens."""
    api = openai.OpenAI(base_url=f"{model.url}/v1", api_key="k").chat.completions
    tools = [{"type": "function", "function": {"name": tool, "parameters": schema, "strict": strict}}]
    request = {"model": "m", "messages": [{"role": "user", "content": prompt}], "max_completion_tokens": limit}
    if stream:
        state = openai.lib.streaming.chat.ChatCompletionStreamState()
        for chunk in api.create(**request, tools=tools, stream=True, stream_options={"include_usage": True}):
            state.handle_chunk(chunk)
    whole = state.current_completion_snapshot if stream else api.create(**request, tools=tools)
    [choice] = whole.choices
    calls = [(call.function.name, json.loads(call.function.arguments)) for call in choice.message.tool_calls or ()]
    return (
        choice.message.content,
        calls,
        choice.finish_reason == "length",
        whole.usage.prompt_tokens_details.cached_tokens,
    )


def responses(model, prompt="hi", tool="look", schema=OBJECT, strict=False, limit=1000, stream=False):
    api = openai.OpenAI(base_url=f"{model.url}/v1", api_key="k").responses
    tools = [{"type": "function", "name": tool, "parameters": schema, "strict": strict}]
    request = {"model": "m", "input": prompt, "tools": tools, "max_output_tokens": limit}
    if stream:
        with api.stream(**request) as events:
            whole = events.get_final_response()
    else:
        whole = api.create(**request)
    calls = [(item.name, json.loads(item.arguments)) for item in whole.output if item.type == "function_call"]
    return whole.output_text, calls, whole.status == "incomplete", whole.usage.input_tokens_details.cached_tokens


def messages(model, prompt="hi", tool="look", schema=OBJECT, strict=False, limit=1000, stream=False, **more):
    api = anthropic.Anthropic(base_url=model.url, api_key="k").messages
    request = {"model": "m", "messages": [{"role": "user", "content": prompt}], "max_tokens": limit}
    request |= {"tools": [{"name": tool, "input_schema": schema, "strict": strict}]}
    request |= {"cache_control": {"type": "ephemeral"}} | more
    if stream:
        with api.stream(**request) as events:
            whole = events.get_final_message()
    else:
        whole = api.create(**request)
    text = "".join(block.text for block in whole.content if block.type == "text")
    calls = [(block.name, block.input) for block in whole.content if block.type == "tool_use"]
    return text, calls, whole.stop_reason == "max_tokens", whole.usage.cache_read_input_tokens


every_protocol = pytest.mark.parametrize("send", [chat, responses, messages])
refused = pytest.raises((openai.BadRequestError, anthropic.BadRequestError))


@every_protocol
@pytest.mark.parametrize("stream", [False, True])
def test_one_script_serves_every_protocol(model, send, stream):
    model.script = lambda ask: [Say(f"{ask.prompt} {ask.turn} {ask.tools}"), Call("look", at="é"), Call("look")]
    assert send(model, stream=stream) == ("hi 1 ['look']", [("look", {"at": "é"}), ("look", {})], False, 0)
    assert model.asks[0].protocol == send.__name__


@every_protocol
def test_it_cuts_off_caches_and_fills(model, send):
    model.script = lambda ask: LONG
    assert send(model, LONG, limit=20) == (LONG[:80], [], True, 0)
    assert send(model, LONG)[3] > 4900
    assert send(model, LONG, tool="other")[3] == 0
    model.context_tokens = 4000
    with refused:
        send(model, LONG)


@every_protocol
def test_a_strict_object_with_no_properties_can_only_be_empty(model, send):
    model.script = lambda ask: Call("look", at="x")
    assert send(model, schema=OBJECT | {"additionalProperties": False}, strict=True)[1] == [("look", {})]


@every_protocol
@pytest.mark.parametrize(
    "mistake",
    [
        {"tool": "crm.find"},
        {"strict": True},
        {"schema": {"type": "string"}},
        {"schema": {"type": "object", "properties": {"a": {"$ref": "#/definitions/n"}}}},
    ],
)
def test_it_refuses_what_all_providers_do(model, send, mistake):
    with refused:
        send(model, **mistake)
    model.strict = False
    assert send(model, **mistake)[0] == "fine"


def blocks(count, **more):
    return [{"type": "text", "text": "more", **more}] * count


@pytest.mark.parametrize(
    "mistake",
    [
        {"thinking": {"type": "enabled", "budget_tokens": 1024}},
        {"prompt": blocks(5, cache_control={"type": "ephemeral"})},
        {"prompt": " "},
        {"prompt": [{"type": "tool_result", "tool_use_id": "t", "content": "unasked"}]},
    ],
)
def test_it_refuses_what_anthropic_does(model, mistake):
    with refused:
        messages(model, **mistake)


def test_anthropic_caches_only_when_asked_and_looks_back_20_blocks(model):
    start = [{"type": "text", "text": LONG}]
    for _ in range(2):
        assert messages(model, start, cache_control=None)[3] == 0
    assert [messages(model, start + blocks(more))[3] > 0 for more in (0, 20, 19)] == [False, False, True]

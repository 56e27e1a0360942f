"""The Anthropic provider, against a scripted server."""

import json

from retinue.testing import Reply


def message(*content, stop):
    """As a stream of events, which is how pydantic-ai asks this provider."""
    usage = {"input_tokens": 100, "cache_read_input_tokens": 1000, "output_tokens": 0}
    begun = {"id": "m", "type": "message", "role": "assistant", "model": "claude-sonnet-4-6", "content": []}
    events = [{"type": "message_start", "message": begun | {"usage": usage}}]
    for index, block in enumerate(content):
        events.append({"type": "content_block_start", "index": index, "content_block": block})
        events.append({"type": "content_block_stop", "index": index})
    events.append({"type": "message_delta", "delta": {"stop_reason": stop}, "usage": {"output_tokens": 10}})
    events.append({"type": "message_stop"})
    text = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
    return Reply(body=text.encode(), headers={"Content-Type": "text/event-stream"})


def test_signed_thinking_goes_back_byte_for_byte_and_is_shown_masked(lab):
    thinking = {"type": "thinking", "thinking": "Mail ann@example.org \u2028 é\n", "signature": "c2ln+/=="}
    hidden = {"type": "redacted_thinking", "data": "b3BhcXVl"}
    call = {"type": "tool_use", "id": "t1", "name": "lookup", "input": {"key": "k"}}
    replies = [
        message(thinking, hidden, call, stop="tool_use"),
        Reply(529),
        message({"type": "text", "text": "done"}, stop="end_turn"),
    ]
    lab.model.script = lambda ask: replies[len(lab.model.asks) - 1]
    run = lab.run("one", {"agent": "helper", "input": "go"}, model="anthropic:claude-sonnet-4-6")
    assert (run.output, len(run.tasks[0].attempts)) == ("done", 2)
    assert lab.model.asks[2].body["messages"][1]["content"] == [thinking, hidden, call]
    shown = lab.events(run.run_id, "model_call_finished")[0].reasoning
    assert shown.startswith("Mail ")
    assert "ann@example.org" not in shown
    assert (run.usage.input_tokens, run.usage.usd) == (2200, round(2 * (100 * 3 + 1000 * 0.3 + 10 * 15) / 1e6, 9))

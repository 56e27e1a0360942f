"""OpenAI's Chat Completions. A reply's first block is its message without the tool calls, and each call is one more."""

import json
from collections.abc import Collection, Iterator, Sequence

from retinue.agents.gateway.protocols.base import (
    Assembler,
    Fields,
    Part,
    Tokens,
    WireProtocol,
    content_parts,
    parse_arguments,
)
from retinue.types.values import Json, as_text

_THINKING = ("reasoning_content", "reasoning")
"""As compatible servers name it."""
_SENT_WHOLE = ("role", "id", "type", "name")
"""Some servers repeat these in every chunk, where other text comes in pieces."""


class ChatProtocol(WireProtocol):
    """`POST /v1/chat/completions`."""

    provider, route, history_field = "openai", "chat/completions", "messages"
    prefixes = ("openai-chat", "openai", "openai-responses")
    limit_fields = ("max_completion_tokens", "max_tokens")

    def unsupported(self, body: Fields) -> str | None:
        """Tool calls in these forms would pass unseen."""
        if body.get("functions"):
            return "`functions` is not supported. Offer them as `tools`."
        if (body.get("n") or 1) > 1 and (body.get("tools") or body.get("stream")):
            return "`n` above 1 is not supported with tools or in a stream. Send one request for each."
        return None

    def parts(self, entry: Fields) -> Iterator[Part]:
        """Of one message."""
        if entry["role"] == "tool":
            yield Part("tool", entry.get("content"), entry["tool_call_id"])
            return
        yield from (Part("thinking", entry[name]) for name in _THINKING if entry.get(name))
        yield from content_parts(entry["role"], entry.get("content") or entry.get("refusal"))
        yield from filter(None, map(self.call_in, entry.get("tool_calls") or ()))

    def without_results(self, entry: Fields, call_ids: Collection[str]) -> Fields | None:
        """Each result is a message of its own."""
        return None if entry.get("tool_call_id") in call_ids else entry

    def result_entries(self, results: Sequence[tuple[Fields, Part]]) -> list[Fields]:
        """One message for each."""
        return [{"role": "tool", "tool_call_id": part.call_id, "content": part.content} for _, part in results]

    def blocks(self, reply: Fields) -> list[Fields]:
        """Of the first choice."""
        message = dict(reply["choices"][0]["message"])
        calls = message.pop("tool_calls", None) or ()
        return [message, *calls]

    def with_blocks(self, reply: Fields, blocks: list[Fields]) -> Fields:
        """The texts of several messages are joined."""
        messages, calls = [b for b in blocks if "role" in b], [b for b in blocks if "role" not in b]
        message = messages[-1] if messages else {"role": "assistant", "content": None}
        if messages[1:]:
            message = message | {"content": "".join(as_text(each.get("content") or "") for each in messages)}
        first, *others = reply["choices"]
        return reply | {"choices": [first | {"message": message | ({"tool_calls": calls} if calls else {})}, *others]}

    def reply_entries(self, reply: Fields) -> list[Fields]:
        """Without the empty fields, some of which a request may not have."""
        message = reply["choices"][0]["message"]
        return [{name: value for name, value in message.items() if value or name == "content"}]

    def call_in(self, block: Fields) -> Part | None:
        """Of a function, or of a custom tool, which takes free text."""
        if "role" in block:
            return None
        if custom := block.get("custom"):
            return Part("call", {"input": custom.get("input")}, block.get("id") or "", custom.get("name", ""))
        function = block.get("function", {})
        arguments = parse_arguments(as_text(function.get("arguments") or ""))
        return Part("call", arguments, block.get("id") or "", function.get("name", ""))

    def with_call(self, block: Fields, call_id: str, arguments: Fields | None = None) -> Fields:
        """See the base class."""
        if arguments is None:
            return block | {"id": call_id}
        if block.get("custom"):
            return block | {"id": call_id, "custom": block["custom"] | {"input": as_text(arguments.get("input", ""))}}
        return block | {"id": call_id, "function": block["function"] | {"arguments": json.dumps(arguments)}}

    def tokens(self, reply: Fields) -> Tokens:
        """Some servers send no count."""
        usage = reply.get("usage") or {}
        return Tokens(
            input_tokens=usage.get("prompt_tokens") or 0,
            output_tokens=usage.get("completion_tokens") or 0,
            cache_read_tokens=(usage.get("prompt_tokens_details") or {}).get("cached_tokens") or 0,
            output_reasoning_tokens=(usage.get("completion_tokens_details") or {}).get("reasoning_tokens") or 0,
        )

    def is_cut_off(self, reply: Fields) -> bool:
        """By the first choice."""
        return bool(reply["choices"][0].get("finish_reason") == "length")

    def assembler(self) -> Assembler:
        """See the base class."""
        return _ChatAssembler()

    def events(self, reply: Fields, sent: list[Fields] | None) -> Iterator[Json]:
        """See the base class."""
        (message, *calls), choice = self.blocks(reply), reply["choices"][0]
        head = reply | {"object": "chat.completion.chunk", "usage": None}
        text = as_text(message.get("content") or "").removeprefix(sent[0].get("content") or "" if sent else "")
        deltas: list[Fields] = [{"content": text}] if sent else [message]
        deltas += [{"tool_calls": [call | {"index": index}]} for index, call in enumerate(calls)]
        for delta in deltas:
            yield head | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
        last: Fields = {"index": 0, "delta": {}, "finish_reason": choice.get("finish_reason") or "stop"}
        yield head | {"choices": [last], "usage": reply.get("usage")}
        yield "[DONE]"


class _ChatAssembler(Assembler):
    def __init__(self) -> None:
        self._head: Fields = {}
        self._message: Fields = {"role": "assistant", "content": None}
        self._calls: list[Fields] = []
        self._call_at: dict[Json, Fields] = {}
        self._finish_reason = None

    def add(self, event: Fields) -> bool:
        self._head |= {name: value for name, value in event.items() if value and name != "choices"}
        for choice in event.get("choices") or ():
            delta = dict(choice.get("delta") or {})
            for piece in delta.pop("tool_calls", None) or ():
                self._add_to_call(dict(piece))
            _extend(self._message, delta)
            if choice.get("finish_reason"):
                self._finish_reason, self.is_complete = choice["finish_reason"], True
        return self.is_complete or bool(self._calls)

    def writing(self, event: Fields) -> Fields:
        delta = next((choice.get("delta") or {} for choice in event.get("choices") or ()), {})
        return {"thinking": next(filter(None, map(delta.get, _THINKING)), None), "text": delta.get("content")}

    def _add_to_call(self, piece: Fields) -> None:
        """Some servers give every call the index 0, or none, so a new id also begins a new call."""
        index = piece.pop("index", None)
        call = self._call_at.get(index)
        if call is None or (piece.get("id") and piece["id"] != call.get("id")):
            call = self._call_at[index] = {}
            self._calls.append(call)
        _extend(call, piece)

    def reply(self) -> Fields:
        message = self._message | ({"tool_calls": self._calls} if self._calls else {})
        choice = {"index": 0, "message": message, "finish_reason": self._finish_reason}
        return self._head | {"object": "chat.completion", "choices": [choice]}


def _extend(whole: Fields, piece: Fields) -> None:
    for name, value in piece.items():
        if isinstance(value, dict):
            _extend(whole.setdefault(name, {}), value)
        elif isinstance(value, str | list) and whole.get(name) and name not in _SENT_WHOLE:
            whole[name] += value
        elif value or (value is not None and whole.get(name) is None):
            whole[name] = value

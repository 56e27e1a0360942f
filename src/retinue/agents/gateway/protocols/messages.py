"""Anthropic's Messages."""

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
    without_cache_marks,
)
from retinue.types.values import Json

_TEXT_DELTAS = {"text": "text_delta", "thinking": "thinking_delta", "signature": "signature_delta"}
"""The fields of a block that arrive in pieces, and the types of those."""


class MessagesProtocol(WireProtocol):
    """`POST /v1/messages`."""

    provider, route, history_field, instructions_field = "anthropic", "messages", "messages", "system"
    prefixes, limit_fields = ("anthropic",), ("max_tokens",)

    def parts(self, entry: Fields) -> Iterator[Part]:
        """Of one message."""
        content = entry["content"]
        for block in [{"type": "text", "text": content}] if isinstance(content, str) else content:
            if block["type"] == "tool_result":
                result = without_cache_marks(block.get("content", ""))
                yield Part("tool", result, block["tool_use_id"], failed=bool(block.get("is_error")))
            elif block["type"] in ("thinking", "redacted_thinking"):
                yield Part("thinking", block.get("thinking", ""))
            elif call := self.call_in(block):
                yield call
            else:
                yield from content_parts(entry["role"], [block])

    def without_results(self, entry: Fields, call_ids: Collection[str]) -> Fields | None:
        """Results are blocks of a user's message."""
        if isinstance(entry["content"], str):
            return entry
        rest = [block for block in entry["content"] if block.get("tool_use_id") not in call_ids]
        return entry | {"content": rest} if rest else None

    def result_entries(self, results: Sequence[tuple[Fields, Part]]) -> list[Fields]:
        """One message for all. The provider joins it with a user's message that follows."""
        blocks = [
            {"type": "tool_result", "tool_use_id": part.call_id, "content": part.content, "is_error": part.failed}
            for _, part in results
        ]
        return [{"role": "user", "content": blocks}] if blocks else []

    def blocks(self, reply: Fields) -> list[Fields]:
        """See the base class."""
        return list(reply["content"])

    def with_blocks(self, reply: Fields, blocks: list[Fields]) -> Fields:
        """See the base class."""
        return reply | {"content": blocks}

    def reply_entries(self, reply: Fields) -> list[Fields]:
        """Thinking stays as it is, since it is signed. A request may not have an empty text."""
        return [{"role": "assistant", "content": [block for block in reply["content"] if block.get("text") != ""]}]

    def call_in(self, block: Fields) -> Part | None:
        """The provider's own tools have other types."""
        return Part("call", block["input"], block["id"], block["name"]) if block["type"] == "tool_use" else None

    def with_call(self, block: Fields, call_id: str, arguments: Fields | None = None) -> Fields:
        """See the base class."""
        return block | {"id": call_id, "input": block["input"] if arguments is None else arguments}

    def tokens(self, reply: Fields) -> Tokens:
        """The provider leaves the cache out of `input_tokens`."""
        usage = reply.get("usage") or {}
        read, written = usage.get("cache_read_input_tokens") or 0, usage.get("cache_creation_input_tokens") or 0
        return Tokens((usage.get("input_tokens") or 0) + read + written, usage.get("output_tokens") or 0, read, written)

    def is_cut_off(self, reply: Fields) -> bool:
        """See the base class."""
        return bool(reply.get("stop_reason") == "max_tokens")

    def assembler(self) -> Assembler:
        """See the base class."""
        return _MessagesAssembler()

    def events(self, reply: Fields, sent: list[Fields] | None) -> Iterator[Json]:
        """See the base class."""
        if sent is None:
            yield {"type": "message_start", "message": reply | {"content": [], "stop_reason": None}}
        for index, block in list(enumerate(reply["content"]))[len(sent or ()) :]:
            texts = {name: block[name] for name in _TEXT_DELTAS if isinstance(block.get(name), str)}
            deltas = [{"type": _TEXT_DELTAS[name], name: text} for name, text in texts.items()]
            empty: Fields = dict.fromkeys(texts, "")
            if "input" in block:
                deltas.append({"type": "input_json_delta", "partial_json": json.dumps(block["input"])})
                empty["input"] = {}
            yield {"type": "content_block_start", "index": index, "content_block": block | empty}
            yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
            yield {"type": "content_block_stop", "index": index}
        ending = {name: reply.get(name) for name in ("stop_reason", "stop_sequence")}
        yield {"type": "message_delta", "delta": ending, "usage": reply.get("usage")}
        yield {"type": "message_stop"}


class _MessagesAssembler(Assembler):
    def __init__(self) -> None:
        self._message: Fields = {}
        self._blocks: dict[int, Fields] = {}
        self._inputs: dict[int, str] = {}

    def add(self, event: Fields) -> bool:
        match event["type"]:
            case "message_start":
                self._message = event["message"]
            case "content_block_start":
                self._blocks[event["index"]] = event["content_block"]
                return bool(event["content_block"]["type"] == "tool_use")
            case "content_block_delta":
                self._add_delta(event["index"], event["delta"])
            case "message_delta":
                counted = {name: count for name, count in (event.get("usage") or {}).items() if count is not None}
                self._message |= event["delta"] | {"usage": (self._message.get("usage") or {}) | counted}
                return True
            case "message_stop":
                self.is_complete = True
        return self.is_complete

    def writing(self, event: Fields) -> Fields:
        delta = event.get("delta") or event.get("content_block") or {}
        return {"thinking": delta.get("thinking"), "text": delta.get("text")}

    def _add_delta(self, index: int, delta: Fields) -> None:
        block = self._blocks[index]
        if "partial_json" in delta:
            self._inputs[index] = self._inputs.get(index, "") + delta["partial_json"]
        elif "citation" in delta:
            block["citations"] = [*(block.get("citations") or ()), delta["citation"]]
        else:
            block |= {name: (block.get(name) or "") + (text or "") for name, text in delta.items() if name != "type"}

    def reply(self) -> Fields:
        inputs = {index: {"input": parse_arguments(text)} for index, text in self._inputs.items()}
        return self._message | {"content": [block | inputs.get(index, {}) for index, block in self._blocks.items()]}

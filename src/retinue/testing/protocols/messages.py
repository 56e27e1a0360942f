"""Anthropic's Messages."""

import json
from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import accumulate, pairwise

from retinue.testing.protocols.base import Completion, Dialect, Offered, Refusal, Said, count_tokens, text_of
from retinue.testing.protocols.cache import PromptCache, prefixes
from retinue.testing.protocols.strict import check_schema
from retinue.types.values import Json

_NOT_STRICT = ("oneOf", "not", "minimum", "maximum", "multipleOf", "minLength", "maxLength", "maxItems", "uniqueItems")
_LEAST_THINKING = 1024
_MOST_BREAKPOINTS = 4
_LOOKBACK_BLOCKS = 20
_RUNS = ("tool_use", "tool_result")
"""In looking back, a run of blocks of one of these types counts as one block."""
_SMALLEST_CACHED = 4096
"""It depends on the model. This is the highest figure."""
_LIFETIMES = {"5m": 300, "1h": 3600}


class AnthropicMessages(Dialect):
    """`POST /v1/messages`."""

    longest_tool_name = 128

    def _conversation(self) -> Iterator[Said]:
        yield from (Said("system", block["text"]) for block in _blocks(self.body.get("system")))
        for message in self.body["messages"]:
            blocks = _blocks(message["content"])
            if message["role"] == "assistant":
                ids = tuple(block["id"] for block in blocks if block["type"] == "tool_use")
                yield Said("assistant", "".join(block.get("text", "") for block in blocks), ids)
                continue
            for block in blocks:
                if block["type"] == "tool_result":
                    yield Said("tool", text_of(block.get("content")), (block["tool_use_id"],))
                else:
                    yield Said(message["role"], text_of([block]))

    @cached_property
    def _prompt(self) -> list[dict[str, Json]]:
        """All blocks, in the order in which they are cached. Some settings spoil the cache of messages alone."""
        settings = [self.body.get(name) for name in ("tool_choice", "thinking", "output_config")]
        said = [
            block | {"role": message["role"]}
            for message in self.body["messages"]
            for block in _blocks(message["content"])
        ]
        said[:1] = [first | {"settings": settings} for first in said[:1]]
        return [*self.body.get("tools", ()), *_blocks(self.body.get("system")), *said]

    def _breakpoints(self) -> dict[int, int]:
        """The lifetime that each marked block asks for, by its index. The request's own mark goes to the last block."""
        marks = {
            index: block["cache_control"] for index, block in enumerate(self._prompt) if block.get("cache_control")
        }
        if mark := self.body.get("cache_control"):
            marks.setdefault(len(self._prompt) - 1, mark)
        return {index: _LIFETIMES[mark.get("ttl", "5m")] for index, mark in marks.items()}

    def _unmarked(self) -> list[Json]:
        return [{key: value for key, value in block.items() if key != "cache_control"} for block in self._prompt]

    def tools(self) -> list[Offered]:
        """Those that the client runs."""
        own = [tool for tool in self.body.get("tools", ()) if "input_schema" in tool]
        return [Offered(tool["name"], tool["input_schema"], bool(tool.get("strict"))) for tool in own]

    def answer_format(self) -> Offered | None:
        """From `output_config.format`, which is always strict."""
        described = self.body.get("output_config", {}).get("format")
        return Offered("output_config.format", described["schema"], strict=True) if described else None

    def max_tokens(self) -> int | None:
        """From `max_tokens`."""
        return self.body.get("max_tokens")

    def input_tokens(self) -> int:
        """Those of the tools, the instructions and the messages."""
        return sum(map(count_tokens, self._unmarked()))

    def use_cache(self, cache: PromptCache) -> tuple[int, int]:
        """An entry is written only at a breakpoint, and found only from one that is at most 20 blocks further on."""
        blocks, breakpoints = self._unmarked(), self._breakpoints()
        digests, sizes = prefixes(self.body["model"], blocks), list(accumulate(map(count_tokens, blocks)))
        kinds = [block.get("type") for block in blocks]
        places = list(accumulate(kind != last or kind not in _RUNS for last, kind in pairwise([None, *kinds])))
        in_reach = {at for end in breakpoints for at in range(end + 1) if places[end] - places[at] < _LOOKBACK_BLOCKS}
        read = cached = max((sizes[index] for index in in_reach if cache.read(digests[index])), default=0)
        for index, seconds in breakpoints.items():
            if sizes[index] >= _SMALLEST_CACHED:
                cache.write(digests[index], seconds)
                cached = max(cached, sizes[index])
        return read, cached - read

    def check(self, headers: Mapping[str, str]) -> None:
        """Adds the rules for schemas, thinking, empty text and breakpoints."""
        super().check(headers)
        for offered in filter(None, (*self.tools(), self.answer_format())):
            check_schema(offered, _NOT_STRICT, all_required=False, recursion=False)
        if problem := next(self._problems(headers), None):
            raise Refusal(problem)

    def _problems(self, headers: Mapping[str, str]) -> Iterator[str]:
        body, thinking, lifetimes = self.body, self.body.get("thinking", {}), list(self._breakpoints().values())
        if "anthropic-version" not in headers:
            yield "anthropic-version: header is required"
        if body.get("max_tokens", 0) < 1:
            yield "max_tokens: Field required"
        if thinking.get("type") == "enabled":
            if thinking["budget_tokens"] < _LEAST_THINKING:
                yield f"thinking.enabled.budget_tokens: Input should be greater than or equal to {_LEAST_THINKING}"
            if thinking["budget_tokens"] >= body["max_tokens"]:
                yield "`max_tokens` must be greater than `thinking.budget_tokens`."
            if body.get("tool_choice", {}).get("type") in ("any", "tool"):
                yield "Thinking may not be enabled when tool_choice forces tool use."
        if thinking.get("type") in ("enabled", "adaptive") and body.get("temperature", 1) != 1:
            yield "`temperature` may only be set to 1 when thinking is enabled."
        if any(block.get("type") == "text" and not block["text"].strip() for block in self._prompt):
            yield "messages: text content blocks must be non-empty"
        if not body["messages"] or not all(message["content"] for message in body["messages"][:-1]):
            yield "messages: all messages must have non-empty content"
        ids = [id for said in self.conversation if said.role == "assistant" for id in said.call_ids]
        if len(set(ids)) < len(ids):
            yield "messages: `tool_use` ids must be unique"
        if len(lifetimes) > _MOST_BREAKPOINTS:
            yield f"A maximum of {_MOST_BREAKPOINTS} blocks with cache_control may be provided. Found {len(lifetimes)}."
        if lifetimes != sorted(lifetimes, reverse=True):
            yield "a ttl='1h' cache_control block must not come after a ttl='5m' cache_control block"

    def too_long(self, limit: int) -> Refusal:
        """In Anthropic's words, which clients read."""
        return Refusal(f"prompt is too long: {self.input_tokens()} tokens > {limit} maximum")

    def error(self, refusal: Refusal) -> Json:
        """Anthropic's body of an error."""
        kind = "authentication_error" if refusal.status == 401 else "invalid_request_error"
        return {"type": "error", "error": {"type": kind, "message": refusal.message}}

    def response(self, completion: Completion) -> dict[str, Json]:
        """A message. Its `input_tokens` leaves out what was read from the cache or written to it."""
        content: list[Json] = [{"type": "text", "text": completion.text}] * bool(completion.text)
        for id, name, arguments in completion.calls:
            given = {} if completion.is_cut else json.loads(arguments)
            content.append({"type": "tool_use", "id": id, "name": name, "input": given})
        return {
            "id": f"msg_{completion.id}",
            "type": "message",
            "role": "assistant",
            "model": self.body["model"],
            "content": content,
            "stop_reason": "max_tokens" if completion.is_cut else "tool_use" if completion.calls else "end_turn",
            "stop_sequence": None,
            "usage": {
                "input_tokens": completion.input_tokens - completion.read_tokens - completion.written_tokens,
                "cache_read_input_tokens": completion.read_tokens,
                "cache_creation_input_tokens": completion.written_tokens,
                "output_tokens": completion.output_tokens,
            },
        }

    def events(self, completion: Completion) -> Iterator[Json]:
        """The input's usage comes first, and the output's last."""
        whole, arguments = self.response(completion), {id: text for id, _, text in completion.calls}
        begun: Json = whole | {"content": [], "stop_reason": None, "usage": whole["usage"] | {"output_tokens": 0}}
        yield {"type": "message_start", "message": begun}
        yield {"type": "ping"}
        for index, block in enumerate(whole["content"]):
            empty: Json = {"text": ""} if block["type"] == "text" else {"input": {}}
            if block["type"] == "text":
                deltas = [{"type": "text_delta", "text": part} for part in completion.pieces(block["text"])]
            else:
                deltas = [
                    {"type": "input_json_delta", "partial_json": part}
                    for part in completion.pieces(arguments[block["id"]])
                ]
            yield {"type": "content_block_start", "index": index, "content_block": block | empty}
            yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
            yield {"type": "content_block_stop", "index": index}
        ending = {"stop_reason": whole["stop_reason"], "stop_sequence": None}
        yield {"type": "message_delta", "delta": ending, "usage": {"output_tokens": completion.output_tokens}}
        yield {"type": "message_stop"}


def _blocks(content: Json) -> list[dict[str, Json]]:
    return [{"type": "text", "text": content}] if content and isinstance(content, str) else list(content or ())

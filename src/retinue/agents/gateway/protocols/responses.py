"""OpenAI's Responses. Its items are both the entries of a history and the blocks of a reply."""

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

_ARGUMENT_FIELDS = ("arguments", "input", "action", "actions", "operation")
"""Where each type of call has its arguments."""


class ResponsesProtocol(WireProtocol):
    """`POST /v1/responses`."""

    provider, route, history_field, instructions_field = "openai", "responses", "input", "instructions"
    prefixes, limit_fields = ("openai", "openai-responses", "openai-chat"), ("max_output_tokens",)

    def unsupported(self, body: Fields) -> str | None:
        """With these, a reply or a history would be where the gateway cannot see it."""
        if body.get("background"):
            return "`background` is not supported. Wait for the reply, or stream it."
        if body.get("conversation"):
            return "`conversation` is not supported. Send the history, or `previous_response_id`."
        return None

    def entries(self, body: Fields) -> list[Fields]:
        """Plain text stands for a user's message."""
        given = body.get("input") or []
        return [{"role": "user", "content": given}] if isinstance(given, str) else list(given)

    def previous_reply(self, body: Fields) -> str | None:
        """See the base class."""
        return as_text(body["previous_response_id"]) if body.get("previous_response_id") else None

    def is_from_model(self, entry: Fields) -> bool:
        """All items are, but for other roles' messages and for answers to calls."""
        if "role" in entry:
            return bool(entry["role"] == "assistant")
        return not entry["type"].endswith(("_output", "_response"))

    def parts(self, entry: Fields) -> Iterator[Part]:
        """Of one item."""
        if "role" in entry:
            yield from content_parts(entry["role"], entry.get("content"))
        elif entry["type"].endswith("_output"):
            yield Part("tool", entry.get("output"), entry.get("call_id") or "")
        elif entry["type"] == "reasoning":
            pieces = [*(entry.get("summary") or ()), *(entry.get("content") or ())]
            yield Part("thinking", "\n\n".join(piece["text"] for piece in pieces))
        elif call := self.call_in(entry):
            yield call
        else:
            yield Part("assistant" if self.is_from_model(entry) else "user", entry)

    def without_results(self, entry: Fields, call_ids: Collection[str]) -> Fields | None:
        """Each result is an item of its own."""
        return None if entry.get("call_id") in call_ids and not self.is_from_model(entry) else entry

    def result_entries(self, results: Sequence[tuple[Fields, Part]]) -> list[Fields]:
        """One item for each, whose type follows from the call's."""
        return [
            {"type": f"{call['type']}_output", "call_id": part.call_id, "output": part.content}
            | ({"status": "failed" if part.failed else "completed"} if call["type"] == "apply_patch_call" else {})
            for call, part in results
        ]

    def blocks(self, reply: Fields) -> list[Fields]:
        """See the base class."""
        return list(reply["output"])

    def with_blocks(self, reply: Fields, blocks: list[Fields]) -> Fields:
        """See the base class."""
        return reply | {"output": blocks}

    def reply_entries(self, reply: Fields) -> list[Fields]:
        """The provider refuses the id of an item that it has not stored, unless the item brings its content along."""
        items = [{name: value for name, value in item.items() if value is not None} for item in reply["output"]]
        if reply.get("store") is False:
            return [item for item in items if item["type"] != "reasoning" or item.get("encrypted_content")]
        return items

    def call_in(self, block: Fields) -> Part | None:
        """Only the calls that the program must answer have a `call_id`."""
        if not block.get("call_id") or block["type"].endswith("_output"):
            return None
        name = _argument_field(block)
        given = block.get(name)
        arguments = parse_arguments(given) if name == "arguments" and isinstance(given, str) else {name: given}
        return Part("call", arguments, block["call_id"], block.get("name") or block["type"].removesuffix("_call"))

    def with_call(self, block: Fields, call_id: str, arguments: Fields | None = None) -> Fields:
        """See the base class."""
        if arguments is None:
            return block | {"call_id": call_id}
        name = _argument_field(block)
        is_text = name == "arguments" and isinstance(block.get(name), str)
        return block | {"call_id": call_id, name: json.dumps(arguments) if is_text else arguments.get(name)}

    def tokens(self, reply: Fields) -> Tokens:
        """See the base class."""
        usage = reply.get("usage") or {}
        return Tokens(
            input_tokens=usage.get("input_tokens") or 0,
            output_tokens=usage.get("output_tokens") or 0,
            cache_read_tokens=(usage.get("input_tokens_details") or {}).get("cached_tokens") or 0,
            output_reasoning_tokens=(usage.get("output_tokens_details") or {}).get("reasoning_tokens") or 0,
        )

    def is_cut_off(self, reply: Fields) -> bool:
        """See the base class."""
        return bool((reply.get("incomplete_details") or {}).get("reason") == "max_output_tokens")

    def for_record(self, reply: Fields) -> Fields:
        """Each reply repeats the instructions and all tools."""
        return reply | {"instructions": None, "tools": []}

    def assembler(self) -> Assembler:
        """See the base class."""
        return _ResponsesAssembler(self)

    def events(self, reply: Fields, sent: list[Fields] | None) -> Iterator[Json]:
        """See the base class."""
        begun: Fields = reply | {"status": "in_progress", "output": [], "usage": None}
        events: list[tuple[str, Fields]] = [("created", {"response": begun})] if sent is None else []
        for index, item in list(enumerate(reply["output"]))[len(sent or ()) :]:
            events += [(name, {"output_index": index, **fields}) for name, fields in _item_events(item)]
        events.append(("incomplete" if reply.get("status") == "incomplete" else "completed", {"response": reply}))
        for number, (name, fields) in enumerate(events):
            yield {"type": f"response.{name}", "sequence_number": number, **fields}


def _argument_field(call: Fields) -> str:
    return next((name for name in _ARGUMENT_FIELDS if name in call), "arguments")


def _item_events(item: Fields) -> Iterator[tuple[str, Fields]]:
    """Some clients build an item from its pieces, and others take it whole at its end."""
    at: Fields = {"item_id": item.get("id")}
    empty: dict[str, Fields] = {"message": {"content": []}, "function_call": {"arguments": ""}}
    yield "output_item.added", {"item": item | empty.get(item["type"], {})}
    if item["type"] == "function_call":
        yield "function_call_arguments.delta", at | {"delta": item["arguments"]}
        yield "function_call_arguments.done", at | {"arguments": item["arguments"], "name": item["name"]}
    for index, part in enumerate(item["content"] if item["type"] == "message" else ()):
        place = at | {"content_index": index}
        yield "content_part.added", place | {"part": part | ({"text": ""} if "text" in part else {})}
        if "text" in part:
            yield "output_text.delta", place | {"delta": part["text"], "logprobs": []}
            yield "output_text.done", place | {"text": part["text"], "logprobs": []}
        yield "content_part.done", place | {"part": part}
    yield "output_item.done", {"item": item}


class _ResponsesAssembler(Assembler):
    def __init__(self, protocol: ResponsesProtocol) -> None:
        self._protocol = protocol
        self._response: Fields = {}
        self._items: dict[int, Fields] = {}

    def add(self, event: Fields) -> bool:
        self._response = event.get("response") or self._response
        self.is_complete |= event["type"] in ("response.completed", "response.incomplete")
        if item := event.get("item"):
            self._items[event.get("output_index", len(self._items))] = item
            return self._protocol.call_in(item) is not None
        return self.is_complete

    def writing(self, event: Fields) -> Fields:
        if event["type"].startswith("response.reasoning"):
            return {"thinking": event.get("delta")}
        return {"text": event.get("delta")} if event["type"] == "response.output_text.delta" else {}

    def reply(self) -> Fields:
        return self._response | {"output": self._response.get("output") or list(self._items.values())}

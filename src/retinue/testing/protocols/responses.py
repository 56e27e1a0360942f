"""OpenAI's Responses, with no stored state: each request holds its whole conversation."""

from collections.abc import Iterator, Mapping
from itertools import groupby

from retinue.testing.protocols.base import Completion, Offered, Refusal, Said, text_of
from retinue.testing.protocols.openai import OpenAIDialect, offered
from retinue.types.values import Json

_LEAST_OUTPUT_TOKENS = 16


class OpenAIResponses(OpenAIDialect):
    """`POST /v1/responses`."""

    def _items(self) -> list[Json]:
        given, instructions = self.body.get("input", []), self.body.get("instructions")
        items = [{"role": "user", "content": given}] if isinstance(given, str) else given
        return [{"role": "system", "content": instructions}] * bool(instructions) + list(items)

    def _conversation(self) -> Iterator[Said]:
        for role, group in groupby(self._items(), _role):
            items = list(group)
            if role == "assistant":  # one answer is several items
                text = "".join(text_of(item["content"]) for item in items if "role" in item)
                yield Said(role, text, tuple(item["call_id"] for item in items if "call_id" in item))
            elif role == "tool":
                yield from (Said(role, text_of(item["output"]), (item["call_id"],)) for item in items)
            else:
                yield from (Said(role, text_of(item["content"])) for item in items)

    def tools(self) -> list[Offered]:
        """The functions on offer."""
        return [offered(tool, "parameters") for tool in self.body.get("tools", ()) if tool["type"] == "function"]

    def answer_format(self) -> Offered | None:
        """From `text.format`."""
        described = self.body.get("text", {}).get("format", {})
        return offered(described, "schema") if "schema" in described else None

    def max_tokens(self) -> int | None:
        """From `max_output_tokens`."""
        return self.body.get("max_output_tokens")

    def check(self, headers: Mapping[str, str]) -> None:
        """Adds the rules for the limit and for stored responses."""
        super().check(headers)
        if (self.max_tokens() or _LEAST_OUTPUT_TOKENS) < _LEAST_OUTPUT_TOKENS:
            message = f"Invalid 'max_output_tokens': it must be at least {_LEAST_OUTPUT_TOKENS}."
            raise Refusal(message, code="integer_below_min_value")
        if previous := self.body.get("previous_response_id"):
            raise Refusal(f"Previous response with id '{previous}' not found.", code="previous_response_not_found")

    def too_long(self, limit: int) -> Refusal:
        """In OpenAI's words, which clients read."""
        message = "Your input exceeds the context window of this model. Please adjust your input and try again."
        return Refusal(message, code="context_length_exceeded")

    def response(self, completion: Completion) -> dict[str, Json]:
        """A response with a message, function calls or both."""
        status = "incomplete" if completion.is_cut else "completed"
        output: list[dict[str, Json]] = []
        if completion.text or not completion.calls:
            part = {"type": "output_text", "text": completion.text, "annotations": []}
            output.append({"type": "message", "id": f"msg_{completion.id}", "role": "assistant", "content": [part]})
        for id, name, arguments in completion.calls:
            output.append(
                {"type": "function_call", "id": f"fc_{id}", "call_id": id, "name": name, "arguments": arguments}
            )
        return {
            "id": f"resp_{completion.id}",
            "object": "response",
            "created_at": 1,
            "model": self.body["model"],
            "status": status,
            "incomplete_details": {"reason": "max_output_tokens"} if completion.is_cut else None,
            "output": [item | {"status": status} for item in output],
            "parallel_tool_calls": True,
            "tool_choice": self.body.get("tool_choice", "auto"),
            "tools": self.body.get("tools", []),
            "usage": {
                "input_tokens": completion.input_tokens,
                "input_tokens_details": {"cached_tokens": completion.read_tokens},
                "output_tokens": completion.output_tokens,
                "output_tokens_details": {"reasoning_tokens": 0},
                "total_tokens": completion.input_tokens + completion.output_tokens,
            },
        }

    def events(self, completion: Completion) -> Iterator[Json]:
        """Numbered events, the last of which holds the whole response."""
        whole = self.response(completion)
        begun: Json = whole | {"status": "in_progress", "output": [], "usage": None, "incomplete_details": None}
        events: list[tuple[str, dict[str, Json]]] = [("created", {"response": begun})]
        for index, item in enumerate(whole["output"]):
            events += [(name, {"output_index": index, **fields}) for name, fields in _item_events(item, completion)]
        for number, (name, fields) in enumerate([*events, (whole["status"], {"response": whole})]):
            yield {"type": f"response.{name}", "sequence_number": number, **fields}


def _role(item: dict[str, Json]) -> str:
    role: str = item.get("role") or ("tool" if item["type"].endswith("_output") else "assistant")
    return "system" if role == "developer" else role


def _item_events(item: dict[str, Json], completion: Completion) -> Iterator[tuple[str, dict[str, Json]]]:
    at, begun = {"item_id": item["id"]}, item | {"status": "in_progress"}
    if item["type"] == "message":
        [part], at = item["content"], at | {"content_index": 0}
        yield "output_item.added", {"item": begun | {"content": []}}
        yield "content_part.added", at | {"part": part | {"text": ""}}
        for piece in completion.pieces(part["text"]):
            yield "output_text.delta", at | {"delta": piece, "logprobs": []}
        yield "output_text.done", at | {"text": part["text"], "logprobs": []}
        yield "content_part.done", at | {"part": part}
    else:
        yield "output_item.added", {"item": begun | {"arguments": ""}}
        for piece in completion.pieces(item["arguments"]):
            yield "function_call_arguments.delta", at | {"delta": piece}
        yield "function_call_arguments.done", at | {"name": item["name"], "arguments": item["arguments"]}
    yield "output_item.done", {"item": item}

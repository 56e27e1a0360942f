"""OpenAI's Chat Completions."""

from collections.abc import Iterator, Mapping

from retinue.testing.protocols.base import Completion, Offered, Refusal, Said, text_of
from retinue.testing.protocols.openai import OpenAIDialect, offered
from retinue.types.values import Json

_MOST_TOOLS = 128


class ChatCompletions(OpenAIDialect):
    """`POST /v1/chat/completions`."""

    def _items(self) -> list[Json]:
        return list(self.body.get("messages", ()))

    def _conversation(self) -> Iterator[Said]:
        for message in self._items():
            role = "system" if message["role"] == "developer" else message["role"]
            calls = [message] if role == "tool" else message.get("tool_calls") or ()
            ids = tuple(call.get("tool_call_id") or call.get("id", "") for call in calls)
            yield Said(role, text_of(message.get("content")), ids)

    def tools(self) -> list[Offered]:
        """The functions on offer."""
        return [offered(tool["function"], "parameters") for tool in self.body.get("tools", ())]

    def answer_format(self) -> Offered | None:
        """From `response_format`."""
        described = self.body.get("response_format", {}).get("json_schema")
        return offered(described, "schema") if described else None

    def max_tokens(self) -> int | None:
        """The limit has a newer and an older name."""
        limit: int | None = self.body.get("max_completion_tokens") or self.body.get("max_tokens")
        return limit

    def check(self, headers: Mapping[str, str]) -> None:
        """Adds the rules for limits."""
        super().check(headers)
        if len(self.tools()) > _MOST_TOOLS:
            raise Refusal(f"Invalid 'tools': more than {_MOST_TOOLS}.", code="array_above_max_length")
        if self.body.get("max_tokens") and self.body["model"].startswith(("gpt-5", "o1", "o3", "o4")):
            message = "'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead."
            raise Refusal(f"Unsupported parameter: {message}", code="unsupported_parameter")
        if self.body.get("max_tokens") and self.body.get("max_completion_tokens"):
            message = "Setting 'max_tokens' and 'max_completion_tokens' at the same time is not supported."
            raise Refusal(message, code="invalid_parameter_combination")

    def too_long(self, limit: int) -> Refusal:
        """In OpenAI's words, which clients read."""
        return Refusal(
            f"This model's maximum context length is {limit} tokens. However, your messages resulted in "
            f"{self.input_tokens()} tokens. Please reduce the length of the messages.",
            code="context_length_exceeded",
        )

    def response(self, completion: Completion) -> dict[str, Json]:
        """A completion with one choice."""
        reason = "length" if completion.is_cut else "tool_calls" if completion.calls else "stop"
        return {
            "id": completion.id,
            "object": "chat.completion",
            "created": 1,
            "model": self.body["model"],
            "choices": [{"index": 0, "message": assistant_message(completion), "finish_reason": reason}],
            "usage": {
                "prompt_tokens": completion.input_tokens,
                "completion_tokens": completion.output_tokens,
                "total_tokens": completion.input_tokens + completion.output_tokens,
                "prompt_tokens_details": {"cached_tokens": completion.read_tokens},
            },
        }

    def events(self, completion: Completion) -> Iterator[Json]:
        """The usage comes last, and only if it was asked for."""
        whole = self.response(completion)
        head = whole | {"object": "chat.completion.chunk", "usage": None}
        deltas: list[Json] = [
            {"role": "assistant"},
            *({"content": piece} for piece in completion.pieces(completion.text)),
        ]
        for index, (id, name, arguments) in enumerate(completion.calls):
            parts: list[dict[str, Json]] = [{"id": id, "type": "function", "function": {"name": name, "arguments": ""}}]
            parts += [{"function": {"arguments": piece}} for piece in completion.pieces(arguments)]
            deltas += [{"tool_calls": [{"index": index, **part}]} for part in parts]
        for delta in deltas:
            yield head | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
        yield head | {"choices": [{"index": 0, "delta": {}, "finish_reason": whole["choices"][0]["finish_reason"]}]}
        if self.body.get("stream_options", {}).get("include_usage"):
            yield head | {"choices": [], "usage": whole["usage"]}
        yield "[DONE]"


def assistant_message(completion: Completion) -> dict[str, Json]:
    """What the model says, as this protocol writes it."""
    if not completion.calls:
        return {"role": "assistant", "content": completion.text}
    calls = [
        {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}
        for id, name, arguments in completion.calls
    ]
    return {"role": "assistant", "content": completion.text or None, "tool_calls": calls}

"""What the gateway needs to read and write in a protocol.

A request's history is a list of *entries*, and a reply's content a list of *blocks*. Both stay in the protocol's own
JSON. A *part* is what either of them says, in terms that all protocols share.
"""

import json
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal, TypeAlias

from retinue.types.values import Json

Fields: TypeAlias = dict[str, Json]


@dataclass(frozen=True)
class Part:
    """One thing that was said."""

    role: Literal["system", "user", "assistant", "thinking", "call", "tool"]
    content: Json
    """Text, a block of another kind such as an image, a call's arguments, or a tool's result."""
    call_id: str = ""
    tool: str = ""
    failed: bool = False
    """Whether the program flags a tool's result as an error."""


@dataclass
class Tokens:
    """A provider's count for one request. Cached tokens are among the input, and reasoning among the output."""

    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    output_reasoning_tokens: int = 0


class Assembler(ABC):
    """Puts a reply together from the events of its stream."""

    is_complete = False

    @abstractmethod
    def add(self, event: Fields) -> bool:
        """Takes an event in. Returns whether it begins a tool call or the reply's end, which must not go out yet."""

    @abstractmethod
    def writing(self, event: Fields) -> Fields:
        """What an event adds to the reply's `thinking` and to its `text`. Anything but text stands for nothing."""

    @abstractmethod
    def reply(self) -> Fields:
        """The reply so far, as it would be with no stream."""


class WireProtocol(ABC):
    """Reads and writes one protocol. A malformed request makes its methods raise `TypeError` and the like."""

    provider: ClassVar[str]
    route: ClassVar[str]
    prefixes: ClassVar[tuple[str, ...]]
    """How the names of its models begin in Retinue, with the usual one first."""
    history_field: ClassVar[str]
    instructions_field: ClassVar[str] = ""
    limit_fields: ClassVar[tuple[str, ...]]
    """The names of the limit on a reply's tokens, with the current one first."""

    def unsupported(self, body: Fields) -> str | None:
        """Why the gateway could not keep its promises for that request."""
        return None

    def entries(self, body: Fields) -> list[Fields]:
        """A request's history."""
        return list(body[self.history_field])

    def previous_reply(self, body: Fields) -> str | None:
        """The id of a reply, if the provider holds the history up to it."""
        return None

    def is_from_model(self, entry: Fields) -> bool:
        """Whether an entry is a reply, or a piece of one."""
        return bool(entry["role"] == "assistant")

    def user_entries(self, texts: Sequence[str]) -> list[Fields]:
        """Entries in which the user says those."""
        return [{"role": "user", "content": text} for text in texts]

    @abstractmethod
    def parts(self, entry: Fields) -> Iterator[Part]:
        """What an entry says."""

    @abstractmethod
    def without_results(self, entry: Fields, call_ids: Collection[str]) -> Fields | None:
        """The entry without the results of those calls, or None if nothing is left."""

    @abstractmethod
    def result_entries(self, results: Sequence[tuple[Fields, Part]]) -> list[Fields]:
        """Entries that give a model results, each of which comes with its call's block."""

    @abstractmethod
    def blocks(self, reply: Fields) -> list[Fields]:
        """A reply's content."""

    @abstractmethod
    def with_blocks(self, reply: Fields, blocks: list[Fields]) -> Fields:
        """The reply with other content."""

    @abstractmethod
    def reply_entries(self, reply: Fields) -> list[Fields]:
        """A reply as it stands in the history of the next request."""

    @abstractmethod
    def call_in(self, block: Fields) -> Part | None:
        """The call of one of the program's tools that a block holds, if any."""

    @abstractmethod
    def with_call(self, block: Fields, call_id: str, arguments: Fields | None = None) -> Fields:
        """A call's block with that id, and with those arguments if they are given."""

    @abstractmethod
    def tokens(self, reply: Fields) -> Tokens:
        """What the provider counted."""

    @abstractmethod
    def is_cut_off(self, reply: Fields) -> bool:
        """Whether the reply stopped at its limit."""

    def for_record(self, reply: Fields) -> Fields:
        """The reply without what it repeats of the request."""
        return reply

    @abstractmethod
    def assembler(self) -> Assembler:
        """A reader for one stream."""

    @abstractmethod
    def events(self, reply: Fields, sent: list[Fields] | None) -> Iterator[Json]:
        """A reply as a stream. If one has begun already, `sent` has the blocks that have gone out."""


def content_parts(role: str, content: Json) -> Iterator[Part]:
    """The parts of a message's content, which is text or a list of blocks."""
    speaker: Json = "system" if role in ("system", "developer") else "assistant" if role == "assistant" else "user"
    for block in [content] if isinstance(content, str) else content or ():
        said = block if isinstance(block, str) else block["text"] if "text" in block else without_cache_marks(block)
        if said:
            yield Part(speaker, said)


def without_cache_marks(value: Json) -> Json:
    """Clients move these marks from turn to turn, and a request may have only four."""
    if isinstance(value, dict):
        return {name: without_cache_marks(inner) for name, inner in value.items() if name != "cache_control"}
    return list(map(without_cache_marks, value)) if isinstance(value, list) else value


def parse_arguments(text: str) -> Fields:
    """A call's arguments. Text that is no JSON object stands under `input`."""
    try:
        arguments = json.loads(text or "{}")
    except (ValueError, RecursionError):
        return {"input": text}
    return arguments if isinstance(arguments, dict) else {"input": text}


def error_body(provider: str, status: int, message: str) -> Fields:
    """An error as that provider writes it."""
    kinds = {401: "authentication_error", 404: "not_found_error", 413: "request_too_large"}
    error = {"type": kinds.get(status, "api_error" if status >= 500 else "invalid_request_error"), "message": message}
    return {"type": "error", "error": error} if provider == "anthropic" else {"error": error | {"code": None}}

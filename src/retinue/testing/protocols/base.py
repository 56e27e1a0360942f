"""A request and its answer in terms that all protocols share."""

import json
import math
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import ClassVar

from retinue.formats.images import image_size
from retinue.testing.protocols.cache import PromptCache
from retinue.types.inline import inline_files, with_labels
from retinue.types.values import Json, as_text

CHARACTERS_A_TOKEN = 4
_PIXELS_A_TOKEN = 750


class Refusal(Exception):
    """The real server would not take the request."""

    def __init__(self, message: str, status: int = 400, code: str | None = None) -> None:
        self.message, self.status, self.code = message, status, code


@dataclass(frozen=True)
class Said:
    """One message, or one tool result, of a conversation."""

    role: str
    """`system`, `user`, `assistant` or `tool`."""
    text: str = ""
    call_ids: tuple[str, ...] = ()
    """The tool calls that an assistant's message makes, or the one that a result answers."""


@dataclass(frozen=True)
class Offered:
    """A tool, or the format of an answer in text."""

    name: str
    schema: dict[str, Json]
    strict: bool


@dataclass
class Completion:
    """What the model says, and what that costs."""

    id: str
    text: str = ""
    calls: list[tuple[str, str, str]] = field(default_factory=list)
    """The id, the tool and the arguments' JSON of each."""
    is_cut: bool = False
    input_tokens: int = 0
    """With those that were read from the cache or written to it."""
    output_tokens: int = 0
    read_tokens: int = 0
    written_tokens: int = 0
    is_slow: bool = False

    def pieces(self, text: str) -> list["Piece"]:
        """Text as a stream carries it: token by token if it is slow, or else in two parts that the reader must join."""
        cuts = [*range(0, len(text), CHARACTERS_A_TOKEN)] if self.is_slow else [0, len(text) // 2]
        return [Piece(text[start:end]) for start, end in pairwise([*cuts, len(text)]) if end > start]


class Piece(str):
    """Text that an event of a stream adds to the reply. By this class the server finds it in any protocol's event."""


def count_tokens(value: Json) -> int:
    """The scripted model has no tokenizer, and goes by length. An image costs a token for each 750 pixels."""
    if ";base64," not in (text := json.dumps(value)) and '"base64"' not in text:
        return len(text) // CHARACTERS_A_TOKEN
    pixels = sum(math.prod(image_size(image) or (0,)) for image in images_in(value))
    return len(json.dumps(with_labels(value))) // CHARACTERS_A_TOKEN + pixels // _PIXELS_A_TOKEN


def images_in(value: Json) -> list[bytes]:
    """The images in a request, or in a part of one."""
    return [file.content for file in inline_files(value) if file.is_image]


def text_of(content: Json) -> str:
    """The text of a message's content, which is text or a list of parts."""
    if isinstance(content, list):
        return "\n".join(part["text"] if "text" in part else as_text(with_labels(part)) for part in content)
    return as_text(content or "")


class Dialect(ABC):
    """Reads one request, and writes the answer to it."""

    longest_tool_name: ClassVar[int] = 64

    def __init__(self, body: dict[str, Json]) -> None:
        self.body = body

    @cached_property
    def conversation(self) -> list[Said]:
        """All that has been said, with the instructions first."""
        return list(self._conversation())

    @abstractmethod
    def _conversation(self) -> Iterator[Said]: ...

    @abstractmethod
    def tools(self) -> list[Offered]:
        """The functions that the model may call."""

    @abstractmethod
    def answer_format(self) -> Offered | None:
        """The schema that an answer in text is to fit."""

    @abstractmethod
    def max_tokens(self) -> int | None:
        """Where the answer is cut off."""

    @abstractmethod
    def input_tokens(self) -> int:
        """The size of the request."""

    @abstractmethod
    def use_cache(self, cache: PromptCache) -> tuple[int, int]:
        """Returns how many tokens are read from the cache, and how many are billed as written to it."""

    @abstractmethod
    def too_long(self, limit: int) -> Refusal:
        """The refusal of a request that does not fit the context."""

    @abstractmethod
    def error(self, refusal: Refusal) -> Json:
        """The body of an error."""

    @abstractmethod
    def response(self, completion: Completion) -> dict[str, Json]:
        """The body of an answer."""

    @abstractmethod
    def events(self, completion: Completion) -> Iterator[Json]:
        """The same as a stream. An event is named by its `type`, if it has one."""

    def check(self, headers: Mapping[str, str]) -> None:
        """Raises `Refusal` where the real server would. `headers` has names in lower case."""
        if not headers.keys() & {"authorization", "x-api-key", "api-key"}:
            raise Refusal("No API key was given.", 401)
        names = [tool.name for tool in self.tools()]
        pattern = f"^[a-zA-Z0-9_-]{{1,{self.longest_tool_name}}}$"
        for index, name in enumerate(names):
            if not re.fullmatch(pattern, name):
                raise Refusal(f"tools.{index}.name: {name!r} does not match the pattern '{pattern}'.")
        if len(set(names)) < len(names):
            raise Refusal("tools: Tool names must be unique.")
        for tool in self.tools():
            if tool.schema.get("type") != "object" or tool.schema.keys() & {"anyOf", "oneOf", "allOf"}:
                raise Refusal(f"Invalid schema for '{tool.name}': it must be an object at the top level.")
        self._check_calls_are_answered()

    def _check_calls_are_answered(self) -> None:
        waiting: set[str] = set()
        for said in [*self.conversation, Said("user")]:
            if said.role == "tool":
                if said.call_ids[0] not in waiting:
                    raise Refusal(f"The tool result {said.call_ids[0]!r} answers no call of the message before it.")
                waiting.remove(said.call_ids[0])
            elif waiting:
                raise Refusal(f"These tool calls have no result right after them: {', '.join(sorted(waiting))}.")
            else:
                waiting = set(said.call_ids)

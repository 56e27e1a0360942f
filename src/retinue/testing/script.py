"""What a script is given, and what it may return."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import takewhile

from retinue.testing.protocols import DIALECTS
from retinue.testing.protocols.base import Said, images_in
from retinue.types.values import Json, to_json

OUTPUT_TOOL = "final_result"


@dataclass(frozen=True)
class Ask:
    """One request to the model, as a script receives it."""

    body: dict[str, Json]
    """The request's JSON, as the worker sent it."""
    protocol: str = "chat"
    """`chat` or `responses` for OpenAI's two, and `messages` for Anthropic's."""
    headers: Mapping[str, str] = field(default_factory=dict, compare=False)
    """By their names in lower case."""

    @cached_property
    def _conversation(self) -> list[Said]:
        return DIALECTS[self.protocol](self.body).conversation

    @property
    def model(self) -> str:
        """The name of the model that was asked for, without its provider."""
        return str(self.body["model"])

    @property
    def instructions(self) -> str:
        """The subagent's instructions: all system and developer messages, joined by line breaks."""
        return "\n".join(said.text for said in self._conversation if said.role == "system")

    @property
    def prompt(self) -> str:
        """The first user message, which holds the task's input."""
        return next(said.text for said in self._conversation if said.role == "user")

    @property
    def turn(self) -> int:
        """The number of this request in its conversation, starting at 1."""
        return 1 + sum(said.role == "assistant" for said in self._conversation)

    @property
    def news(self) -> list[str]:
        """What has come since the model last spoke: tool results, in the order of the calls, or feedback."""
        latest = takewhile(lambda said: said.role != "assistant", reversed(self._conversation))
        return [said.text for said in latest if said.role in ("tool", "user")][::-1]

    @property
    def images(self) -> list[bytes]:
        """The images in the whole conversation, in order."""
        return images_in(self.body)

    @property
    def tools(self) -> list[str]:
        """The names of the tools on offer, without the one that carries the final answer."""
        return [tool.name for tool in DIALECTS[self.protocol](self.body).tools() if tool.name != OUTPUT_TOOL]


class Call:
    """A script returns this to make the model call a tool, or a list of these to call several at once."""

    def __init__(self, tool: str, /, **arguments: object) -> None:
        self.tool = tool
        self.arguments = to_json(arguments)


@dataclass(frozen=True)
class Say:
    """Text as it stands, whatever form of answer was asked for. It may also come in a list with `Call`s."""

    text: str


@dataclass(frozen=True)
class Answer:
    """A final answer with its reasoning and confidence. A script's plain value is taken as `Answer(value)`."""

    output: object
    reasoning: str = "As scripted."
    confidence: float | None = 1.0


@dataclass(frozen=True)
class Slowly:
    """Has the model write `reply`, which is anything else that a script may return, four characters at a time.

    `pause` is called after each piece, with all that has been written. It may block, and if it raises
    `ConnectionError`, the connection breaks there.
    """

    reply: object
    pause: Callable[[str], object] = lambda written: time.sleep(0.02)


@dataclass(frozen=True)
class Reply:
    """An HTTP response of your own making, such as `Reply(500)`."""

    status: int = 200
    body: Json = field(default_factory=lambda: {"error": {"message": "scripted failure"}})
    headers: Mapping[str, str] = field(default_factory=dict)

"""What a task that waits for a message, or for a time, is given. Team files and Python teams make the same."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from retinue.types.options import Seconds, Strict, seconds
from retinue.types.values import Json, fingerprint

WAIT_ID_PREFIX = "w"
"""Tells the id of a wait from that of a review. A workflow waits for both in the same way."""

NO_DEFAULT: Any = object()
"""Stands for an argument that was left out, where None is a value like any other."""

_MAX_NAME = 200


def message_name(name: object) -> str:
    """Returns the name of a message without the space around it, or raises `ValueError` if it cannot be one."""
    text = str(name).strip() if isinstance(name, str | int) and not isinstance(name, bool) else ""
    if not 0 < len(text) <= _MAX_NAME or not text.isprintable():
        raise ValueError(f"{repr(name)[:60]} cannot name a message. Use 1 to {_MAX_NAME} printable characters")
    return text


def about_digest(value: Json) -> str:
    """What a wait holds of the value that it is about."""
    return fingerprint(value)[:20]


class MessageWait(Strict):
    """The input of a `wait` task."""

    name: Annotated[str, BeforeValidator(message_name)]
    deadline: Seconds | None = None
    otherwise: Json = None
    """The output if the deadline passes. If it is not given, the task fails then."""
    json_schema: dict[str, Json] | None = Field(default=None, alias="schema")
    about: str = ""
    """A digest of what the message is to be about. A rerun or a fork reuses the message while this is the same."""


class Sleep(Strict):
    """The input of a `sleep` task."""

    duration: Annotated[float, Field(ge=0, le=3650 * 86400), BeforeValidator(seconds)]
    about: str = ""

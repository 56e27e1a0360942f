"""Errors that end a call or an attempt, and the form in which an error goes on record."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self, TypeAlias

from retinue.types.errors import ToolError
from retinue.types.values import Json

LONGEST_RETRY_AFTER = 3600
"""In seconds. A provider that asks for a longer wait is tried again after this."""


class Superseded(Exception):
    """The task has ended, or a newer attempt at it has begun."""


class TimedOut(Exception):
    """The attempt outlasted its timeout."""


class Rejected(ToolError):
    """A reviewer said no."""

    @classmethod
    def from_answer(cls, what: str, answer: dict[str, Json]) -> Self:
        """The error for the answer to a review. `what` begins its message, as in "The call of pay"."""
        reason = f": {answer['reason']}" if answer["reason"] else "."
        return cls(f"{what} was rejected by {answer['by'] or 'a reviewer'}{reason}")


@dataclass(frozen=True)
class Failure:
    """An exception as it goes on record, with what follows from it."""

    type: str
    message: str
    traceback: str | None = None
    final: bool = False
    """Another attempt would fail in the same way."""
    retry_after: float | None = None
    """The seconds that the provider asked us to wait."""
    is_outage: bool = False
    """The provider is down, overloaded or limiting us, so waiting is likely to help."""
    bad_answer: bool = False
    """The model's last answers are to blame, so the next attempt must not replay them."""
    maybe_billed: bool = True
    """False if the provider answered with an error status, and so charged nothing."""


Diagnose: TypeAlias = Callable[[BaseException], Failure]
"""Makes a `Failure` of an exception. The journal is given one, since it knows no framework's exceptions."""

"""Errors whose text is written for the user."""

from collections.abc import Iterable
from difflib import get_close_matches

from pydantic import ValidationError


class RetinueError(Exception):
    """Something the user can put right. The message says what, where and how; the CLI prints no traceback."""


class NotFound(RetinueError):
    """No run, task, review or team has the name given."""


class Conflict(RetinueError):
    """The request is valid but comes too late or too early, as when the review is already decided."""


class ToolError(Exception):
    """Raise this in a tool to say that it failed *without acting*. Any other error of a `once` tool opens a review."""


class TaskFailed(Exception):
    """A task ended without an output. `status` is `failed`, `timed_out`, `cancelled` or `skipped`."""

    def __init__(self, key: str, status: str, error_type: str, message: str) -> None:
        super().__init__(f"task {key} {status.replace('_', ' ')}: {message}")
        self.key = key
        self.status = status
        self.error_type = error_type
        self.message = message


def suggest(word: str, known: Iterable[str]) -> str:
    """Returns a hint to append to an error about an unknown name: the closest known name, or else a list of them.

    The hint starts with a space, and is empty if no name is known.
    """
    names = sorted(known)
    lowered = {name.lower(): name for name in names}
    if close := get_close_matches(word.lower(), lowered, n=1):
        return f" Did you mean '{lowered[close[0]]}'?"
    return f" Known: {', '.join(names[:12])}{', ...' if len(names) > 12 else ''}." if names else ""


def field_errors(error: ValidationError) -> str:
    """Describes each invalid field by name, leaving out its value, which may be large or private."""
    problems = [
        f"{'.'.join(map(str, found['loc'])) or 'the value'}: {found['msg'].removeprefix('Value error, ')}"
        for found in error.errors()[:10]
    ]
    return "; ".join(problems)

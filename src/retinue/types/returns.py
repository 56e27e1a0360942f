"""Turns what a tool returned into JSON. The tool may have acted by then, so no fault here is taken for the tool's."""

import inspect
import logging
from collections.abc import Callable, Iterator
from typing import Any

from pydantic_core import PydanticSerializationError

from retinue.types.errors import RetinueError
from retinue.types.status import Effect
from retinue.types.values import Json, plain_form, to_json

log = logging.getLogger("retinue")

UNUSABLE = "unusable"
"""The format of a result that stands in for what a `once` tool returned. Its value is a text that says why."""


class UnusableResult(RetinueError):
    """A `once` tool returned normally, but with a value that cannot go on record or be passed on."""


def returned_json(
    value: object, effect: Effect, dump: Callable[[Any, Callable[[Any], object]], Json] = to_json
) -> Json:
    """A tool's result as JSON. `dump` takes the value, and a function for the objects that pydantic does not know.

    A `once` tool cannot be mended and called again, so an object of its that has no JSON form becomes its `repr`.
    """
    # In these cases the tool's work is still to come, so an exception is the tool's own.
    if inspect.isawaitable(value) or inspect.isasyncgen(value):
        raise RetinueError("The tool returned something that has yet to be awaited. Is an `await` missing?")
    if isinstance(value, Iterator):
        value = list(value)
    try:
        return dump(value, _plain_form_or_repr if effect == "once" else plain_form)
    except Exception as error:
        cause = "Circular reference, or nested too deeply" if isinstance(error, RecursionError) else error
        message = str(error) if isinstance(error, RetinueError) else f"A value cannot be passed as JSON ({cause})."
        raise (UnusableResult if effect == "once" else RetinueError)(message) from error


def _plain_form_or_repr(value: object) -> object:
    try:
        return plain_form(value)
    except PydanticSerializationError:
        name = type(value).__qualname__
    log.warning("A tool returned a %s, which has no JSON form. Its repr is passed on in its place.", name)
    return f"<{name} object>" if type(value).__repr__ is object.__repr__ else repr(value)  # an address would vary

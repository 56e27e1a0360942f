"""What a model may have meant, if its answer is right but not in the form that was asked for."""

import json
import re
from collections.abc import Collection, Iterator
from contextlib import suppress

from retinue.types.values import Json

_FENCED = re.compile(r"```\w*\r?\n(.*?)\s*(?:```|\Z)", re.DOTALL)
_BROKEN_ANSWER = re.compile(r'\{\s*"(reasoning|output|confidence)"\s*:')
_BESIDE_OUTPUT = ("reasoning", "confidence")


def readings(given: str | dict[str, Json], own_keys: Collection[str]) -> Iterator[dict[str, Json]]:
    """Answers with an `output`, the likeliest first. `own_keys` are the properties that the output's schema lists."""
    if isinstance(given, str):
        for value in _parsed(given):
            yield from readings(value, own_keys) if isinstance(value, dict) else [{"output": value}]
        if not _BROKEN_ANSWER.search(given):
            yield {"output": given.strip()}
        return
    if isinstance(output := given.get("output"), str):
        yield from (given | {"output": value} for value in _parsed(output))
    if "output" in given:
        yield given
    beside = {key: given[key] for key in _BESIDE_OUTPUT if key in given and key not in own_keys}
    if (bare := {key: given[key] for key in given if key not in beside}) and (
        "output" not in bare or "output" in own_keys
    ):
        yield beside | {"output": bare}


def _parsed(text: str) -> Iterator[Json]:
    """The text as JSON, or else the object or list in its first fenced block."""
    fenced = _FENCED.search(text)
    for candidate in (text, fenced[1]) if fenced and fenced[1].startswith(("{", "[")) else (text,):
        with suppress(ValueError, RecursionError):
            yield json.loads(candidate, parse_constant=int)  # which refuses NaN and Infinity

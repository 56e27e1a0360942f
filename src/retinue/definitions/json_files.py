"""JSON that users write, with messages that name the line and the fix."""

import json
import math
from collections import Counter

from retinue.types.errors import RetinueError
from retinue.types.values import Json


def read_json(text: str, name: str, line: int = 0) -> Json:
    """Parses standard JSON only. Python's parser would also accept NaN, and a key that is given twice."""
    try:
        return json.loads(text, parse_constant=_finite, parse_float=_finite, object_pairs_hook=_object)
    except json.JSONDecodeError as error:
        place, hint = f"{name}:{line or error.lineno}", _json_hint(error, one_line=bool(line))
        raise RetinueError(f"{place}: not valid JSON at column {error.colno}: {error.msg}{hint}") from None
    except (ValueError, RecursionError) as error:
        reason = "nested too deeply" if isinstance(error, RecursionError) else error
        raise RetinueError(f"{name}{f':{line}' if line else ''}: not valid JSON: {reason}") from None


def _json_hint(error: json.JSONDecodeError, *, one_line: bool) -> str:
    before, after = error.doc[: error.pos].rstrip(), error.doc[error.pos :].strip()
    if not before and not after:
        return ". The file is empty: write JSON in it, like {}"
    if after.startswith("```"):
        return ". Remove the Markdown fence, ```"
    if after.startswith(("//", "/*", "#")):
        return ". Remove the comment: JSON has none"
    if one_line and before in ("[", "{") and not after:
        return ". Each line must hold a whole value. For one value over several lines, name the file .json"
    if "trailing comma" in error.msg or (before.endswith(",") and after.startswith(("]", "}"))):
        return ". Remove the comma after the last item"
    if error.msg == "Extra data" and not one_line:
        return ". For one value a line, name the file .jsonl"
    return ""


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text[:40]} is not a finite number. Write null, or put quotes around it")
    return number


def _object(pairs: list[tuple[str, Json]]) -> dict[str, Json]:
    if len(found := dict(pairs)) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {key[:40]!r} is given twice. Remove one")
    return found


def read_json_lines(text: str, name: str) -> list[Json]:
    """Parses one value a line."""
    return [read_json(line, name, number) for number, line in enumerate(text.split("\n"), 1) if line.strip()]

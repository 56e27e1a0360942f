"""Labels: the names and values, such as `customer=acme`, by which runs are found and summed up."""

import re
import unicodedata
from collections.abc import Iterable, Mapping

from retinue.types.errors import RetinueError

MAX_LABELS = 20
MEMO_KEY = "retinue.labels"
"""The entry of a workflow's memo that has its run's labels."""

_MAX_VALUE_CHARS = 200
_NAME = re.compile(r"\w[\w.-]{0,62}")


def label_name(name: object) -> str:
    """The name as it is stored. Raises `RetinueError` if it cannot be a label's."""
    if isinstance(name, str) and _NAME.fullmatch(tidy := _tidy(name)):
        return tidy
    raise RetinueError(
        f"{str(name)[:70]!r} cannot be the name of a label. Use 1 to 63 letters, digits and `_`, "
        "with `.` and `-` after the first."
    )


def label_value(name: str, value: object) -> str:
    """The value as it is stored: text, which is empty for None. Raises `RetinueError` if it cannot be a label's."""
    if value is None:
        return ""
    if not isinstance(value, str | int | float):
        raise RetinueError(f"The label {name} must be text or a number, and not a {type(value).__name__}.")
    text = str(value).lower() if isinstance(value, bool) else _tidy(str(value))
    if len(text) > _MAX_VALUE_CHARS or any(unicodedata.category(one) in ("Cc", "Cs", "Zl", "Zp") for one in text):
        raise RetinueError(f"The label {name} must be one line of at most {_MAX_VALUE_CHARS} characters.")
    return text


def checked_labels(given: object) -> dict[str, str]:
    """Labels as they are stored, in the order of their names. An empty value stands for no label of that name."""
    if not isinstance(given, Mapping):
        raise RetinueError('Labels are names with values, like {"customer": "acme"}.')
    if sum(value not in (None, "") for value in given.values()) > MAX_LABELS:
        raise RetinueError(f"A run can have at most {MAX_LABELS} labels.")
    named = {label_name(name): value for name, value in given.items()}
    return {name: label_value(name, named[name]) for name in sorted(named)}


def label_filter_of(pairs: Iterable[str]) -> dict[str, list[str]]:
    """Reads filters that are written as `NAME=VALUE`. A name may come with several values."""
    wanted: dict[str, list[str]] = {}
    for pair in pairs:
        name, _, value = pair.partition("=")
        wanted.setdefault(name.strip(), []).append(value)
    return wanted


def _tidy(text: str) -> str:
    """An accent that was typed apart from its letter, as in the file names of macOS, must not make another label."""
    return unicodedata.normalize("NFC", text.strip())

"""Hides personal data and credentials before they reach an event, a log line or a span."""

import json
import re
from collections.abc import Iterator
from functools import lru_cache

from retinue.storage.detectors import PHONE_WORDS, REACH, Span, find_sensitive
from retinue.storage.fields import Fields
from retinue.types.config import MaskConfig
from retinue.types.values import Json, storable

_PHONE_KEY = re.compile(rf"{PHONE_WORDS}s?\Z", re.IGNORECASE)
_NUMBER_KEY = re.compile(r"card|卡号|身份证|national|resident", re.IGNORECASE)
_DIGITS = re.compile(r"[+(]{0,2}\d(?:[ ().-]{0,2}\d){6,18}")
_SHORT = 80
_quote = json.JSONEncoder(ensure_ascii=False, default=str).encode


class Masker:
    """With `enabled: false` nothing is hidden, and `summary` only shortens."""

    def __init__(self, config: MaskConfig) -> None:
        self._enabled = config.enabled
        self._fields = Fields(config.fields)
        self._patterns = []
        if config.patterns:
            import regex  # `re` cannot tell that a match runs past the end of an excerpt

            self._patterns = [regex.compile(pattern) for pattern in config.patterns]
        self._short_text = lru_cache(maxsize=4096)(self._whole_text)  # keys and names come again and again

    def text(self, text: str) -> str:
        if not self._enabled:
            return text
        return self._short_text(text) if len(text) <= _SHORT else self._whole_text(text)

    def value(self, value: Json) -> Json:
        """A masked copy. Keys are masked too; a number only when its key says what it is."""
        if not self._enabled:
            return value
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, list | tuple):
            return list(map(self.value, value))
        if not isinstance(value, dict):
            return value
        masked: dict[str, Json] = {}
        for key, item in value.items():
            name = self.text(key) if isinstance(key, str) else key
            if name in masked:  # two addresses as keys must stay two entries
                name = f"{name} {len(masked) + 1}"
            masked[name] = self._by_key(str(key), item) or self.value(item)
        return masked

    def summary(self, value: Json, limit: int = 300) -> str:
        """One masked line of at most `limit` characters: text as it is, anything else as JSON. `…` marks a cut."""
        if isinstance(value, str):
            line = " ".join(self._excerpt(value, limit).split())
        else:
            line = ""
            for piece in self._pieces(value, limit):
                line += piece
                if len(line) > limit:
                    break
        return storable(line if len(line) <= limit else line[: limit - 1] + "…")

    def _pieces(self, value: Json, limit: int) -> Iterator[str]:
        """Masked JSON text, lazily, so that the caller pays only for what it takes."""
        if isinstance(value, str):
            yield _quote(self._excerpt(value, limit))
        elif isinstance(value, dict):
            yield "{"
            for index, (key, item) in enumerate(value.items()):
                yield f"{', ' if index else ''}{_quote(self._excerpt(str(key), limit))}: "
                yield from self._pieces((self._enabled and self._by_key(str(key), item)) or item, limit)
            yield "}"
        elif isinstance(value, list | tuple):
            yield "["
            for index, item in enumerate(value):
                if index:
                    yield ", "
                yield from self._pieces(item, limit)
            yield "]"
        else:
            yield _quote(value)

    def _excerpt(self, text: str, limit: int) -> str:
        if len(text) <= limit:
            return self.text(text)
        # Look past the cut, so that whatever lies across it is recognised, and replaced whole.
        window = text[: limit + REACH]
        spans = self._spans(window, cut=len(window) < len(text)) if self._enabled else []
        shown, end = _replace(window, spans, limit)
        return shown if end == len(text) else shown + "…"

    def _whole_text(self, text: str) -> str:
        spans = self._spans(text, cut=False)
        return _replace(text, spans, len(text))[0] if spans else text

    def _spans(self, text: str, *, cut: bool) -> list[Span]:
        spans = [*self._fields.find(text), *find_sensitive(text)]
        for pattern in self._patterns:
            spans += [(*found.span(), "[masked]") for found in pattern.finditer(text, partial=cut) if found[0]]
        return spans

    def _by_key(self, key: str, item: Json) -> str | None:
        if item is None:
            return None
        if label := self._fields.replacement(key[-_SHORT:]):
            return label
        if isinstance(item, str | int) and _DIGITS.fullmatch(digits := str(item)):
            if _PHONE_KEY.search(key[-_SHORT:]):
                return "[phone]"
            if _NUMBER_KEY.search(key[-_SHORT:]) and (masked := self.text(digits)) != digits:
                return masked
        return None


def _replace(text: str, spans: list[Span], stop: int) -> tuple[str, int]:
    """The text up to `stop` with its spans replaced, and how much of it that covers. Overlapping spans merge."""
    parts, position = [], 0
    for start, end, label in sorted(spans, key=lambda span: (span[0], -span[1])):
        if start >= stop:
            break
        if start >= position:
            parts += [text[position:start], label]
        position = max(position, end)
    return "".join(parts) + text[position:stop], max(position, stop)

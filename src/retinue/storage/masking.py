"""Hides personal data and credentials before they reach an event, a log line or a span."""

import json
import re
from collections.abc import Iterator
from functools import lru_cache

from retinue.storage.sensitive_fields import SensitiveFields
from retinue.storage.sensitive_patterns import LOOKAHEAD, PHONE_WORDS, Span, find_sensitive, unsettled_length
from retinue.types.config import MaskConfig
from retinue.types.inline import inline_file
from retinue.types.text import NormalizedText, normalize
from retinue.types.values import Json, storable

_PHONE_KEY = re.compile(rf"{PHONE_WORDS}s?\Z", re.IGNORECASE)
_NUMBER_KEY = re.compile(r"card|卡号|身[份分]证|national|resident", re.IGNORECASE)
_DIGITS = re.compile(r"[+(]{0,2}\d(?:[ ().-]{0,2}\d){6,18}")
_SHORT_CHARS = 80
_quote = json.JSONEncoder(ensure_ascii=False, default=str).encode


class Masker:
    """Replaces sensitive text with labels such as `[email]`. With `enabled: false` it hides nothing."""

    def __init__(self, config: MaskConfig) -> None:
        self._enabled = config.enabled
        self._hides_files = config.images
        self._fields = SensitiveFields(config.fields)
        self._patterns = []
        if config.patterns:
            import regex  # unlike `re`, it finds partial matches, which run past the end of an excerpt

            self._patterns = [regex.compile(pattern) for pattern in config.patterns]
        self._mask_cached = lru_cache(maxsize=4096)(self._mask)  # keys and names repeat often

    def text(self, text: str) -> str:
        """Returns the text with everything sensitive replaced."""
        if not self._enabled:
            return text
        return self._mask_cached(text) if len(text) <= _SHORT_CHARS else self._mask(text)

    def beginning(self, text: str) -> str:
        """Masks a text that is still being written, and leaves out its end as far as that may yet prove sensitive."""
        if not self._enabled:
            return text
        normal, spans = NormalizedText(text), self._find_spans(text, cut=True)
        settled = len(normal.text) - unsettled_length(normal.text)
        stop = normal.original_span(settled - 1, settled)[1] if settled else 0
        for pattern in self._patterns:  # a match may be the beginning of a longer one
            starts = (start for start, _, _ in spans if start > len(text) - LOOKAHEAD)
            stop = min([stop, *(start for start in starts if pattern.fullmatch(text, start, partial=True))])
        for start, end, _ in sorted(spans, reverse=True):
            if end > stop or end == len(text):
                stop = min(stop, start)
        return _replace_spans(text, spans, stop)[0]

    def value(self, value: Json) -> Json:
        """Returns a masked copy of a JSON value, keys included. A number is masked only if its key says what it is."""
        if not self._enabled:
            return value
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, list | tuple):
            return list(map(self.value, value))
        if not isinstance(value, dict):
            return value
        if file := inline_file(value):
            return file.label if self._hides_files else self._around(file.data, value)
        masked: dict[str, Json] = {}
        for key, item in value.items():
            name = self.text(key) if isinstance(key, str) else key
            if name in masked:  # two addresses as keys must stay two entries
                name = f"{name} {len(masked) + 1}"
            masked[name] = self._replacement_by_key(str(key), item) or self.value(item)
        return masked

    def _around(self, data: str, value: Json) -> Json:
        """Masks all of an inline file but its Base64, where a pattern that matched would only do damage."""
        if isinstance(value, dict):
            return {
                self.text(key): self._replacement_by_key(key, item) or self._around(data, item)
                for key, item in value.items()
            }
        is_data = isinstance(value, str) and value.rpartition(";base64,")[2] == data
        return value if is_data else self.value(value)

    def summary(self, value: Json, limit: int = 300) -> str:
        """Returns the value as one masked line of at most `limit` characters. `…` marks a cut.

        Text is shown as it is, and anything else as JSON.
        """
        if isinstance(value, str):
            line = " ".join(self._excerpt(value, limit).split())
        else:
            line = ""
            for piece in self._json_pieces(value, limit):
                line += piece
                if len(line) > limit:
                    break
        return storable(line if len(line) <= limit else line[: limit - 1] + "…")

    def _json_pieces(self, value: Json, limit: int) -> Iterator[str]:
        """Yields masked JSON text piece by piece, so that summarising a large value masks only its beginning."""
        if isinstance(value, str):
            yield _quote(self._excerpt(value, limit))
        elif file := inline_file(value):
            yield _quote(file.label)
        elif isinstance(value, dict):
            yield "{"
            for index, (key, item) in enumerate(value.items()):
                yield f"{', ' if index else ''}{_quote(self._excerpt(str(key), limit))}: "
                yield from self._json_pieces(
                    (self._enabled and self._replacement_by_key(str(key), item)) or item, limit
                )
            yield "}"
        elif isinstance(value, list | tuple):
            yield "["
            for index, item in enumerate(value):
                if index:
                    yield ", "
                yield from self._json_pieces(item, limit)
            yield "]"
        else:
            yield _quote(value)

    def _excerpt(self, text: str, limit: int) -> str:
        if len(text) <= limit:
            return self.text(text)
        # Look past the cut, so that whatever lies across it is recognised, and replaced whole.
        window = text[: limit + LOOKAHEAD]
        spans = self._find_spans(window, cut=len(window) < len(text)) if self._enabled else []
        shown, end = _replace_spans(window, spans, limit)
        return shown if end == len(text) else shown + "…"

    def _mask(self, text: str) -> str:
        spans = self._find_spans(text, cut=False)
        return _replace_spans(text, spans, len(text))[0] if spans else text

    def _find_spans(self, text: str, *, cut: bool) -> list[Span]:
        # Normalising can also hide something: to the patterns, a dash before a number makes it the tail of an id.
        spans = self._search(text, cut)
        if not text.isascii() and (normal := NormalizedText(text)).text != text:
            spans += [
                (*normal.original_span(start, end), label) for start, end, label in self._search(normal.text, cut)
            ]
        return spans

    def _search(self, text: str, cut: bool) -> list[Span]:
        spans = [*self._fields.find(text), *find_sensitive(text)]
        for pattern in self._patterns:
            spans += [(*match.span(), "[masked]") for match in pattern.finditer(text, partial=cut) if match[0]]
        return spans

    def _replacement_by_key(self, key: str, item: Json) -> str | None:
        """Returns what replaces an item that is sensitive because of its key, or None if it is not."""
        if item is None:
            return None
        if label := self._fields.replacement(key[-_SHORT_CHARS:]):
            return label
        if not isinstance(item, str | int):
            return None
        digits = str(item)
        if _DIGITS.fullmatch(digits if digits.isascii() else normalize(digits[:_SHORT_CHARS])):
            name = normalize(key[-_SHORT_CHARS:])
            if _PHONE_KEY.search(name):
                return "[phone]"
            if _NUMBER_KEY.search(name) and (masked := self.text(digits)) != digits:
                return masked
        return None


def _replace_spans(text: str, spans: list[Span], stop: int) -> tuple[str, int]:
    """Returns the text up to `stop` with its spans replaced, and where in the original that ends.

    A span that crosses `stop` is replaced whole. Spans that overlap get one label.
    """
    parts, position = [], 0
    for start, end, label in sorted(spans, key=lambda span: (span[0], -span[1])):
        if start >= stop:
            break
        if start >= position:
            parts += [text[position:start], label]
        position = max(position, end)
    return "".join(parts) + text[position:stop], max(position, stop)

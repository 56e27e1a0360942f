"""Finds a figure or a phrase in a value, however its numbers are written."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field
from decimal import Decimal
from itertools import islice

from retinue.types.errors import RetinueError
from retinue.types.values import Json

_MAX_NEEDLE_CHARS = 2000
_CONTEXT_CHARS = 70
"""How much text an excerpt has on each side of the match."""

_SCALES = {
    "thousand": 3,
    "million": 6,
    "billion": 9,
    "trillion": 12,
    "万亿": 12,
    "千万": 7,
    "百万": 6,
    "万": 4,
    "亿": 8,
}
_THOUSANDS_MARKS = ",\u00a0\u202f\u2009'\u2019"
# The fraction is an atomic group, since before Python 3.11.5 `?+` would keep the full stop of "5.".
_NUMBER = (
    r"(?<!\d)(?<!\d[.\uff0e])"
    rf"(?:\d{{1,3}}(?:\.\d{{3}}){{1,9}},\d{{1,2}}(?![\d.])|(?:\d{{1,3}}(?:[{_THOUSANDS_MARKS}]\d{{3}}){{1,9}}(?!\d)|\d++)(?>[.\uff0e]\d++|))"
)
# Hashes and UUIDs are matched first and skipped, so that the digits in them do not count as figures.
_ID = r"(?<![a-z\d])(?:[a-f\d]{8}(?:-[a-f\d]{4}){3}-[a-f\d]{12}|(?=[a-z\d]{7})[a-z]*+\d++[a-z]++\d[a-z\d]*+)"
_FIGURE = re.compile(rf"{_ID}|(?P<number>{_NUMBER})(?: ?(?P<scale>{'|'.join(_SCALES)}))?", re.IGNORECASE)
_NUMBERS = re.compile(f"({_NUMBER})")
_LETTER = "a-z\u00c0-\u024f\u0370-\u052f"
"""The letters of the scripts that put spaces between words."""
_WORD = re.compile(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+")
_MARKER = re.compile(r"(?m)^[ \t#>*]{0,12}\d{1,3}[.)](?=\s)|(?<=\S) ?\[\^?\d{1,3}\]")
"""The number of a list item or a citation."""


def _canonical(number: str) -> str:
    """One spelling for each number: `1,234.50`, `1.234,50` and `1234.5` all give `1234.5`."""
    if not number.isascii():
        number = unicodedata.normalize("NFKC", number)
    if 0 < number.find(".") < number.find(","):
        number = number.replace(".", "").replace(",", ".")
    whole, _, fraction = re.sub(r"[^\d.]", "", number).partition(".")
    return f"{whole.lstrip('0') or 0}.{fraction.rstrip('0')}".rstrip(".")


def _scaled(found: re.Match[str]) -> str | None:
    """The value of a figure like `5 million`, or None if it has no such word."""
    power = _SCALES.get((found["scale"] or "").casefold())
    return (
        _canonical(f"{Decimal(_canonical(found['number'])).scaleb(power):f}") if power and len(found[0]) < 40 else None
    )


def _readings(found: re.Match[str]) -> set[str]:
    """The values that a figure may stand for. `1,234` in a CSV row may be one number or two."""
    number, (start, end) = found["number"], found.span("number")
    readings = {_canonical(number), _scaled(found) or _canonical(number)}
    if "," in number and (found.string[start - 1 : start] == "," or re.match(r",\S", found.string[end : end + 2])):
        readings |= set(map(_canonical, number.split(",")))  # cells of a CSV row
    return readings


def _figures(text: str) -> Iterator[re.Match[str]]:
    return (found for found in _FIGURE.finditer(text) if found["number"])


def leaves(value: Json, *, keys: bool = True) -> Iterator[tuple[str, str, Json]]:
    """Yields each text and number in a value, in order: its path, its text, and the list or object that holds it."""
    stack: list[tuple[str, Json, Json]] = [("", value, None)]
    while stack:
        where, item, holder = stack.pop()
        if isinstance(item, dict):
            for name, inner in reversed(item.items()):
                place = f"{where}.{name}" if where else name
                stack += [(place, inner, item), (place, name, item)] if keys else [(place, inner, item)]
        elif isinstance(item, list):
            stack += [(f"{where}[{index}]", item[index], item) for index in reversed(range(len(item)))]
        elif isinstance(item, float):
            yield where, f"{Decimal(repr(item)):f}", holder
        elif item is not None:
            yield where, str(item).lower() if isinstance(item, bool) else str(item), holder


def figures_in(value: Json) -> list[str]:
    """The distinct figures in a value, as they are written."""
    found: dict[str, str] = {}
    for _, text, _ in leaves(value, keys=False):
        for figure in _figures(_MARKER.sub(" ", text)):
            if len(figure[0]) < _MAX_NEEDLE_CHARS:
                found.setdefault(_scaled(figure) or _canonical(figure["number"]), figure[0])
    return list(found.values())


def excerpt(text: str, start: int = 0, end: int = _CONTEXT_CHARS) -> str:
    """The text around a span, on one line. Mask before cutting: half of a secret is not recognised."""
    left, right = max(start - _CONTEXT_CHARS, 0), end + _CONTEXT_CHARS
    if left:  # cut between words, where there are spaces
        left = max(left, text.find(" ", left, min(left + 15, start)))
    if right < len(text) and (space := text.rfind(" ", max(right - 15, end), right)) > 0:
        right = space
    return "…" * (left > 0) + " ".join(text[left:right].split()) + "…" * (right < len(text))


@dataclass(frozen=True)
class Hit:
    """A match of a needle in a value."""

    excerpt: str
    location: str | None = None
    """Where it is in structured data, like `[2].text`."""
    beside: dict[str, Json] = field(default_factory=dict)
    """A few short fields of the same object."""

    def shared_words(self, other: "Hit") -> int:
        """How many words their excerpts share."""
        return len(set(_WORD.findall(self.excerpt.lower())) & set(_WORD.findall(other.excerpt.lower())))


class Needle:
    """The text to look for: a figure, or else a phrase. Letter case and spacing do not count."""

    def __init__(self, text: str, *, whole_words: bool = True) -> None:
        self.text = text = text.strip()
        if not 0 < len(text) <= _MAX_NEEDLE_CHARS:
            raise RetinueError(f"The text to look for must have from 1 to {_MAX_NEEDLE_CHARS:,} characters.")
        whole = _FIGURE.fullmatch(text.strip("$€£¥\uffe5%\uff05+-\u2212 "))
        self._figure = whole if whole and whole["number"] else None
        self.readings = _readings(self._figure) if self._figure else set()
        self._numbers: list[str] = []
        if self._figure:  # a search for its leading digits rules most texts out before any number is parsed
            digits = _canonical(self._figure["number"]).replace(".", "").strip("0")[:8]
            pattern = f"[.\uff0e{_THOUSANDS_MARKS}]?".join(f"[{digit}{chr(0xFF10 + int(digit))}]" for digit in digits)
        else:
            pieces = _NUMBERS.split(text)
            self._numbers = [_canonical(number) for number in pieces[1::2]]
            words = [r"\s*+".join(map(re.escape, re.split(r"\s+", piece))) for piece in pieces[::2]]
            pattern = f"({_NUMBER})".join(words)
            if whole_words:
                starts, ends = (bool(re.match(f"[{_LETTER}]", edge, re.IGNORECASE)) for edge in (text[0], text[-1]))
                pattern = f"(?<![{_LETTER}])" * starts + pattern + f"(?![{_LETTER}])" * ends
        self._pattern = re.compile(pattern, re.IGNORECASE)

    def span(self, text: str) -> tuple[int, int] | None:
        """Where the first match in a text starts and ends."""
        found = self._pattern.search(text)
        if found and self._figure:
            return next((figure.span() for figure in _figures(text) if self.matches_figure(figure)), None)
        while found and [_canonical(number) for number in found.groups()] != self._numbers:
            found = self._pattern.search(text, found.start() + 1)
        return found.span() if found else None

    def matches_figure(self, figure: re.Match[str]) -> bool:
        """Whether a figure that was found in a text has the needle's value."""
        assert self._figure
        if figure["scale"] and self._figure["scale"]:  # 5 million is not 5 billion
            return _scaled(figure) == _scaled(self._figure)
        return not self.readings.isdisjoint(_readings(figure))

    def find(self, value: Json) -> Hit | None:
        """The first match anywhere in a value."""
        for where, text, holder in leaves(value):
            if span := self.span(text):
                return _hit(where, text, holder, span)
        return None


def _hit(where: str, text: str, holder: Json, span: tuple[int, int]) -> Hit:
    beside = {
        name: item
        for name, item in islice(holder.items() if isinstance(holder, dict) else (), 20)
        if isinstance(item, str | int | float) and len(str(item)) <= 120 and f".{where}".rpartition(f".{name}")[2]
    }
    return Hit(excerpt(text, *span), where or None, dict(islice(beside.items(), 4)))


class FigureIndex:
    """The figures in a value, parsed once so that many needles can be looked up."""

    def __init__(self, value: Json) -> None:
        self.readings: dict[str, list[tuple[str, Json, re.Match[str]]]] = {}
        for where, text, holder in leaves(value):
            for found in _figures(text):
                for reading in _readings(found):
                    self.readings.setdefault(reading, []).append((where, holder, found))

    def find(self, figure: Needle) -> Hit | None:
        """A match of a needle that is a figure."""
        for reading in sorted(figure.readings):
            for where, holder, found in self.readings.get(reading, ()):
                if figure.matches_figure(found):
                    return _hit(where, found.string, holder, found.span())
        return None

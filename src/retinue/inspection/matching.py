"""Finds a figure or a phrase in a value, however its numbers are written."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from decimal import Decimal
from itertools import islice, pairwise

from retinue.inspection.figures import (
    LETTER,
    NUMBER,
    WrittenFigure,
    as_figure,
    canonical,
    figures,
    has_compound,
    searchable,
)
from retinue.types.errors import RetinueError
from retinue.types.inline import inline_file
from retinue.types.text import normalize
from retinue.types.values import Json

_MAX_NEEDLE_CHARS = 2000
_CONTEXT_CHARS = 70
"""How much text an excerpt has on each side of the match."""

_NUMBERS = re.compile(f"({NUMBER})")
_UNSPACED = "\u3040-\u9fff"
"""The characters of the scripts that put no spaces between words."""
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W{_UNSPACED}]+")
_GAP = re.compile(rf"\s+|(?<=[{_UNSPACED}])(?=\S)|(?<=\S)(?=[{_UNSPACED}])")
"""Where a text may have spaces or a line break that the needle lacks."""
_MARKER = re.compile(
    rf"(?m)^[ \t#>*]{{0,12}}\(?\d{{1,3}}[.)\u3001](?=[\s{_UNSPACED}])|(?<=\S) ?[\[\u3010]\^?\d{{1,3}}[\]\u3011]"
)
"""The number of a list item or a citation."""
_MARKUP = r"""[*`~\\\[]|(?<![^\W_])_++|_++(?![^\W_])|\](?:\((?:[^()\n]|\([^()\n]*+\)|(?!))*+\)|\[[^\]\n]*+\])?"""
"""One piece of Markdown that a reader does not see: a mark of emphasis or code, an escape, or a link's address."""
_ENTITIES = {"&": "&(?:amp;)?", "<": "(?:<|&lt;)", ">": "(?:>|&gt;)", '"': '(?:"|&quot;)', "'": "(?:'|&#39;)"}
_CURRENCY_CODES = "usd|eur|gbp|cny|rmb|jpy|chf|inr|cad|aud|rs"
_LABEL = re.compile(
    rf"(?<![{LETTER}\d])(?:\d++[-/_]){{0,4}}(?!(?:{_CURRENCY_CODES}|x)-?\d)"
    rf"(?:[{LETTER}]++_?|(?-i:[A-Z]{{2,}}+)-)\d[{LETTER}\d]*+(?:[-/_.][{LETTER}]*+\d[{LETTER}\d]*+|(?!))*+",
    re.IGNORECASE,
)
"""A name with digits in it, like `2024-Q1`, `FY24` or `INV-1042`."""


def leaves(value: Json, *, keys: bool = True) -> Iterator[tuple[str, str, Json]]:
    """Yields each text and number in a value, in order: its path, its text, and the list or object that holds it."""
    stack: list[tuple[str, Json, Json]] = [("", value, None)]
    while stack:
        where, item, holder = stack.pop()
        if isinstance(item, dict):
            if inline_file(item):  # any figure can be found in enough Base64
                continue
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
    """The distinct figures in a value, as they are written. The digits of a label are no figure."""
    found: dict[str, str] = {}
    for _, text, _ in leaves(value, keys=False):
        source = searchable(text)
        marker_ends = {marker.end() for marker in _MARKER.finditer(source.text)}
        in_labels = {at for label in _LABEL.finditer(source.text) for at in range(*label.span())}
        for figure in figures(source):
            if figure.start in in_labels:
                continue
            start, end = source.original_span(figure.start, figure.end)
            if figure.end + 1 not in marker_ends and end - start < _MAX_NEEDLE_CHARS - 1:
                needs_currency = figure.power and text[end - 1] in "mbB"  # or else it would be read as 5 metres
                found.setdefault(figure.value, text[start - bool(needs_currency) : end])
    return list(found.values())


def labels_in(value: Json) -> list[str]:
    """The distinct names with digits in them that a value holds."""
    return list(dict.fromkeys(label for _, text, _ in leaves(value, keys=False) for label in _LABEL.findall(text)))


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
        ours, theirs = (set(_WORD.findall(normalize(hit.excerpt).lower())) for hit in (self, other))
        return len(ours & theirs)


class Needle:
    """The text to look for: a figure, or else a phrase. Letter case, spacing and how it was typed do not count.

    Nor do Markdown's marks, so that text is found as it was displayed.
    """

    def __init__(self, text: str) -> None:
        self.text = text.strip()
        source = searchable(_without_markup(self.text))
        if not source.text.strip():  # it is nothing but marks, so they are what is meant
            source = searchable(self.text)
        if not (text := source.text.strip()) or len(self.text) > _MAX_NEEDLE_CHARS:
            raise RetinueError(f"The text to look for must have from 1 to {_MAX_NEEDLE_CHARS:,} characters.")
        self.figure = as_figure(source)
        self.readings = self.figure.readings() if self.figure else set()
        self._numbers: list[str] = []
        if self.figure:  # a search for its leading digits rules most texts out before any number is parsed
            pattern = "[.,']?".join(digit_key(self.figure.digits)[:8])
        else:
            pieces = _NUMBERS.split(text)
            self._numbers = [canonical(number) for number in pieces[1::2]]
            pattern = _phrase_pattern(pieces[::2], skips_markup=not re.search(_MARKUP, text))
            starts, ends = (bool(re.match(f"[{LETTER}]", edge, re.IGNORECASE)) for edge in (text[0], text[-1]))
            pattern = f"(?<![{LETTER}])" * starts + pattern + f"(?![{LETTER}])" * ends
        self._pattern = re.compile(pattern, re.IGNORECASE)

    def span(self, text: str) -> tuple[int, int] | None:
        """Where the first match in a text starts and ends."""
        source = searchable(text)
        found = self._pattern.search(source.text)
        if self.figure:
            candidates = figures(source) if found or has_compound(source) else ()
            figure = next(filter(self.figure.matches, candidates), None)
            return source.original_span(figure.start, figure.end) if figure else None
        while found and [canonical(number) for number in found.groups()] != self._numbers:
            found = self._pattern.search(source.text, found.start() + 1)
        return found and source.original_span(*found.span())

    def find(self, value: Json) -> Hit | None:
        """The first match anywhere in a value."""
        for where, text, holder in leaves(value):
            if span := self.span(text):
                return _hit(where, text, holder, span)
        return None


def _without_markup(text: str) -> str:
    """Marks between two digits leave a space, or `2*3` would become 23."""
    return re.sub(_MARKUP, "", re.sub(rf"(?<=\d)(?:{_MARKUP}|(?!))++(?=\d)", " ", text)).strip()


def _phrase_pattern(texts: list[str], *, skips_markup: bool) -> str:
    """A pattern for those texts with a number between each two, and a group for each number."""
    if not skips_markup:
        return f"({NUMBER})".join(r"\s*+".join(map(re.escape, _GAP.split(text))) for text in texts)
    unseen, space = f"(?:{_MARKUP}|(?!))*+", rf"(?:\n[ >]*>|\s|{_MARKUP}|(?!))*+"
    tokens: list[str | None] = []  # None stands for a gap
    for text in texts:
        for word in _GAP.split(text):
            tokens += [*(_ENTITIES.get(part) or re.escape(part) for part in re.findall(r"[^\W_]+|.", word)), None]
        tokens[-1] = f"({NUMBER})"
    pattern = ""
    for before, token in pairwise([None, *tokens[:-1]]):
        pattern += space * bool(pattern) if token is None else unseen * (before is not None) + token
    return pattern


def _hit(where: str, text: str, holder: Json, span: tuple[int, int]) -> Hit:
    beside = {
        name: item
        for name, item in islice(holder.items() if isinstance(holder, dict) else (), 20)
        if isinstance(item, str | int | float) and len(str(item)) <= 120 and f".{where}".rpartition(f".{name}")[2]
    }
    return Hit(excerpt(text, *span), where or None, dict(islice(beside.items(), 4)))


def digit_keys(value: Json) -> set[str]:
    """The `digit_key` of each figure that a value may hold. That is several times quicker than reading the figures."""
    numbers = []
    for text in [value] if isinstance(value, str) else [text for _, text, _ in leaves(value)]:
        source = searchable(text)
        numbers += _NUMBERS.findall(source.text)
        if has_compound(source):
            numbers += [figure.digits for figure in figures(source)]
    numbers += [cell for number in numbers if "," in number for cell in number.split(",")]
    return set(map(digit_key, numbers))


def digit_key(number: str) -> str:
    """What all spellings of a number share, with any multiplier: its digits, without the zeros at either end."""
    return number.replace(".", "").replace(",", "").replace("'", "").strip("0")


class FigureIndex:
    """The figures in a value, parsed once so that many needles can be looked up."""

    def __init__(self, value: Json) -> None:
        self.readings: dict[str, list[tuple[str, str, Json, WrittenFigure]]] = {}
        for where, text, holder in leaves(value):
            for figure in figures(searchable(text)):
                for reading in figure.readings():
                    self.readings.setdefault(reading, []).append((where, text, holder, figure))

    def find(self, needle: Needle) -> Hit | None:
        """A match of a needle that is a figure."""
        assert needle.figure
        for reading in sorted(needle.readings):
            for where, text, holder, figure in self.readings.get(reading, ()):
                if needle.figure.matches(figure):
                    return _hit(where, text, holder, figure.source.original_span(figure.start, figure.end))
        return None

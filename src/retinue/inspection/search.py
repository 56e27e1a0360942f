"""What `--text` matches, and the pieces of words by which an index rules other tasks out.

The index must never hide a match. So whatever `SearchText` overlooks in a text, `_words` drops from it too.
"""

import re
from collections.abc import Callable, Iterable
from itertools import pairwise

from retinue.inspection.figures import as_figure, figures, searchable
from retinue.inspection.matching import Needle, excerpt, leaves
from retinue.types.errors import RetinueError
from retinue.types.values import Json

UNINDEXED = "*"
"""Stands for the pieces of a task that has too many. Every search reads such a task."""

_MAX_TERMS = 40
_MAX_GRAMS = 40_000
"""A `tsvector` holds 1 MB."""
_MAX_QUERY_GRAMS = 8
"""Of one term. More would rule out little else."""

_TERM = re.compile(r'(?<!\S)["\u201c\u201e]([^"\u201c\u201d]+)["\u201c\u201d](?!\S)|(\S+)')
_MASK = re.compile(r"\[(?:email|phone|card|national id|secret|masked)\]", re.IGNORECASE)
_LINK_TARGET = r"\]\([^()\s]{0,2000}+\)"
_MARKS = rf"(?:{_LINK_TARGET}|[*_`~\[\]\\])"
"""What Markdown may put within a phrase, and does not show."""
_BLOCK_MARKS = r"\s++|[#>|+-]"
"""What may stand for a space, as at the start of a list item or between the cells of a table."""
_WIDE = "\u2e80"
"""From here on, scripts put no spaces between words, and one character says as much as two letters."""
_WIDE_GAP = re.compile(rf"(?<=[{_WIDE}-\U0010ffff])\s++|\s(?<!\s\s)\s*+(?=[{_WIDE}-\U0010ffff])")
_NO_WORD = re.compile(r"[^\w\s]+|_+")
_DIGIT = re.compile(r"\d")


class _Term:
    """A word or a phrase. It may be part of a longer word or number, and a figure may be written in any way."""

    def __init__(self, text: str) -> None:
        source = searchable(text)
        self.text = source.text.strip()
        self.is_mask = bool(_MASK.search(self.text))
        """Whether it has a word like `[email]`, which only the masked text holds."""
        self._figure = Needle(text) if as_figure(source) else None
        self._pattern = re.compile(_pattern(self.text), re.IGNORECASE)

    def span(self, text: str) -> tuple[int, int] | None:
        source = searchable(text)
        if found := self._pattern.search(source.text):
            return source.original_span(*found.span())
        return self._figure.span(text) if self._figure else None

    def index_query(self) -> str | None:
        """A `tsquery` that every task with this term fits, or None if the index cannot tell."""
        spellings = [_MASK.sub(" ", self.text), *sorted(self._figure.readings if self._figure else ())]
        options = [" & ".join(_query_grams(spelling)) for spelling in spellings]
        return f"({' | '.join(dict.fromkeys(options))})" if all(options) else None


class SearchText:
    """Words that must all be there, in any order and in any of a task's values. Double quotes make a phrase."""

    def __init__(self, text: str) -> None:
        self.text = Needle(text).text  # which refuses a text that is too long
        parts = [phrase or word for phrase, word in _TERM.findall(self.text)]
        if as_figure(searchable(self.text)) or len(parts) > _MAX_TERMS:  # like `48.6 million`, or a pasted paragraph
            parts = [self.text]
        self._terms = [_Term(part) for part in parts if searchable(part).text.strip()]
        if not self._terms:
            raise RetinueError("The text to look for has nothing between its quotes.")

    def index_query(self) -> str | None:
        """A `tsquery` that every matching task fits, or None if the index cannot rule any out."""
        query = " & ".join(filter(None, (term.index_query() for term in self._terms)))
        return f"{query} | '{UNINDEXED}'" if query else None

    def find(self, name: str, values: dict[str, Json], mask: Callable[[Json], Json]) -> str | None:
        """An excerpt around the first term that is in the values, "" if all are in the name, or None for no match.

        It searches only what `mask` leaves, since a search would otherwise confirm a guess at a secret.
        """
        terms = [term for term in self._terms if not term.span(name)]
        texts = [text for _, text, _ in leaves(list(values.values()))]
        if not all(term.is_mask or any(map(term.span, texts)) for term in terms):  # masking is the slow part
            return None
        shown = [(where, text) for where, value in values.items() for _, text, _ in leaves(mask(value))]
        excerpts = {term: _excerpt(term, shown) for term in self._terms}
        if not all(excerpts[term] for term in terms):
            return None
        return next(filter(None, excerpts.values()), "")


def grams_of(value: Json) -> set[str]:
    """What the index holds for a value: a piece from each place in each of its words, and so of its figures."""
    words: set[str] = set()
    for text in {text for _, text, _ in leaves(value)}:
        source = searchable(text)
        words.update(_words(source.text))
        if "](" in source.text:
            words.update(_words(re.sub(_LINK_TARGET, "", source.text)))
        if _DIGIT.search(source.text):
            words.update(reading.replace(".", "") for figure in figures(source) for reading in figure.readings())
    return {word[at : at + _gram_length(word[at])] for word in words for at in range(len(word))}


def index_entry(grams: Iterable[set[str]]) -> str:
    """A task's entry in the index, from the pieces of its values."""
    together = set[str]().union(*grams)
    return UNINDEXED if len(together) > _MAX_GRAMS else " ".join(together)


def _excerpt(term: _Term, texts: list[tuple[str, str]]) -> str | None:
    for where, text in texts:
        if span := term.span(text):
            return excerpt(text, *span) if where == "input" else f"{where}: {excerpt(text, *span)}"
    return None


def _pattern(term: str) -> str:
    """Between any two characters of the term the text may have marks, and between digits a separator of thousands."""
    term = re.sub(r"(?<=\d)[,'](?=\d{3})", "", " ".join(term.split()))
    parts = [re.escape(term[0])]
    for before, character in pairwise(term):
        if character == " ":
            continue
        if before == " ":
            gap = rf"(?:{_MARKS}|{_BLOCK_MARKS})"
        elif max(before, character) >= _WIDE:
            gap = rf"(?:{_MARKS}|\s++)"
        else:
            gap = rf"(?:{_MARKS}|[,'])" if (before + character).isdigit() else _MARKS
        # Each gap ends at the first fit and is never tried again, so no text can make the search slow.
        parts.append(rf"(?>{gap}{{0,12}}?{re.escape(character)})")
    return "".join(parts)


def _words(text: str) -> list[str]:
    if text.isascii():
        return _NO_WORD.sub("", text.lower()).split()
    return _WIDE_GAP.sub("", _NO_WORD.sub("", _WIDE_GAP.sub("", text.casefold()))).split()


def _gram_length(first: str) -> int:
    return 2 if first >= _WIDE else 4


def _query_grams(text: str) -> list[str]:
    """The whole pieces of a text's words. A word that has none is the start of one."""
    grams = []
    for word in (word for part in text.split() for word in _words(part)):
        whole = [word[at : at + size] for at in range(len(word)) if at + (size := _gram_length(word[at])) <= len(word)]
        grams += [f"'{gram}'" for gram in whole] or [f"'{word}':*"] * (len(word.encode()) > 1)
    return grams[:: len(grams) // _MAX_QUERY_GRAMS + 1]

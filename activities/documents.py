"""Tools that read a folder of text files and PDFs."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from pydantic import BaseModel
from pypdf import PdfReader
from pypdf.errors import PyPdfError

from activities.meaning import NoModel, similarities
from activities.wording import terms
from retinue import RetinueError, tool

PASSAGE_CHARS = 700
LARGEST_FILE = 20 * 2**20
MOST_EMBEDDED = 3000
UNRELATED = 0.15
"""Texts on different subjects have a similarity of up to about this."""


class Passage(BaseModel):
    file: str
    place: str
    """`line 12`, or `page 3, line 12`."""
    text: str


class Found(BaseModel):
    passages: list[Passage]
    how: str
    """How they were chosen."""


@tool(effect="read")
def search(folder: str, query: str, limit: int, by_meaning: bool = True) -> Found:
    """The passages that match the query best, by their words and by their meaning."""
    root = Path(folder).expanduser()
    if not root.is_dir():
        raise RetinueError(f"There is no folder {folder!r}. Give one with -i folder=PATH.")
    files = [path for path in sorted(root.rglob("*")) if path.is_file() and "/." not in f"/{path.relative_to(root)}"]
    passages = list({passage.text: passage for path in reversed(files) for passage in _passages(path)}.values())
    scores, how = _bm25(query, passages), "They share the most of the question's rarer words"
    if by_meaning:
        try:
            scores = _with_meaning(query, passages, scores)
            how = "They are nearest to the question in meaning and words"
        except NoModel as reason:
            how += f"; {reason}"
    ranked = sorted(zip(scores, passages, strict=True), key=lambda pair: -pair[0])
    return Found(passages=[passage for score, passage in ranked[:limit] if score], how=f"{how}.")


@tool(effect="read")
def reread(file: str, place: str) -> str:
    """The passage at that place as it is now, or nothing if it has gone."""
    path = Path(file)
    return next((passage.text for passage in _passages(path) if passage.place == place), "") if path.is_file() else ""


def _search_terms(text: str) -> list[str]:
    """A question that asks why shares one more term with a passage that gives a cause."""
    return terms(text) + ["(cause)"] * bool(re.search(r"(?i)\b(why|because|due to)\b", text))


def _bm25(query: str, passages: list[Passage]) -> list[float]:
    """Each passage's BM25, as a share of the most that the query could score."""
    bags = [Counter(_search_terms(f"{Path(passage.file).stem} {passage.text}")) for passage in passages]
    wanted = set(_search_terms(query))
    rarity = {term: math.log(1 + len(bags) / (0.5 + sum(term in bag for bag in bags))) for term in wanted}
    typical = sum(bag.total() for bag in bags) / max(len(bags), 1) or 1

    def score(bag: Counter[str]) -> float:
        return sum(rarity[term] * bag[term] / (bag[term] + 0.6 + 0.6 * bag.total() / typical) for term in rarity)

    return [score(bag) / (sum(rarity.values()) or 1) for bag in bags]


def _with_meaning(query: str, passages: list[Passage], by_words: list[float]) -> list[float]:
    """Adds each passage's similarity to its score. In a large folder, only those that are best by words get one."""
    chosen = sorted(range(len(passages)), key=lambda index: -by_words[index])[:MOST_EMBEDDED]
    scores = [score / 2 for score in by_words]  # at full weight, a chance word in common outranks the answer
    for index, near in zip(chosen, similarities(query, [passages[index].text for index in chosen]), strict=True):
        scores[index] += near if near > UNRELATED else 0
    return scores


def _pages(path: Path) -> list[tuple[str, str]]:
    if path.stat().st_size > LARGEST_FILE:
        return []
    try:
        if path.suffix.lower() == ".pdf":
            return [(f"page {number}, ", page.extract_text()) for number, page in enumerate(PdfReader(path).pages, 1)]
        text = path.read_text(encoding="utf-8-sig", errors="replace")
    except (OSError, PyPdfError):
        return []
    return [] if "\0" in text else [("", text)]


def _passages(path: Path) -> Iterator[Passage]:
    """Paragraphs. A long one is cut at a sentence's end, and a heading joins what follows it."""
    for page, text in _pages(path):
        held, start, number = "", 1, 1
        for paragraph in re.split(r"(?<=\n)(?=[ \t]*\n)", text):
            for piece in re.findall(rf"(?s).{{1,{PASSAGE_CHARS}}}(?:\Z|[.!?。]\s)|.{{1,{PASSAGE_CHARS}}}", paragraph):
                if not held:
                    start = number + piece[: len(piece) - len(piece.lstrip())].count("\n")
                held, number = " ".join(f"{held} {piece}".split()), number + piece.count("\n")
                if len(held) > 80:
                    yield Passage(file=str(path), place=f"{page}line {start}", text=held)
                    held = ""
        if held:
            yield Passage(file=str(path), place=f"{page}line {start}", text=held)

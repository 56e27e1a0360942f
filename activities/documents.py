"""Tools that read a folder of text files and PDFs."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from pydantic import BaseModel
from pypdf import PdfReader
from pypdf.errors import PyPdfError

from activities.wording import terms
from retinue import RetinueError, tool

PASSAGE_CHARS = 700
LARGEST_FILE = 20 * 2**20


class Passage(BaseModel):
    file: str
    place: str
    """`line 12`, or `page 3, line 12`."""
    text: str


@tool(effect="read")
def search(folder: str, query: str, limit: int) -> list[Passage]:
    """The passages that match the query best, by BM25."""
    root = Path(folder).expanduser()
    if not root.is_dir():
        raise RetinueError(f"There is no folder {folder!r}. Give one with -i folder=PATH.")
    files = [path for path in sorted(root.rglob("*")) if path.is_file() and "/." not in f"/{path.relative_to(root)}"]
    passages = {passage.text: passage for path in reversed(files) for passage in _passages(path)}.values()
    bags = [(passage, Counter(terms(f"{Path(passage.file).stem} {passage.text}"))) for passage in passages]
    wanted = set(terms(query))
    rarity = {term: math.log(1 + len(bags) / (0.5 + sum(term in bag for _, bag in bags))) for term in wanted}
    typical = sum(bag.total() for _, bag in bags) / max(len(bags), 1) or 1

    def score(bag: Counter[str]) -> float:
        return sum(rarity[term] * bag[term] / (bag[term] + 0.6 + 0.6 * bag.total() / typical) for term in wanted)

    ranked = sorted(((score(bag), passage) for passage, bag in bags), key=lambda pair: -pair[0])
    return [passage for points, passage in ranked[:limit] if points]


@tool(effect="read")
def reread(file: str, place: str) -> str:
    """The passage at that place as it is now, or nothing if it has gone."""
    path = Path(file)
    return next((passage.text for passage in _passages(path) if passage.place == place), "") if path.is_file() else ""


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

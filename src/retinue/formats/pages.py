"""The content of a file as a model gets it, and the choice of pages in a file that has them."""

import re
from collections.abc import Callable
from typing import TypeAlias

from retinue.types.errors import ToolError
from retinue.types.inline import InlineFile

Parts: TypeAlias = list[str | InlineFile]
"""Texts and images, in the order of reading."""

MAX_PAGES = 20
"""Of one `read`."""
MAX_IMAGES = 50
"""Of one file, and of all attachments of a task."""


def paged(name: str, total: int, pages: str | None, read_page: Callable[[int], Parts], *, whole: bool) -> Parts:
    """Those pages, each under a line like `[page 3 of 12]`. Unless the file is wanted `whole`, `MAX_PAGES` at most."""
    wanted = _page_numbers(pages, total) if pages else list(range(1, total + 1))
    shown, images = wanted if whole else wanted[:MAX_PAGES], 0
    parts: Parts = []
    for number in shown:
        page = read_page(number)
        if (images := images + sum(isinstance(part, InlineFile) for part in page)) > MAX_IMAGES:
            raise ToolError(f"{name} has more than {MAX_IMAGES} scanned pages. Let the agent `read` it in parts")
        parts += ["\n\n" * bool(parts) + f"[page {number} of {total}]\n", *page]
    if rest := wanted[len(shown) :]:
        parts.append(f'\n\n[cut after {MAX_PAGES} pages. Read on with pages="{rest[0]}-{rest[-1]}"]')
    return parts


def joined(parts: Parts) -> Parts:
    """The same, with neighbouring texts made one and empty ones left out."""
    merged: Parts = []
    for part in filter(None, parts):
        if isinstance(part, str) and merged and isinstance(merged[-1], str):
            merged[-1] += part
        else:
            merged.append(part)
    return merged


def _page_numbers(pages: str, total: int) -> list[int]:
    numbers: set[int] = set()
    for part in pages.replace(" ", "").split(","):
        found = re.fullmatch(r"(\d{1,9})(-(\d{1,9})?)?", part)
        first, last = (int(found[1]), int(found[3] or (total if found[2] else found[1]))) if found else (0, 0)
        if not 1 <= first <= min(last, total):
            raise ToolError(f'{part[:40]!r} is not among pages 1 to {total}. Write pages like "3", "3-5" or "1,4-"')
        numbers.update(range(first, min(last, total) + 1))
    return sorted(numbers)

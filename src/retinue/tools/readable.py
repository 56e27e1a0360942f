"""A file's or an artifact's content as text for a model, a part at a time."""

import io
import re

from retinue.types.content import is_binary, is_pdf
from retinue.types.errors import ToolError

DEFAULT_LIMIT = 20_000
MAX_LIMIT = 200_000
MAX_PAGES = 20


def readable_text(
    name: str, content: bytes, *, pages: str | None = None, offset: int = 0, limit: int | None = None
) -> str:
    """A part of a text or a PDF. `offset` and `limit` count characters, so that one very long line can be read on."""
    if offset < 0 or (limit is not None and limit < 1):
        raise ToolError("offset must be 0 or more, and limit 1 or more. Both count characters")
    warning = ""
    if is_pdf(content):
        text = pdf_text(name, content, pages)
    elif pages:
        raise ToolError(f"{name} is not a PDF, so it has no pages. Use offset and limit")
    elif is_binary(content):
        raise ToolError(f"{name} is neither UTF-8 text nor a PDF ({len(content)} bytes), so it cannot be read")
    else:
        text, warning = content.decode("utf-8-sig", errors="replace"), _encoding_warning(name, content)
    if offset and offset >= len(text):
        raise ToolError(f"{name} has only {len(text)} characters. Give a smaller offset")
    end = offset + min(limit or DEFAULT_LIMIT, MAX_LIMIT)
    if end >= len(text):
        return warning + text[offset:]
    cut = f"[cut: characters {offset} to {end} of {len(text)}. Read on with offset={end}]"
    return f"{warning}{text[offset:end]}\n{cut}"


def _encoding_warning(name: str, content: bytes) -> str:
    try:
        content.decode()
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        return (
            f"[{name} is not UTF-8 text (first in line {line}). \ufffd stands for bytes that could not be read, and "
            "other characters may be wrong]\n"
        )
    return ""


def pdf_text(name: str, content: bytes, pages: str | None = None) -> str:
    """Those pages, `MAX_PAGES` at most, each under a line like `[page 3 of 12]`."""
    from pypdf import PdfReader

    try:
        reader = PdfReader(io.BytesIO(content))
        total = len(reader.pages)
        wanted = _page_numbers(pages, total) if pages else list(range(1, total + 1))
        texts = {number: reader.pages[number - 1].extract_text().strip() for number in wanted[:MAX_PAGES]}
    except ToolError:
        raise
    except Exception as error:  # on a damaged file pypdf raises nearly any built-in error
        raise ToolError(f"{name} is a damaged or locked PDF, so it cannot be read: {error}") from None
    parts = [f"[page {n} of {total}]\n{text or '[no text: this page may be a scan]'}" for n, text in texts.items()]
    if rest := wanted[MAX_PAGES:]:
        parts.append(f'[cut after {MAX_PAGES} pages. Read on with pages="{rest[0]}-{rest[-1]}"]')
    return "\n\n".join(parts)


def _page_numbers(pages: str, total: int) -> list[int]:
    numbers: set[int] = set()
    for part in pages.replace(" ", "").split(","):
        found = re.fullmatch(r"(\d{1,9})(-(\d{1,9})?)?", part)
        first, last = (int(found[1]), int(found[3] or (total if found[2] else found[1]))) if found else (0, 0)
        if not 1 <= first <= min(last, total):
            raise ToolError(f'{part[:40]!r} is not among pages 1 to {total}. Write pages like "3", "3-5" or "1,4-"')
        numbers.update(range(first, min(last, total) + 1))
    return sorted(numbers)

"""A file's or an artifact's content for a model, a part at a time."""

from retinue.formats.files import file_parts, parts_json
from retinue.formats.pages import Parts
from retinue.types.content import image_type, is_pdf, is_zip
from retinue.types.errors import ToolError
from retinue.types.values import Json

DEFAULT_LIMIT = 20_000
MAX_LIMIT = 200_000


def readable_text(
    name: str,
    content: bytes,
    *,
    pages: str | None = None,
    offset: int = 0,
    limit: int | None = None,
    whole: bool = False,
) -> Json:
    """A part of a file's text, or the `whole`. If that part has images, it is a list of texts and inline files.

    `offset` and `limit` count characters, so that one very long line can be read on.
    """
    if offset < 0 or (limit is not None and limit < 1):
        raise ToolError("offset must be 0 or more, and limit 1 or more. Both count characters")
    parts = file_parts(name, content, pages=pages, whole=whole)
    length = sum(len(part) for part in parts if isinstance(part, str))
    if offset and offset >= length:
        raise ToolError(f"{name} has only {length} characters. Give a smaller offset")
    end = length if whole else offset + min(limit or DEFAULT_LIMIT, MAX_LIMIT)
    cut = f"\n[cut: characters {offset} to {end} of {length}. Read on with offset={end}]" if end < length else ""
    return parts_json([_encoding_warning(name, content), *_between(parts, offset, end), cut])


def _between(parts: Parts, start: int, end: int) -> Parts:
    """An image goes with the character before it, so that it comes once and after its page's heading."""
    kept: Parts = []
    position = 0
    for part in parts:
        if isinstance(part, str):
            kept.append(part[max(start - position, 0) : max(end - position, 0)])
            position += len(part)
        elif start < position <= end or position == start == 0:
            kept.append(part)
    return kept


def _encoding_warning(name: str, content: bytes) -> str:
    if is_pdf(content) or is_zip(content) or image_type(content):
        return ""
    try:
        content.decode()
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        return (
            f"[{name} is not UTF-8 text (first in line {line}). \ufffd stands for bytes that could not be read, and "
            "other characters may be wrong]\n"
        )
    return ""

"""Tells text from other content, for everything that reads files, artifacts or web pages."""

import re
from contextlib import suppress

HEAD_BYTES = 1024
"""How much of the content `is_pdf` and `is_binary` look at."""

_IMAGE_STARTS = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a.{0,800}?\0",
    "image/webp": rb"RIFF....WEBP",
    "image/tiff": rb"II\*\0|MM\0\*",
    "image/bmp": rb"BM....\0\0\0\0",
}


def image_type(content: bytes) -> str | None:
    """The media type of the image that the content begins as, or None."""
    return next((name for name, start in _IMAGE_STARTS.items() if re.match(start, content, re.DOTALL)), None)


def is_zip(content: bytes) -> bool:
    """Whether the content begins as a zip archive does, which .xlsx and .docx files are."""
    return content.startswith(b"PK\x03\x04")


def is_pdf(content: bytes) -> bool:
    """Whether the content begins as a PDF does."""
    return content.startswith(b"%PDF-")


def is_binary(content: bytes) -> bool:
    """Whether the content cannot be read as text, judging by its start. A PDF counts as binary."""
    return is_pdf(content) or b"\0" in content[:HEAD_BYTES]


def strict_text(content: bytes) -> str | None:
    """The content as text if every byte of it is UTF-8 text, or else None.

    Use this before masking. UTF-16, or text with a binary tail, could pass `is_binary`, and the masker would miss
    what is in it.
    """
    if b"\0" not in content:
        with suppress(UnicodeDecodeError):
            return content.decode()
    return None

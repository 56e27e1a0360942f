"""Tells text from other content, for everything that reads files, artifacts or web pages."""

from contextlib import suppress

HEAD_BYTES = 1024
"""How much of the content `is_pdf` and `is_binary` look at."""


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

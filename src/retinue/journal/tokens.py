"""Estimates tokens with no tokenizer, for a budget's reservation."""

import math
import re
import string

from retinue.formats.images import image_size
from retinue.formats.pdf import page_count
from retinue.types.content import is_binary, is_pdf

UNSEEN_FILE_TOKENS = 5000
"""Is assumed of a file whose size is not known, such as one that the provider is to download."""

_PROSE = (string.ascii_lowercase + " ").encode()
_PAGE_TEXT_TOKENS = 1500
_PAGE_PIXELS = (1240, 1754)
"""A provider that takes a PDF reads each page both as text and as an image."""
_BYTES_A_TOKEN = 100
"""Of sound or video. Speech in a small MP3 comes near it."""


def most_tokens(text: bytes) -> int:
    """An estimate that errs high: a token is three bytes of prose, or any other byte."""
    other = len(text.translate(None, _PROSE))
    return other + (len(text) - other) // 3


def file_tokens(model: str, content: bytes) -> int:
    """What a file that is sent as it is costs on the model of that name."""
    if size := image_size(content):
        return image_tokens(model, *size)
    if is_pdf(content) and (pages := page_count(content)):
        return pages * (_PAGE_TEXT_TOKENS + image_tokens(model, *_PAGE_PIXELS))
    return max(len(content) // _BYTES_A_TOKEN, UNSEEN_FILE_TOKENS) if is_binary(content) else most_tokens(content)


def image_tokens(model: str, width: int, height: int) -> int:
    """Providers count an image by its pixels, each in its own way. Where models of a family differ, the most counts."""
    name = model.lower()
    if "gemini" in name:  # in tiles, or on later models as a flat amount
        return max(258 * _squares(width, height, 768), 1120)
    if small := re.search(r"gpt-(4\.1|5[.\d]*)-(mini|nano)|o4-mini", name):
        factor = 2.46 if small[2] == "nano" else 1.72 if small[0] == "o4-mini" else 1.62
        return math.ceil(min(_squares(width, height, 32), 1536) * factor)
    if re.search(r"gpt-4|gpt-5(?![.\d])|[:/]o[13]\b", name):
        scale = min(1, 2048 / max(width, height), 768 / min(width, height))
        base, each = (2833, 5667) if "gpt-4o-mini" in name else (85, 170)
        return base + each * _squares(int(width * scale), int(height * scale), 512)
    # Claude's way. Later GPT models and most open ones count patches of about this size too.
    patches = _squares(width, height, 28)
    return min(patches, 4784) if "claude" in name else patches


def _squares(width: int, height: int, side: int) -> int:
    return math.ceil(width / side) * math.ceil(height / side)

"""Estimates tokens with no tokenizer, for a budget's reservation."""

import string

_PROSE = (string.ascii_lowercase + " ").encode()


def most_tokens(text: bytes) -> int:
    """An estimate that errs high: a token is three bytes of prose, or any other byte."""
    other = len(text.translate(None, _PROSE))
    return other + (len(text) - other) // 3

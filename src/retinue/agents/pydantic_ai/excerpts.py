"""A model gets the beginning of a long tool result, and from then on the tool `read_more` for the rest."""

from typing import Any

from retinue.types.errors import ToolError, suggest
from retinue.types.values import as_text

_CHARS = 40_000
"""The most of one result that a model gets at once."""


class Excerpts:
    """The tool results of one conversation that were too long to give whole."""

    def __init__(self) -> None:
        self.texts: dict[str, str] = {}
        """By the key of their call."""

    def __copy__(self) -> "Excerpts":
        copied = Excerpts()
        copied.texts = dict(self.texts)
        return copied

    def shorten(self, key: str, result: Any) -> Any:
        """The result itself, or its beginning if it is too long."""
        try:
            text = as_text(result)
        except TypeError:  # an image, or the like
            return result
        if len(text) <= _CHARS:
            return result
        self.texts[key] = text
        return self.read(key, 0)

    def read(self, key: str, offset: int) -> str:
        """A part of a long result, with a line that says how to read on."""
        if key not in self.texts:
            raise ToolError(f"No long result is called {key!r}.{suggest(key, self.texts)}")
        text = self.texts[key]
        end = min(offset + _CHARS, len(text))
        more = f' Call read_more(result="{key}", offset={end}) to read on.' if end < len(text) else ""
        return f"{text[offset:end]}\n[Excerpt: characters {offset} to {end} of {len(text)}.{more}]"

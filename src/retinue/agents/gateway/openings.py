"""Digests by which a request is known again after the program has started anew."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Self

from retinue.agents.gateway.protocols.base import Part
from retinue.types.values import as_text, fingerprint

_REMARKS = ("<system-reminder>", "<environment_context>")
"""Claude Code and Codex put facts about their surroundings into user messages, under these tags."""

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_CHANGES_AT_EACH_START = re.compile(
    "|".join(
        [
            r"\b\d{4}[-/]\d\d?[-/]\d\d?(?!\d)|\b\d\d?[./]\d\d?[./]\d{4}\b|\d{4}年\d\d?月\d\d?日",
            rf"\b{_MONTH} \d\d?(?:st|nd|rd|th)?\b(?:,? \d{{4}}\b)?|\b\d\d? {_MONTH},? \d{{4}}\b",
            r"\b(?:mon|tues|wednes|thurs|fri|satur|sun)day\b|\b(?:mon|tue|wed|thu|fri|sat|sun)\b",
            r"(?<!\d)\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[ap]m\b)?",
            r"\b(?:pid|process(?:[ _]?id)?|timestamp)\W{0,4}(?:is )?\d+(?:\.\d+)?",
            r"(?:/tmp|/var/folders/\w+/\w+/T)/[^/\s]+",  # the folder that was made there, and not what is in it
            r"x-anthropic-billing-header:.*|gitStatus:[\s\S]*",  # Claude Code's
        ]
    ),
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Digests:
    """Of what is new in a request."""

    words: str
    """The user's own, with the model that is asked. These must be the same for any match."""
    exact: str
    """The instructions."""
    loose: str
    """The instructions without dates, times, process ids, temporary folders and a client's remarks."""

    @classmethod
    def of(cls, model: str, parts: Sequence[Part]) -> Self:
        """`parts` has the instructions too."""
        words = [[part.role, part.content] for part in parts if part.role != "system" and not is_remark(part)]
        instructions = [as_text(part.content) for part in parts if part.role == "system"]
        return cls(
            fingerprint(model, words),
            fingerprint(instructions, [part.content for part in parts if is_remark(part)]),
            fingerprint(list(map(_lasting_part, instructions))),
        )


@lru_cache(maxsize=32)  # each turn of a conversation brings the same instructions
def _lasting_part(instructions: str) -> str:
    return _CHANGES_AT_EACH_START.sub("", instructions)


def is_remark(part: Part) -> bool:
    """Whether the program wrote that user's message about its own surroundings."""
    return part.role == "user" and isinstance(part.content, str) and part.content.lstrip().startswith(_REMARKS)

"""Holds `bash` to the commands that an agent file names, as in `Bash(git diff:*)`."""

import re
import shlex
from collections.abc import Sequence
from itertools import groupby

from retinue.types.errors import ToolError

_JOINERS = ("&&", "||", ";", "|")
_PUNCTUATION = "();<>|&\n"


def narrowed(command: str, patterns: Sequence[str]) -> str:
    """The line to run, if each of its commands fits a pattern. Raises `ToolError` if not.

    Each word is quoted anew. So the shell expands nothing, and runs exactly the words that were checked.
    """
    advice = f"You may run only: {', '.join(patterns)}. Join commands with && || ; or |, and redirect nothing"
    lexer = shlex.shlex(command.strip().replace(" 2>&1", ""), posix=True, punctuation_chars=_PUNCTUATION)
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t", True, ""
    try:
        words = list(lexer)
    except ValueError as error:
        raise ToolError(f"The command cannot be read: {error}. {advice}") from None
    line = []
    for is_joiner, group in groupby(words, key=_JOINERS.__contains__):
        part = list(group)
        has_operator = any(word and not word.strip(_PUNCTUATION) for word in part)
        if not is_joiner and (has_operator or not any(_fits(part, pattern) for pattern in patterns)):
            raise ToolError(f"`{' '.join(part)[:200]}` is not allowed. {advice}")
        line.append(" ".join(part) if is_joiner else shlex.join(part))
    return " ".join(line)


def _fits(words: list[str], pattern: str) -> bool:
    """`git diff:*` and `git diff *` take any further words, and a `*` elsewhere stands for any text."""
    stem = re.sub(r"[: ]\*$", "", pattern)
    expression = ".*".join(map(re.escape, " ".join(stem.split()).split("*"))) + ("( .*)?" if stem != pattern else "")
    return re.fullmatch(expression, " ".join(word.replace(" ", "\0") for word in words), re.DOTALL) is not None

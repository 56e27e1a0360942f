"""Finds values that are sensitive because of their name: keys of an object, or `name: value` in text."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

from retinue.storage.sensitive_patterns import WORD_START, Span
from retinue.types.text import normalize

# These match the end of a name, so that `db_password` and `X-Api-Key` count and `input_tokens` does not.
_SECRET = r"pass(?:word|wd|phrase)|(?:api|secret|private|access)[ _-]?key|authorization|密码|[密金]钥"
# These words also occur in ordinary sentences, so in text they hide only a value that is quoted or long.
_ALSO_PROSE = r"secret|cookie|(?<!page_)(?<!page)token"

# Before Python 3.11.5, a possessive group keeps what its last, failed try consumed, unless that ends in `|(?!)`.
_QUOTED = re.compile(r"""(["'])((?:(?!\1)[^\\]|\\.?|(?!))*+)|\\"((?:[^\\]|\\\\\\?.|\\(?!")|(?!))*+)""", re.DOTALL)
_BARE = re.compile(
    r"(?:(?i:bearer|basic|token|usd|eur|cny|[$€£¥]) )?(?:[^\s,;&}\"'\\\uff0c\uff1b\u3002]|[, ](?=\d{3}(?!\d))|(?!))++"
)
_BRACKETS = re.compile(r'(?<!\\)"(?:[^"\\]|\\.|(?!))*+"?|[][{}]', re.DOTALL)


class SensitiveFields:
    """Knows the usual names of secrets, and the further `names` that a project lists under `mask.fields`."""

    def __init__(self, names: Sequence[str]) -> None:
        names = list(dict.fromkeys([*names, *map(normalize, names)]))
        configured = "|".join(re.escape(name) for name in names if name) or "(?!)"
        self._key = re.compile(rf"(?P<configured>\A(?:{configured}))\Z|(?:{_SECRET}|{_ALSO_PROSE})\Z", re.IGNORECASE)
        self._name = re.compile(
            rf"(?:(?P<configured>(?:{WORD_START}(?<!_)|(?=[^\0-\x7f]))(?:{configured}))"
            rf"|{_SECRET}|(?P<prose>{_ALSO_PROSE}))"
            r"""(?P<quote>\\?["'])?[ \t]{0,16}[:=\uff1a](?(quote)\s{0,64}|[ \t]{0,64})""",
            re.IGNORECASE,
        )
        # Most text has none of these words, and looking for them is several times faster than the search above.
        words = ["pass", "key", "authorization", "密", "钥", "secret", "cookie", "token", *names]
        self._hint = re.compile("|".join(re.escape(word.lower()) for word in words if word))
        self.replacement = lru_cache(maxsize=4096)(self._replacement)

    def _replacement(self, key: str) -> str | None:
        """Returns the label that replaces the value under that key, or None if the key is not sensitive."""
        match = self._key.search(normalize(key))
        return match and ("[masked]" if match["configured"] else "[secret]")

    def find(self, text: str) -> Iterator[Span]:
        """Yields the span of each value that follows a sensitive name, as in `password: x` or `"token": "x"`."""
        if not self._hint.search(text.lower()):
            return
        position = 0
        while name := self._name.search(text, position):
            label = "[masked]" if name["configured"] else "[secret]"
            start = position = name.end()
            if quoted := _QUOTED.match(text, start):
                start, position = quoted.span(quoted.lastindex or 0)
            else:
                position = _end_of_value(text, start)
                if quote := name["quote"]:
                    label = quote + label + quote  # so that JSON text stays valid
                elif name["prose"] and position - start < 8:  # as in "unexpected token: }"
                    continue
            if position > start:
                yield start, position, label


def _end_of_value(text: str, start: int) -> int:
    if not text.startswith(("[", "{"), start):
        bare = _BARE.match(text, start)
        return bare.end() if bare else start
    depth = 0
    for match in _BRACKETS.finditer(text, start):
        depth += (match[0] in ("[", "{")) - (match[0] in ("]", "}"))
        if depth == 0:
            return match.end()
    return len(text)

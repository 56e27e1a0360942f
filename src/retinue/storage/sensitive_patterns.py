"""Finds personal data and credentials in text, by their shape.

A text is searched as it is written and again normalised (`types/text.py`), so no pattern needs full-width or
traditional forms. Every pattern keeps three rules:

- It does not use `\\b`, because Chinese text has no word boundaries.
- Its repeats are bounded, or are possessive and tried once for each run of characters. So any text takes linear time.
- A match longer than `LOOKAHEAD` still matches when its end is cut off. So an excerpt need not be searched further.
"""

import re
from collections.abc import Callable, Iterator
from typing import TypeAlias

from retinue.types.text import normalize

Span: TypeAlias = tuple[int, int, str]
"""The start and end of a sensitive piece of text, and the label that replaces it."""

LOOKAHEAD = 1024
"""How many characters past the end of an excerpt must be searched, to find a match that crosses that end."""

# In JSON text a word also starts after `\n` or `\uXXXX`, though the character before it is a letter or digit.
WORD_START = r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=\\u[0-9a-fA-F]{4}))"
# A number does not count if it is the tail of a decimal, a UUID or an id such as ORD-13812345678.
_NUMBER_START = rf"{WORD_START}(?<![0-9]\.)(?<![A-Za-z0-9][-_])"
_NUMBER_END = r"(?![A-Za-z0-9]|[-.][0-9]|-[0-9a-f]{4})"

PHONE_WORDS = r"(?:phone|mobile|(?<![a-z])(?:tel|cell|fax)|whatsapp|电话|手机|传真)(?:[ _-]?(?:number|no)|号码?|番号)?"

_LETTERS = r"A-Za-z0-9\u00c0-\u024f\u0370-\u052f"
_EMAIL = re.compile(
    rf"(?!(?<=\\)[nrt])[{_LETTERS}_][{_LETTERS}._%+'-]{{0,63}}+@(?![0-9]x\.)"  # logo@2x.png is a file
    rf"(?:(?:[{_LETTERS}-]{{1,63}}+\.){{1,8}}[A-Za-z\u0430-\u044f]{{2,24}}"
    r"|[A-Za-z0-9-]{1,63}+(?:\u3002(?:com|net|org|edu|cn|tw|hk|jp)){1,2})"  # the full stop of a Chinese keyboard
)
_URL_PASSWORD = re.compile(r"://[^\s:/@\"]{0,256}+:([^\s/\"]{1,512})@")
_KEY = re.compile(
    rf"(?=[sprghxAeBb-]){WORD_START}(?:"
    r"sk-(?=[\w-]{0,200}?[0-9A-Z])[\w-]{16,}+|[spr]k_(?:live|test)_\w{10,}+|gh[pousr]_\w{20,}+|github_pat_\w{20,}+"
    r"|glpat-[\w-]{16,}+|gsk_\w{20,}+|hf_[A-Za-z0-9]{30,}+|xox[a-z]-[\w-]{10,}+|xai-\w{20,}+"
    r"|A[KS]IA[A-Z0-9]{16}|AIza[\w-]{30,}+|eyJ[\w-]{15,}+(?:\.[\w-]*+){0,4}"
    r"|[Bb]earer[ ]{1,4}(?P<token>(?=[a-z.-]{0,20}+[\w~+/])[\w.~+/-]{8,}+=*+)"
    r"|-----BEGIN[ A-Z]{1,24}PRIVATE KEY(?s:.*?)(?:-----END[ A-Z]{1,48}-----|\Z))",
    re.ASCII,
)
_KEY_HINT = re.compile(r"k[-_]|gh[pousr]_|_pat_|glpat|hf_|xox|xai-|A[KS]IA|AIza|eyJ|earer |-----B")
_NUMBER_HINT = re.compile(r"[0-9](?:[ ().-]{0,2}[0-9]){6}")
_NAMED_PHONE = re.compile(
    rf"{PHONE_WORDS}(?:[\s\"'\\:\uff1a=.#是为-]|is|(?!)){{0,6}}+(\+?\(?[0-9](?:[ ().-]{{0,2}}[0-9]){{6,14}})(?![0-9])",
    re.IGNORECASE,
)
_DATE = re.compile(r"(?:19|20)\d\d[-.][01]\d[-.][0-3]\d(?!\d)")
_MONEY_BEFORE = re.compile(
    r"(?:[$€£¥\uffe5]|USD|CNY|RMB|EUR|revenue|amount|total|sales|profit|收入|营收|金额|利润|总额)"
    r"(?:[\s\"':\uff1a=为是达约]|of|was|is){0,6}\Z",
    re.IGNORECASE,
)
_MONEY_AFTER = re.compile(r" ?(?:[元圆円股]|[美欧港日][元圆]|USD|CNY|RMB|EUR|yuan|dollars|bytes|in revenue)")


def _is_card(match: re.Match[str]) -> bool:
    digits = [int(digit) for digit in match[0] if digit.isdigit()]
    doubled = sum(sum(divmod(2 * digit, 10)) for digit in digits[-2::-2])
    return (doubled + sum(digits[::-2])) % 10 == 0


def _is_mobile(match: re.Match[str]) -> bool:
    """Eleven bare digits may also be an amount. They count as one if they are round, or next to a word for money."""
    text, (start, end) = match.string, match.span()
    return not match[0].isdigit() or not (
        match[0].endswith("000000")
        or _MONEY_BEFORE.search(normalize(text[max(0, start - 20) : start]))
        or _MONEY_AFTER.match(normalize(text[end : end + 20]))
    )


def _is_international(match: re.Match[str]) -> bool:
    """Tells a phone number from a signed amount such as +1234567.89 or +25000000."""
    number = match[0]
    if number[1:].isdigit():
        return len(number) > 10 and not number.endswith("000000")
    return not re.fullmatch(r"\+\d+\.\d+|\+\d{1,3}(?:[ .]\d{3}){2}", number)


_NUMBERS: list[tuple[str, re.Pattern[str], Callable[[re.Match[str]], bool]]] = [
    (label, re.compile(f"(?=[0-9+(]){_NUMBER_START}(?:{pattern}){_NUMBER_END}", re.ASCII), check)
    for label, pattern, check in [
        ("[national id]", r"[1-8]\d{5}(?:19|20)\d\d(?:0[1-9]|1[0-2])(?:[0-2]\d|3[01])\d{3}[\dXx]", bool),
        ("[national id]", r"(?!000|666)\d{3}-(?!00)\d\d-(?!0000)\d{4}", bool),
        # Luhn's check alone would pass one timestamp in ten, so a card also needs an issuer's prefix.
        ("[card]", r"(?:[456]\d|2[2-7]|35)\d\d([ -]?)\d{4}\1\d{4}\1\d{4}", _is_card),
        ("[card]", r"[46]\d{3}([ -]?)\d{4}\1\d{4}\1\d{4}\1\d{3}|3[04678]\d\d([ -]?)\d{6}\2\d{4,5}", _is_card),
        ("[phone]", r"(?:(?:\+|00)?86[ -]?)?1[3-9]\d([ -]?)\d{4}\1\d{4}", _is_mobile),
        ("[phone]", r"\+[1-9](?:[ ().-]{0,2}\d){7,14}", _is_international),
        ("[phone]", r"(?:1[ .-])?(?:\(\d{3}\) ?\d{3}[ .-]|[2-9]\d\d([.-])\d{3}\1)\d{4}", bool),
        ("[phone]", r"0[1-9]\d{1,2}-\d{7,8}|0[1-9]\d{1,2}([ -])\d{3,4}\1\d{4}|0[2-9]-\d{4}-\d{4}|07\d{3} \d{6}", bool),
    ]
]


def find_sensitive(text: str) -> Iterator[Span]:
    """Yields the spans of addresses, keys, passwords in URLs, and card, phone and id numbers.

    They come in no order, and may overlap. A cheap test goes before each search, since most text holds nothing.
    """
    if "@" in text:
        url_at_signs = set()
        for match in _URL_PASSWORD.finditer(text):
            url_at_signs.add(match.end() - 1)
            yield *match.span(1), "[secret]"
        for match in _EMAIL.finditer(text):
            if text.index("@", match.start()) not in url_at_signs:
                yield *match.span(), "[email]"
    if _KEY_HINT.search(text):
        for match in _KEY.finditer(text):
            yield *match.span(match.lastgroup or 0), "[secret]"
    if _NUMBER_HINT.search(text):
        for label, pattern, check in _NUMBERS:
            yield from ((*match.span(), label) for match in pattern.finditer(text) if check(match))
        yield from ((*match.span(1), "[phone]") for match in _NAMED_PHONE.finditer(text) if not _DATE.match(match[1]))


# These read a text backwards from its end.
_LAST_WORD = re.compile(rf"\S*?(?:@|//:)\S*|[!-~{_LETTERS}]*")
_LAST_DIGITS = re.compile(r"(?:[ ().-]{0,2}[0-9]){1,19}[!-~]*")
_LAST_VALUE = re.compile(r".{0,8}(?=[ \t]*[:=])|[ A-Z]{0,40}-----")


def unsettled_length(text: str) -> int:
    """How many characters at the end of a normalised text may yet prove sensitive, once more of it is written.

    Those are the last word, a number in groups before it, a short value after a name, and a private key's first line.
    """
    backwards = text[: -LOOKAHEAD - 1 : -1]
    length = word.end() if (word := _LAST_WORD.match(backwards)) else 0
    others = (_LAST_DIGITS.match(backwards, length), _LAST_VALUE.match(backwards))
    return max([length, *(match.end() for match in others if match)])

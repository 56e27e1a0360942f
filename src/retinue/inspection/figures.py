"""Reads the figures in a text: their digits, a multiplier such as `million` or `万`, and a unit.

The patterns here are for normalised text, so they need no full-width or traditional forms.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from decimal import Decimal

from retinue.types.text import NormalizedText

LETTER = "a-z\u00c0-\u024f\u0370-\u052f"
"""The letters of the scripts that put spaces between words."""

_POWERS = {
    word: power
    for power, words in {
        3: "thousand k 千 천",
        5: "lakh 十万",
        6: "million m mn mio 百万 백만",
        7: "crore 千万 천만",
        4: "万 만",
        8: "亿 억",
        9: "billion b bn mrd 十亿",
        10: "百亿",
        11: "千亿",
        12: "trillion tn 万亿 兆 조",
    }.items()
    for word in words.split()
}
_AMOUNTS = [
    "元 圆 块 人民币 元人民币 yuan rmb cny",
    "美元 美金 dollar dollars usd $",
    "欧元 euro euros eur €",
    "英镑 gbp £",
    "日元 日圆 円 yen jpy",
    "港元 港币 hkd",
    "韩元 원 won krw",
    "% percent",
]
"""Each entry has the spellings of one unit."""
_MEASURES = [
    *("kg 公斤 千克", "g 克", "t tonne tonnes 吨", "km 公里 千米", "m 米", "cm 厘米", "mm 毫米", "kw 千瓦"),
    *("人 名", "年", "天", "岁", "个", "件", "次", "台", "辆", "家", "户", "股"),
]
_UNITS = {word: words.split()[0] for words in (*_AMOUNTS, *_MEASURES) for word in words.split()}
_AMOUNT_UNITS = {words.split()[0] for words in _AMOUNTS}


def _one_of(words: list[str]) -> str:
    """A pattern for the longest of the words that fits. A word of letters must be whole."""
    longest_first = sorted(words, key=len, reverse=True)
    return "|".join(re.escape(word) + rf"(?![{LETTER}\d])" * word.isascii() * word.isalpha() for word in longest_first)


# The fraction is an atomic group, since before Python 3.11.5 `?+` would keep the full stop of "5.".
NUMBER = (
    r"(?<!\d)(?<!\d\.)"
    r"(?:\d{1,3}(?:[.']\d{3}){1,9},\d{1,2}(?![\d.])|(?:\d{1,3}(?:[,']\d{3}){1,9}(?!\d)|\d++)(?>\.\d++|))"
)
# Hashes and UUIDs are matched first and skipped, so that the digits in them do not count as figures.
_ID = r"(?<![a-z\d])(?:[a-f\d]{8}(?:-[a-f\d]{4}){3}-[a-f\d]{12}|(?=[a-z\d]{7})[a-z]*+\d++[a-z]++\d[a-z\d]*+)"
_SCALE = (
    rf" ?(?!千[米克瓦卡])(?:{_one_of([word for word in _POWERS if word not in 'kmb'])})"
    rf"|(?:k|(?-i:M)|(?(currency)[mb]|(?!)))(?![{LETTER}\d])"  # without a currency, 5m may be metres and 12B a seat
)
_FIGURE = re.compile(rf"{_ID}|(?=\d)(?P<currency>(?<=[$€£¥]))?(?P<number>{NUMBER})(?P<scale>{_SCALE})?", re.IGNORECASE)
_UNIT = re.compile(rf" ?(?:(?P<known>{_one_of(list(_UNITS))})|[^\W\d_]{{1,30}})", re.IGNORECASE)
_BEFORE_FIGURE = re.compile(r"(?:[-+ $€£¥]|(?:us|hk|nt)\$|usd|eur|gbp|cny|rmb|jpy|人民币){0,4}", re.IGNORECASE)

# A thin or no-break space groups digits, which a plain one does not. So does a full-width comma, unless it parts a
# list such as 100, 200, 300 in plain digits.
_TYPED_GROUPS = re.compile(
    r"(?<!\d)(?<!\d\uff0c)(?!(?:[1-9][0-9]{2}\uff0c){1,9}[1-9][0-9]{2}(?!\uff0c0))\d{1,3}(?:\uff0c\d{3}){1,9}(?!\d)"
    r"|(?<!\d)\d{1,3}(?:[\u00a0\u2007\u2009\u200a\u202f]\d{3}){1,9}(?!\d)"
)
_TYPED_SEPARATOR = re.compile(r"[\uff0c\u00a0\u2007\u2009\u200a\u202f](?<=\d.)\d")
_COMPOUND = re.compile(r"[千万亿兆천만억조]\d")
_LIST_COMMA = re.compile(r"(?<=\d)\uff0c(?=\d)")


def searchable(text: str) -> NormalizedText:
    """The text, normalised. What separates digits is settled first, while its kinds can still be told apart."""
    if not text.isascii() and _TYPED_SEPARATOR.search(text):  # most text has none, and this search is the quicker
        text = _LIST_COMMA.sub("\u3001", _TYPED_GROUPS.sub(lambda found: re.sub(r"\D", "'", found[0]), text))
    return NormalizedText(text)


def canonical(number: str) -> str:
    """One spelling for each number: `1,234.50`, `1.234,50` and `1234.5` all give `1234.5`."""
    if "," in number and (0 < number.find(".") < number.find(",") or "," in number[-3:]):
        number = number.replace(".", "").replace(",", ".")
    whole, _, fraction = re.sub(r"[^\d.]", "", number).partition(".")
    return f"{whole.lstrip('0') or 0}.{fraction.rstrip('0')}".rstrip(".")


@dataclass(slots=True)
class WrittenFigure:
    """A figure in a text. `start` and `end` are in the normalised text, and take in its multiplier but not its unit."""

    source: NormalizedText
    start: int
    end: int
    digits: str
    """The number as it is written, in its canonical spelling."""
    value: str
    """The same, multiplied."""
    power: int
    """Of ten, for its multiplier, or 0."""

    def readings(self) -> set[str]:
        """The values that it may stand for. `48.6 million` may be 48.6 in a table, and `1,234` two cells of a row."""
        readings, text = {self.digits, self.value}, self.source.text
        if "," in (number := text[self.start : self.end]):
            start, end = self.source.original_span(self.start, self.end)
            written = self.source.original  # in prose, a full-width comma has no space after it either
            if not self.power and (written[start - 1 : start] == "," or re.match(r",\S", written[end : end + 2])):
                readings |= set(map(canonical, number.split(",")))
        return readings

    def unit(self) -> str | None:
        """The word behind it, if any. A known unit is given in its first spelling."""
        found = _UNIT.match(self.source.text, self.end)
        return found and _UNITS.get(word := found[0].strip().casefold(), word)

    def matches(self, other: "WrittenFigure") -> bool:
        """Whether `other`, which was found in a text, may be this figure, which is all of its own text."""
        unit = self.unit()
        other_unit = unit and other.unit()
        if unit and other_unit and not _may_be_unit(other_unit, unit):
            return False
        if (self.power and other.power) or (other_unit == unit is not None):  # 5 million is not 5 billion
            return self.value == other.value
        return not self.readings().isdisjoint(other.readings())


def _may_be_unit(word: str, unit: str) -> bool:
    """Whether the word behind a figure allows it to be in that unit."""
    if word in _UNITS:
        return word == unit
    if unit in _UNITS:
        return unit in _AMOUNT_UNITS  # money often has no unit behind it, and then the word is just the sentence
    return word.startswith(unit)  # Chinese does not mark where a word ends


def figures(source: NormalizedText) -> Iterator[WrittenFigure]:
    """Yields each figure of a text, in order. `1亿2000万` is one."""
    last, last_power = None, 0
    for found in _FIGURE.finditer(source.text):
        if not found["number"]:
            continue
        digits = value = canonical(found["number"])
        power = _POWERS.get(found["scale"].strip().casefold(), 0) if found["scale"] and len(digits) < 20 else 0
        if power:
            value = canonical(f"{Decimal(digits).scaleb(power):f}")
        figure = WrittenFigure(source, *found.span(), digits, value, power)
        is_rest = last and last.end == figure.start and (power or len(digits) > 2) and Decimal(value) < 10**last_power
        if last and is_rest:
            total = canonical(f"{Decimal(last.value) + Decimal(value):f}")
            figure = replace(last, end=figure.end, digits=total, value=total)
        elif last:
            yield last
        last, last_power = figure, power
    if last:
        yield last


def has_compound(source: NormalizedText) -> bool:
    """Whether the text may hold a figure like `1亿500万`, whose value has other digits than those written."""
    return not source.text.isascii() and bool(_COMPOUND.search(source.text))


def as_figure(source: NormalizedText) -> WrittenFigure | None:
    """The figure that the text is, if it holds no more than a sign, a currency and a unit besides.

    Any word counts as a unit behind a multiplier. Elsewhere it must be a known one, since `3 March` is no figure.
    """
    figure, text = next(figures(source), None), source.text
    if figure is None or not _BEFORE_FIGURE.fullmatch(text, 0, figure.start):
        return None
    unit = _UNIT.fullmatch(text, figure.end)
    is_all = not text[figure.end :].strip("$€£¥%+- ") or (unit and (unit["known"] or figure.power))
    return figure if is_all else None

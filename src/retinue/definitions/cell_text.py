"""Numbers and dates as people and spreadsheets write them.

Such text can mean two things: 1.234 by the decimal mark, and 01/02/2025 by the order of day and month. So each
function gives its *readings*: what the text means under each convention in which it is valid.
"""

import re
import unicodedata
from contextlib import suppress
from datetime import datetime, time
from decimal import Decimal

POINT, COMMA = ".", ","
DAY_FIRST, MONTH_FIRST = "day first", "month first"

_LONGEST = 80
_CURRENCY = re.compile(r"[A-Z]{0,2}[$¢-¥\u20a0-\u20c0]|(?<![A-Za-z])(?:[A-Z]{3}|kr\.?|zł|Kč|Fr\.)(?![A-Za-z])|[元円]")
_NUMBERS = {
    mark: re.compile(
        # The digits come in threes, or in India in twos before the last three.
        rf"(?P<whole>[1-9]\d{{0,2}}(?P<group>[{group} '\u2019])"
        rf"(?:(?:\d{{3}}(?P=group))*|(?:\d\d(?P=group))+)\d{{3}}|\d*)"
        rf"(?:[{mark}](?P<fraction>\d+))?(?P<power>[eE][+-]?\d{{1,3}})?"
    )
    for mark, group in ((POINT, COMMA), (COMMA, POINT))
}
_CLOCK = re.compile(r"[ T,]+(?=\d{1,2}:\d\d)")
_WEEKDAY = re.compile(r"^(Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*,? ")
_CLEAR_DATES = (
    "%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y年%m月%d日", "%d.%m.%Y", "%d. %m. %Y",
    "%d %b %Y", "%d-%b-%Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y", "%b %d %Y", "%B %d %Y",
)  # fmt: skip
_ORDERED_DATES = {DAY_FIRST: ("%d/%m/%Y", "%d-%m-%Y"), MONTH_FIRST: ("%m/%d/%Y", "%m-%d-%Y")}
_TIMES = ("%H:%M", "%H:%M:%S", "%I:%M %p", "%I:%M:%S %p", "%I:%M%p")


def plain(text: str) -> str:
    """Typed text with ordinary digits, spaces and signs."""
    return unicodedata.normalize("NFKC", text).replace("\u2212", "-").strip()


def currency_of(text: str) -> str | None:
    """The currency's sign or code beside a number."""
    return found[0] if (found := _CURRENCY.search(text)) else None


def number_readings(text: str) -> dict[str, Decimal]:
    """By decimal mark. A currency is left out, 5% is 0.05, and (5) and 5- are negative, as in accounts."""
    if len(text) > _LONGEST:
        return {}
    text, sign = _CURRENCY.sub("", text, count=1).strip(), ""
    if negative := re.fullmatch(r"-(.+)|\((.+)\)|(.+)-", text):
        text, sign = negative[negative.lastindex or 0].strip(), "-"
    digits, readings = text.removeprefix("+").removesuffix("%").rstrip(), {}
    for mark, pattern in _NUMBERS.items():
        if (found := pattern.fullmatch(digits)) and (found["whole"] or found["fraction"]):
            whole, fraction = re.sub(r"\D", "", found["whole"]), found["fraction"] or ""
            number = Decimal(f"{sign}{whole}.{fraction}{found['power'] or ''}")
            readings[mark] = number / 100 if text.endswith("%") else number
    return readings


def date_readings(text: str) -> dict[str, datetime]:
    """By the order of day and month. A date with no time of day is at midnight."""
    if len(text) > _LONGEST:
        return {}
    with suppress(ValueError):
        return dict.fromkeys(_ORDERED_DATES, datetime.fromisoformat(text))
    day, *clock = _CLOCK.split(_WEEKDAY.sub("", text), maxsplit=1)
    if (time_of_day := read_time(clock[0]) if clock else time()) is None:
        return {}
    found = {order: _parse(day, formats) for order, formats in _ORDERED_DATES.items()}
    if not any(found.values()):
        found = dict.fromkeys(found, _parse(day, _CLEAR_DATES))
    return {order: datetime.combine(moment, time_of_day) for order, moment in found.items() if moment}


def read_time(text: str) -> time | None:
    """A time of day, on a clock of 24 or 12 hours."""
    if ":" not in text:
        return None
    with suppress(ValueError):
        return time.fromisoformat(text)
    return moment.time() if (moment := _parse(text, _TIMES)) else None


def _parse(text: str, formats: tuple[str, ...]) -> datetime | None:
    for format in formats:
        with suppress(ValueError):
            return datetime.strptime(text, format)
    return None

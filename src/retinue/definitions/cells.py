"""Gives the cells of a table the types that the input's schema states. A cell that could mean two things is refused."""

import json
import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, time
from decimal import Decimal
from functools import cached_property
from typing import Any

from retinue.definitions import cell_text as written
from retinue.definitions.shapes import JSON_TYPES, Shape
from retinue.formats.workbooks import Cell, CellError, cell_text
from retinue.types.errors import RetinueError, suggest
from retinue.types.values import Json

_TRUE = ("true", "yes", "y", "1", "wahr", "ja", "vrai", "oui", "verdadero", "sí", "verdadeiro", "vero", "是")
_FALSE = ("false", "no", "n", "0", "falsch", "nein", "faux", "non", "falso", "否")
_BOOLEANS = dict.fromkeys(_TRUE, True) | dict.fromkeys(_FALSE, False)
_DATE_FORMATS = ("date", "date-time")
_SHORT_YEAR = re.compile(r"\d{1,2}([./ -])\w{1,9}\1\d\d(?!\d)")
_ABSENT: Any = object()


class _BadCell(Exception):
    """Its text goes on from "the column X holds Y,"."""


@dataclass
class Column:
    """One column of a table, with all its cells."""

    title: str
    """As the file has it."""
    shape: Shape
    is_required: bool
    cells: list[Cell]

    @cached_property
    def is_numeric(self) -> bool:
        """Whether its cells may be numbers."""
        return bool(self.shape.types & {"integer", "number"})

    @cached_property
    def readings(self) -> dict[str, Mapping[str, Any]]:
        """What each different text in it can mean, if it is a column of numbers or dates."""
        read: Callable[[str], Mapping[str, Any]]
        if self.shape.format in _DATE_FORMATS:
            read = written.date_readings
        elif self.is_numeric:
            read = written.number_readings
        else:
            return {}
        return {text: read(text) for text in {written.plain(cell) for cell in self.cells if isinstance(cell, str)}}

    @cached_property
    def conventions(self) -> set[str]:
        """Those that some cell shows to be in use, by being valid in no other."""
        return {name for readings in self.readings.values() if len(readings) == 1 for name in readings}


def typed_columns(
    name: str, lines: Sequence[int], columns: Mapping[str, Column], usual_mark: str | None
) -> list[dict[str, Json]]:
    """The rows, as objects by the columns' keys. `usual_mark` is the decimal mark unless a cell shows another."""
    rows: list[dict[str, Json]] = [{} for _ in lines]
    in_table = {convention for column in columns.values() for convention in column.conventions}
    for key, column in columns.items():
        converter = _Converter(column, column.conventions or in_table, usual_mark)
        for row, line, cell in zip(rows, lines, column.cells, strict=True):
            try:
                if (value := converter.value(cell)) is not _ABSENT:
                    row[key] = value
            except _BadCell as error:
                held = f"holds {text[:40]!r}" if (text := cell_text(cell).strip()) else "is empty"
                raise RetinueError(f"{name}:{line}: the column {column.title[:40]!r} {held}, {error}") from None
    return rows


class _Converter:
    def __init__(self, column: Column, conventions: set[str], usual_mark: str | None) -> None:
        self._column, self._shape, self._types = column, column.shape, column.shape.types
        self._conventions, self._usual_mark = conventions, usual_mark
        self._choices = [choice for choice in column.shape.choices if isinstance(choice, str)]
        self._is_moment = self._shape.format in (*_DATE_FORMATS, "time")
        self._takes_any_text = (not self._types or "string" in self._types) and not (self._is_moment or self._choices)
        self._currency: str | None = None

    def value(self, cell: Cell) -> Json:
        if isinstance(cell, CellError) and not cell.startswith("#"):
            raise _BadCell("a formula with no value saved. Open the file in a spreadsheet program, and save it")
        if isinstance(cell, CellError) and self._types:
            raise _BadCell("which is a spreadsheet's error. Correct its formula")
        if self._takes_any_text and not self._column.is_numeric:
            return cell_text(cell)
        if not (text := written.plain(cell_text(cell))):
            return self._empty()
        if self._is_moment:
            return self._moment(cell, text)
        if matches := [choice for choice in self._choices if written.plain(choice).casefold() == text.casefold()]:
            return cell if cell in matches else matches[0]
        if "number" in self._types or "integer" in self._types:
            if type(cell) is int or type(cell) is float:
                return self._number(Decimal(text))
            if readings := self._column.readings.get(text):
                return self._written_number(text, readings)
        if "boolean" in self._types and text.casefold() in _BOOLEANS:
            return _BOOLEANS[text.casefold()]
        if self._types & {"array", "object"}:
            with suppress(ValueError, RecursionError):
                if JSON_TYPES.get(type(data := json.loads(str(cell), parse_constant=int)), set()) & self._types:
                    return data
        if self._takes_any_text:
            return cell_text(cell)
        raise _BadCell(self._expected(text))

    def _empty(self) -> Json:
        if "" in self._choices:
            return ""
        if "null" in self._types:
            return None
        if self._takes_any_text and self._column.is_required:
            return ""
        if self._column.is_required:
            raise _BadCell("and the team requires it. Fill it in, or remove the row")
        return _ABSENT

    def _expected(self, text: str) -> str:
        if self._choices:
            return f"which is none of the schema's values.{suggest(text[:100], self._choices)}"
        if self._column.is_numeric:
            return "which is not a number. Write it like 1234.5"
        if "boolean" in self._types:
            return "which is neither true nor false. Write one of those, or yes or no"
        return 'which is not the JSON that the schema asks for. Write it like ["a", "b"] or {"a": 1}'

    def _settled(self, readings: Mapping[str, Any]) -> Any:
        """The one thing that a text means in this table, or None if it is still ambiguous."""
        if len(set(readings.values())) == 1:
            return next(iter(readings.values()))
        used = self._conventions & readings.keys()
        return readings[used.pop()] if len(used) == 1 else None

    def _written_number(self, text: str, readings: Mapping[str, Decimal]) -> Json:
        if currency := written.currency_of(text):
            if self._currency not in (None, currency):
                raise _BadCell(f"and an earlier row is in {self._currency}. Give the currency a column of its own")
            self._currency = currency
        if (number := self._settled(readings)) is None:
            number = self._ambiguous_number(text, readings)
        if "number" not in self._types and re.search(r"[.,]\d+E\+", text):
            raise _BadCell("in which a spreadsheet has dropped digits. Format the column as text, and enter it again")
        if self._takes_any_text:  # as for a Decimal, whose digits a float would not keep
            return text if re.fullmatch(r"[-+]?\d+", text) else f"{number:f}"
        return self._number(number)

    def _ambiguous_number(self, text: str, readings: Mapping[str, Decimal]) -> Decimal:
        """Such a text has one mark, and three digits after it."""
        small, large = sorted(readings.values(), key=abs)
        if not self._conventions & readings.keys():
            if self._usual_mark and self._usual_mark in text:
                return readings[self._usual_mark]
            if "number" not in self._types:
                return large
        raise _BadCell(
            f"which may be {large:f} or {small:f}. Write it with no mark for thousands, or with four decimals"
        )

    def _number(self, number: Decimal) -> Json:
        if not math.isfinite(float(number)):
            raise _BadCell("which is too large a number")
        if number == number.to_integral_value():
            return int(number)
        if "number" not in self._types and not self._takes_any_text:
            raise _BadCell("and the schema asks for a whole number")
        return float(number)

    def _moment(self, cell: Cell, text: str) -> str:
        if self._shape.format == "time":
            if (clock := written.read_time(text)) is None:
                raise _BadCell("which is not a time of day. Write it like 14:30")
            return clock.isoformat()
        readings = written.date_readings(text) if isinstance(cell, date) else self._column.readings.get(text)
        if not readings:
            raise _BadCell(f"{_not_a_date(text)}. Write it like 2025-01-31")
        moment: datetime | None = self._settled(readings)
        if moment is None:
            raise _BadCell(f"which may be {_either(readings.values())}. Write the dates like 2025-01-31")
        if self._shape.format == "date-time":
            return text if re.match(r"\d{4}-\d\d-\d\dT\d\d:\d\d:", text) else moment.isoformat()
        if moment.time() != time():
            raise _BadCell("which has a time of day, and the schema asks for a date alone")
        return moment.date().isoformat()


def _either(moments: Iterable[datetime]) -> str:
    return " or ".join(f"{moment.day} {moment:%B}" for moment in moments)


def _not_a_date(text: str) -> str:
    if _SHORT_YEAR.match(text):
        return "whose year has only two digits"
    if re.fullmatch(r"\d{5}([.,]\d+)?", text):
        return "which looks like a spreadsheet's count of days, in a column that is not formatted as dates"
    return "which is not a date"

"""The sheets of an .xlsx file, as rows of values."""

import csv
import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from typing import Any, TypeAlias

from retinue.types.errors import ToolError, suggest

MAX_CELLS = 5_000_000
"""With the empty ones to the left of others."""

Cell: TypeAlias = str | int | float | bool | date | time
"""A date with a time of day is a `datetime`. An empty cell is empty text."""

# openpyxl warns of each feature that it would lose in saving, such as a drop-down list. Nothing is saved here.
warnings.filterwarnings("ignore", module="openpyxl")


class CellError(str):
    """What stands in a cell that has no value: an error such as `#DIV/0!`, or a formula that was never calculated."""


@dataclass(frozen=True)
class Sheet:
    """A sheet that is not empty."""

    name: str
    is_hidden: bool
    rows: list[tuple[int, list[Cell]]]
    """The number of each row that is not empty, and its cells. All have the same width."""
    merged: list[tuple[str, int]]
    """The cells that span several rows, each as its range and its first row."""


def read_sheets(name: str, content: bytes, only: str | None = None) -> list[Sheet]:
    """All sheets, or `only` the one of that name. A formula gives the value that was saved with it."""
    try:
        with closing(_open(content, values=True)) as book:
            titles = [sheet.title for sheet in book.worksheets]
            wanted = [title for title in titles if only is None or title.casefold() == only.casefold()]
            if only is not None and not wanted:
                raise ToolError(f"{name} has no sheet {only[:40]!r}.{suggest(only, titles)}")
            sheets = [
                Sheet(sheet.title, sheet.sheet_state != "visible", _rows(name, content, sheet), _merged(content, sheet))
                for sheet in (book[title] for title in wanted)
            ]
    except ToolError:
        raise
    except Exception as error:  # on a damaged file openpyxl raises nearly any built-in error
        raise ToolError(f"{name} is a damaged workbook, so it cannot be read: {error}") from None
    return [sheet for sheet in sheets if sheet.rows]


def workbook_text(name: str, content: bytes, only: str | None = None) -> str:
    """Each sheet as CSV, under a line with its name. A hidden one is only named, unless it is asked for."""
    texts = []
    for sheet in read_sheets(name, content, only):
        if sheet.is_hidden and only is None:
            texts.append(f'[sheet "{sheet.name}" is hidden]\n')
            continue
        lines = io.StringIO()
        csv.writer(lines, lineterminator="\n").writerows(map(cell_text, cells) for _, cells in sheet.rows)
        texts.append(f'[sheet "{sheet.name}"]\n{lines.getvalue()}')
    return "\n".join(texts) or "[no cell has a value]"


def cell_text(cell: Cell) -> str:
    """A cell as text that no locale has shaped: a decimal point, and dates in ISO 8601."""
    if isinstance(cell, bool):
        return str(cell).lower()
    return cell.isoformat() if isinstance(cell, date | time) else str(cell)


def _open(content: bytes, *, values: bool) -> Any:
    from openpyxl import load_workbook

    return load_workbook(io.BytesIO(content), read_only=True, data_only=values, keep_links=False)


def _cells(name: str, sheet: Any) -> Iterator[Any]:
    """The cells that the file has. An empty one is there only if it has a format or a formula."""
    from openpyxl.cell.read_only import EMPTY_CELL

    sheet.reset_dimensions()  # some programs state a wrong size, which would cut the rows off
    count = 0
    for row in sheet.iter_rows():
        if (count := count + max(len(row), 1)) > MAX_CELLS:
            raise _too_many_cells(name, sheet)
        yield from (cell for cell in row if cell is not EMPTY_CELL)


def _rows(name: str, content: bytes, sheet: Any) -> list[tuple[int, list[Cell]]]:
    rows: dict[int, dict[int, Cell]] = {}
    valueless = set()
    for cell in _cells(name, sheet):
        if cell.value is None and cell.data_type == "n":
            valueless.add((cell.row, cell.column))
        elif cell.value is not None and str(cell.value).strip():
            rows.setdefault(cell.row, {})[cell.column] = _value(cell)
    if valueless:  # a file that a program wrote may have formulas without their values
        with closing(_open(content, values=False)) as formulas:
            for cell in _cells(name, formulas[sheet.title]):
                if cell.data_type == "f" and (cell.row, cell.column) in valueless:
                    rows.setdefault(cell.row, {})[cell.column] = CellError(getattr(cell.value, "text", cell.value))
    used = {column for cells in rows.values() for column in cells}
    columns = range(min(used, default=1), max(used, default=0) + 1)
    if len(rows) * len(columns) > MAX_CELLS:
        raise _too_many_cells(name, sheet)
    return [(number, [rows[number].get(column, "") for column in columns]) for number in sorted(rows)]


def _merged(content: bytes, sheet: Any) -> list[tuple[str, int]]:
    """openpyxl tells of these only if it loads a whole workbook into memory."""
    xml = zipfile.ZipFile(io.BytesIO(content)).read(sheet._worksheet_path)
    ranges = re.findall(rb'mergeCell ref="([A-Z]+(\d+):[A-Z]+(\d+))"', xml)
    return [(cells.decode(), int(first)) for cells, first, last in ranges if first != last]


def _too_many_cells(name: str, sheet: Any) -> ToolError:
    return ToolError(f"{name}: the sheet {sheet.title!r} spans more than {MAX_CELLS:,} cells. Split it")


def _value(cell: Any) -> Cell:
    value = cell.value
    if cell.data_type == "e":
        return CellError(value)
    if isinstance(value, datetime) and value.time() == time() and "h" not in cell.number_format.lower():
        return value.date()
    if isinstance(value, timedelta):
        minutes, seconds = divmod(round(abs(value.total_seconds())), 60)
        return f"{'-' * (value < timedelta())}{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    if isinstance(value, float):
        value = float(f"{value:.15g}")  # a spreadsheet shows 0.1 + 0.2 as 0.3, and stores the digits beyond
        value = int(value) if value.is_integer() and abs(value) < 1e15 else value
    if type(value) is int and re.fullmatch("00+", cell.number_format):  # a postcode or an id, shown as 00123
        return f"{value:0{len(cell.number_format)}}"
    result: Cell = value
    return result

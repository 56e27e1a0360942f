"""CSV, TSV and workbooks as spreadsheets save them.

A cell is text unless the input's schema gives its column a type: only the team knows whether 007 is a number.
"""

import csv
import io
import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import TypeAlias

from retinue.definitions.cell_text import POINT, plain
from retinue.definitions.cells import Column, typed_columns
from retinue.definitions.shapes import Shape
from retinue.definitions.text_files import check_file_size
from retinue.formats.office import office_kind
from retinue.formats.workbooks import Cell, cell_text, read_sheets
from retinue.types.errors import RetinueError
from retinue.types.values import MAX_VALUE_BYTES, Json

_SEPARATORS = ",;\t|"
_HEADER_WITHIN = 30
"""So many rows are searched for the names that the schema has."""
_TOTAL = re.compile(r"((grand |sub-?)?totals?|sum|summe|gesamt(summe)?|totale|totaal|[合总總][计計]):?", re.IGNORECASE)

_Rows: TypeAlias = Sequence[tuple[int, Sequence[Cell]]]
"""The line on which each row starts, and its cells."""


def read_table(text: str, name: str, row: Shape, *, default_separator: str = ",") -> list[dict[str, Json]]:
    """Returns the rows below the header, by column name. `row` is what the schema asks of each.

    The separator is detected from the header. `default_separator` is the one that the file's suffix implies.
    """
    csv.field_size_limit(MAX_VALUE_BYTES)  # the default refuses a cell of 128 KB
    if text.startswith("```"):
        raise RetinueError(f"{name}:1: remove the Markdown fence, ```, above and below the table")
    if declared := re.match(r'"?sep=(.)"?[,;\t]*$', text, re.IGNORECASE | re.MULTILINE):
        separator = declared[1]
        rows = _rows(_without_title(text[declared.end() :], separator, row), separator, name)
    else:
        separator, rows = _detect(_without_title(text, _SEPARATORS, row), name, default_separator)
    # A spreadsheet separates with `;` where the comma is the decimal mark.
    return _records(rows, name, row, None if separator == ";" else POINT)


def read_workbook(content: bytes, name: str, row: Shape, sheet: str | None = None) -> list[dict[str, Json]]:
    """Returns the rows of that sheet, or else of the only one that has the schema's columns."""
    check_file_size(content, name, MAX_VALUE_BYTES)
    if office_kind(name, content) != "workbook":
        raise RetinueError(f"{name}: this is no workbook, whatever its name says. If it is text, name it .csv")
    sheets = [found for found in read_sheets(name, content, sheet) if sheet or not found.is_hidden]
    if not sheets:
        raise RetinueError(f"{name}: the sheet is empty. Its first row should name the columns")
    headers = {
        found.name: _find_header((map(cell_text, cells) for _, cells in found.rows[:_HEADER_WITHIN]), row)
        for found in sheets
    }
    required = set(map(_comparable, row.required))
    fitting = [found for found in sheets if (names := headers[found.name][1]) and names >= required]
    chosen, *others = fitting or sheets
    if others:
        titles = ", ".join(repr(found.name) for found in [chosen, *others][:10])
        raise RetinueError(f"{name}: the sheets {titles} all have rows. Name one, as in '{name}#{chosen.name}'")
    name, rows = f"{name}#{chosen.name}", chosen.rows[headers[chosen.name][0] :]
    body = {number for number, _ in rows[1:]}
    for cells, first in chosen.merged:
        if first in body:  # a name would hold for each of the rows, and an amount for them together
            raise RetinueError(f"{name}:{first}: the cells {cells} are merged. Unmerge them, and fill in each row")
    return _records(rows, name, row, None)


def _comparable(title: str) -> str:
    """`Invoice No.`, `invoice_no` and `InvoiceNo` are one name."""
    return re.sub(r"[\s_.-]", "", plain(title[:200])).casefold()


def _find_header(rows: Iterable[Iterable[str]], row: Shape) -> tuple[int, set[str]]:
    """The index of the first row that has the most of the schema's names, and those names."""
    names = set(map(_comparable, row.names))
    found = (names.intersection(map(_comparable, cells)) for cells in rows if names)
    return max(enumerate(found), key=lambda pair: len(pair[1]), default=(0, set()))


def _without_title(text: str, separators: str, row: Shape) -> str:
    """The text with the lines above its header made empty, so that the others keep their numbers."""
    lines = text[:100_000].replace('"', "").split("\n")[:_HEADER_WITHIN]
    index, _ = _find_header((re.split(f"[{re.escape(separators)}]", line) for line in lines), row)
    *above, rest = text.split("\n", index)
    is_within_header = "".join(above).count('"') % 2  # a column's name may have a line break
    return text if is_within_header else "\n" * index + rest


def _detect(text: str, name: str, default_separator: str) -> tuple[str, _Rows]:
    """The one separator that makes a table of the text, and that table."""
    # Quoted names are left out, since they may hold any separator.
    header = re.sub(r'"[^"]*"', "", text.lstrip(f"{_SEPARATORS} \n")[:100_000]).partition("\n")[0]
    tables, errors = {}, []
    for separator in sorted(filter(header.count, _SEPARATORS), key=header.count, reverse=True):
        try:
            _header(rows := _rows(text, separator, name), name)
            tables[separator] = rows
        except RetinueError as error:
            errors.append(error)
    if "\t" in tables:  # nobody types a tab into a column's name
        return "\t", tables["\t"]
    if len(tables) > 1:
        first, second, *_ = tables
        raise RetinueError(
            f"{name}:1: both {first!r} and {second!r} could separate the columns. Add a first line like sep={first}"
        )
    if tables:
        return tables.popitem()
    if errors:
        raise errors[0]
    return default_separator, _one_column(text, default_separator, name)


def _one_column(text: str, default_separator: str, name: str) -> _Rows:
    """Reads a table whose header has no separator, unless that line looks like a title above the real header."""
    top, *rest = text.strip().split("\n")
    if rest and any(
        all(separator in line for line in rest if line.strip())
        for separator in _SEPARATORS.replace(default_separator, "")
        if not rest[0].startswith('"') or f'"{separator}' in rest[0]
    ):
        raise RetinueError(
            f"{name}:1: {top[:40]!r} looks like a title above the header. Remove it; or if the file has one column, "
            f"add a first line sep={default_separator}"
        )
    return _rows(text, default_separator, name)


def _rows(text: str, separator: str, name: str) -> _Rows:
    spaced = f"{separator} " in text.lstrip().partition("\n")[0]  # typed by hand: `id, "text"`
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=spaced, strict=True)
    rows: list[tuple[int, list[str]]] = []
    line = 1
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                rows.append((line, cells))
            line = reader.line_num + 1
    except csv.Error as error:
        raise RetinueError(f'{name}:{line}: {error}. Close each quoted cell, and write a quote in it as ""') from None
    return rows


def _has_value(cell: Cell) -> bool:
    return not isinstance(cell, str) or bool(cell.strip())


def _header(rows: _Rows, name: str) -> list[str]:
    """The columns' names, after checking that every row fits them."""
    if not rows:
        raise RetinueError(f"{name}: the file is empty. Its first line should name the columns")
    (top, titles), *body = rows
    header = [cell_text(cell).strip() for cell in titles]
    for column, count in Counter(filter(None, header)).items():
        if count > 1:
            raise RetinueError(f"{name}:{top}: two columns are named {column[:40]!r}. Rename one")
    width = max(index for index, column in enumerate(header) if column) + 1
    unnamed = [index for index, column in enumerate(header) if not column]
    for line, cells in body:
        if len(cells) < width or any(map(_has_value, cells[len(header) :])):
            raise RetinueError(
                f"{name}:{line}: this row has {len(cells)} cells, and the header on line {top} has {len(header)}. "
                "Give each row every column, quote cells that hold the separator, and put nothing above the header"
            )
        for index in unnamed:
            if index < len(cells) and _has_value(cells[index]):
                raise RetinueError(
                    f"{name}:{top}: column {index + 1} has no name, but has a value on line {line}. "
                    "Name it, or remove what is above the header"
                )
    return header


def _records(rows: _Rows, name: str, row: Shape, usual_mark: str | None) -> list[dict[str, Json]]:
    header, ((top, _), *body) = _header(rows, name), rows
    keys = _keys(header, row, f"{name}:{top}")
    columns = {
        key: Column(header[index], row.field(key), key in row.required, [cells[index] for _, cells in body])
        for key, index in keys.items()
    }
    line, last = rows[-1]
    label = cell_text(next(filter(_has_value, last))).strip()
    # The word alone proves nothing: it is also the name of a company.
    may_be_sum = bool(row.names and body and _TOTAL.fullmatch(label))
    if not (may_be_sum and sum(map(_has_value, last)) < len(keys)):
        records = typed_columns(name, [line for line, _ in body], columns, usual_mark)
        if not (may_be_sum and _ends_in_sum(records)):
            return records
    raise RetinueError(f"{name}:{line}: this row, {label!r}, looks like the sum of the others. Remove it")


def _ends_in_sum(records: list[dict[str, Json]]) -> bool:
    *others, last = records
    numbers = {key: value for key, value in last.items() if value and type(value) in (int, float)}
    return any(
        math.isclose(value, sum(other[key] for other in others if type(other.get(key)) in (int, float)))
        for key, value in numbers.items()
    )


def _keys(header: list[str], row: Shape, where: str) -> dict[str, int]:
    """The index of each named column, by the schema's spelling of its name if it has one."""
    spellings = {_comparable(key): key for key in row.names if key not in header}
    keys: dict[str, int] = {}
    for index, title in enumerate(header):
        key = title if title in row.names else spellings.get(_comparable(title), title)
        if key in keys:
            raise RetinueError(f"{where}: both {header[keys[key]]!r} and {title!r} could be {key!r}. Rename one")
        if title:
            keys[key] = index
    if missing := [key for key in row.names if key in row.required and key not in keys]:
        found = ", ".join(repr(title[:40]) for title in header[:20] if title)
        raise RetinueError(f"{where}: the team needs a column {missing[0]!r}, and the header has only {found}")
    return keys

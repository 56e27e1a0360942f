"""CSV and TSV as spreadsheets save them. Cells stay text: only the team knows whether 007 is a number."""

import csv
import io
import re
from collections import Counter
from typing import TypeAlias

from retinue.types.errors import RetinueError
from retinue.types.values import MAX_VALUE_BYTES

_SEPARATORS = ",;\t|"
_Rows: TypeAlias = list[tuple[int, list[str]]]
"""The line on which each row starts, and its cells."""


def read_table(text: str, name: str, *, default_separator: str = ",") -> list[dict[str, str]]:
    """Returns the rows below the header, by column name.

    The separator is detected from the header. `default_separator` is the one that the file's suffix implies.
    """
    csv.field_size_limit(MAX_VALUE_BYTES)  # the default refuses a cell of 128 KB
    if text.startswith("```"):
        raise RetinueError(f"{name}:1: remove the Markdown fence, ```, above and below the table")
    if declared := re.match(r'"?sep=(.)"?[,;\t]*$', text, re.IGNORECASE | re.MULTILINE):
        return _records(_rows(text[declared.end() :], declared[1], name), name)
    # Quoted names are left out, since they may hold any separator.
    header = re.sub(r'"[^"]*"', "", text.lstrip(f"{_SEPARATORS} \n")[:100_000]).partition("\n")[0]
    tables, errors = {}, []
    for separator in sorted(filter(header.count, _SEPARATORS), key=header.count, reverse=True):
        try:
            tables[separator] = _records(_rows(text, separator, name), name)
        except RetinueError as error:
            errors.append(error)
    if "\t" in tables:  # nobody types a tab into a column's name
        return tables["\t"]
    if len(tables) > 1:
        first, second, *_ = tables
        raise RetinueError(
            f"{name}:1: both {first!r} and {second!r} could separate the columns. Add a first line like sep={first}"
        )
    if tables:
        return tables.popitem()[1]
    if errors:
        raise errors[0]
    return _records(_one_column(text, default_separator, name), name)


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
    rows, line = [], 1
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                rows.append((line, cells))
            line = reader.line_num + 1
    except csv.Error as error:
        raise RetinueError(f'{name}:{line}: {error}. Close each quoted cell, and write a quote in it as ""') from None
    return rows


def _records(rows: _Rows, name: str) -> list[dict[str, str]]:
    if not rows:
        raise RetinueError(f"{name}: the file is empty. Its first line should name the columns")
    (top, header), *body = rows
    header = [cell.strip() for cell in header]
    for column, count in Counter(filter(None, header)).items():
        if count > 1:
            raise RetinueError(f"{name}:{top}: two columns are named {column[:40]!r}. Rename one")
    width = max(index for index, column in enumerate(header) if column) + 1
    unnamed = [index for index, column in enumerate(header) if not column]
    for line, cells in body:
        if len(cells) < width or any(map(str.strip, cells[len(header) :])):
            raise RetinueError(
                f"{name}:{line}: this row has {len(cells)} cells, and the header on line {top} has {len(header)}. "
                "Give each row every column, quote cells that hold the separator, and put nothing above the header"
            )
        for index in unnamed:
            if index < len(cells) and cells[index].strip():
                raise RetinueError(
                    f"{name}:{top}: column {index + 1} has no name, but has a value on line {line}. "
                    "Name it, or remove what is above the header"
                )
    return [{column: cell for column, cell in zip(header, cells, strict=False) if column} for _, cells in body]

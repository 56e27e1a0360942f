"""Cases as the rows of a CSV file or a workbook. Its columns' names say what each is."""

from pathlib import Path

from retinue.definitions.input_files import read_data, split_sheet
from retinue.definitions.shapes import Shape
from retinue.definitions.text_files import read_bytes
from retinue.types.errors import RetinueError, suggest
from retinue.types.values import MAX_VALUE_BYTES, Json

_TEXT = {"type": "string"}
_OWN_COLUMNS = ("name", "id", "input", "expected", "avoid", "baseline")


def read_case_table(path: Path, input_schema: Json, output_schema: Json) -> tuple[list[dict[str, Json]], list[str]]:
    """The fields of a `CaseEntry` for each row, and those of the output's fields that have columns of their own.

    A column is one of `_OWN_COLUMNS`, an expected field of the output, or else a field of the input.
    """
    inputs, outputs = ((schema or {}).get("properties", {}) for schema in (input_schema, output_schema))
    only_field = next(iter(outputs)) if len(outputs) == 1 else None
    whole = {"anyOf": [outputs[only_field], {"type": "object"}]} if only_field else output_schema or _TEXT
    columns = {"name": _TEXT, "id": _TEXT, "input": input_schema or _TEXT, **outputs, **inputs}
    columns |= dict.fromkeys(("expected", "avoid", "baseline"), whole)
    columns |= {f"expected.{name}": schema for name, schema in outputs.items()}
    definitions = {**(input_schema or {}).get("$defs", {}), **(output_schema or {}).get("$defs", {})}
    shape = Shape.of({"items": {"properties": columns}, "$defs": definitions})
    file, sheet = split_sheet(path)
    rows = read_data(read_bytes(file, str(file), MAX_VALUE_BYTES), str(file), file.suffix.lower(), shape, sheet)

    titles = list(dict.fromkeys(title for row in rows for title in row))
    fields = {title: title.removeprefix("expected.") for title in titles if title.startswith("expected.")}
    if not fields and "expected" not in titles:
        fields = {title: title for title in titles if title in outputs and title not in (*inputs, "input")}
    given = [title for title in titles if title in inputs or title not in (*_OWN_COLUMNS, *fields)]
    if given and "input" in titles:
        known = [*_OWN_COLUMNS, *outputs]
        raise RetinueError(
            f"{path}: beside `input`, the column {given[0][:40]!r} has no meaning.{suggest(given[0], known)}"
        )
    if rows and not given and "input" not in titles:
        raise RetinueError(f"{path}: no column is left for the input. Name one `input`")
    if given and not (fields or {"expected", "avoid", "baseline"} & set(titles) or set(given) <= set(inputs)):
        raise RetinueError(  # a column of labels would otherwise be shown to the model
            f"{path}: the columns are {', '.join(title[:40] for title in titles[:20])}. "
            "Name the one with the right outputs `expected`, or if there is none, name the input's `input`"
        )

    def as_output(cell: Json) -> Json:
        is_bare = only_field and not (isinstance(cell, dict) and only_field in cell)
        return {only_field: cell} if is_bare else cell

    entries = []
    for number, whole_row in enumerate(rows, 1):
        row = {title: cell for title, cell in whole_row.items() if cell not in (None, "")}
        entry = {name: as_output(row[name]) for name in ("expected", "baseline") if name in row}
        entry |= {"avoid": [as_output(row["avoid"])]} if "avoid" in row else {}
        if expected := {name: row[title] for title, name in fields.items() if title in row}:
            entry["expected"] = expected
        entry["input"] = row.get("input") if "input" in titles else {name: row[name] for name in given if name in row}
        if entry["input"] in (None, {}):
            raise RetinueError(f"{path}: case {number} has no input. Fill it in, or remove the row")
        entries.append(entry | {"name": str(row.get("id", row.get("name", "")))})
    return entries, list(fields.values())

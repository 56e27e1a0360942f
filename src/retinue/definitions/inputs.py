"""A run's input, from the command line's `-i K=V`, `-i K=@FILE` and `--input FILE`."""

import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from retinue.definitions.input_files import DATA_SUFFIXES, InputFiles, read_data, split_sheet
from retinue.definitions.json_files import read_json
from retinue.definitions.shapes import JSON_TYPES, Shape
from retinue.definitions.text_files import read_bytes, to_text
from retinue.types.errors import RetinueError
from retinue.types.values import MAX_VALUE_BYTES, Json


@dataclass
class ParsedInput:
    """A run's input, and the files that come with it."""

    value: Json
    artifacts: dict[str, bytes]
    """The content of the files that `value` names."""


def read_input(
    pairs: Sequence[str], file: Path | None, *, base: Json = None, schema: dict[str, Json] | None = None
) -> ParsedInput:
    """Builds a run's input from `--input FILE` and the `-i` pairs.

    `file` replaces `base`, and the pairs are set on top. `schema` decides how a value or a file is read, and is not
    enforced here.
    """
    shape = Shape.of(schema)
    value = _whole_input(file, shape) if file else {} if base is None else base
    if not pairs:
        return ParsedInput(value, {})
    if not isinstance(value, dict):
        raise RetinueError("-i sets a field, but this input is not an object. Give all of it with --input")
    given = ParsedInput(dict(value), {})
    for pair in pairs:
        key, equals, text = pair.partition("=")
        if not equals or not (key := key.strip()):
            raise RetinueError(f"-i takes KEY=VALUE or KEY=@FILE, not {pair[:60]!r}")
        given.value.pop(key, None)  # so that the name of a file it replaces is free again
        if text.startswith("@") and not text.startswith("@@"):
            given.value[key] = InputFiles(given.value, given.artifacts).value(key, text[1:], shape.field(key))
        else:
            given.value[key] = _from_text(text.removeprefix("@"), shape.field(key).types)
    return given


def _whole_input(file: Path, shape: Shape) -> Json:
    file, sheet = split_sheet(file)
    if str(file) == "-":
        name, content = "standard input", sys.stdin.buffer.read(MAX_VALUE_BYTES + 1)
    else:
        name, content = str(file), read_bytes(file, str(file), MAX_VALUE_BYTES)
    if (suffix := file.suffix.lower()) in DATA_SUFFIXES:
        return read_data(content, name, suffix, shape, sheet)
    with suppress(RetinueError):  # JSON is YAML too, but is read far faster, and may be larger
        return read_json(to_text(content, name, MAX_VALUE_BYTES), name)
    from retinue.definitions.documents import MAX_DOCUMENT_BYTES, Document

    if (value := Document(to_text(content, name, MAX_DOCUMENT_BYTES), name).data()) is None:
        raise RetinueError(f"{name}: there is no input in it. Write JSON or YAML, like {{}}")
    return value


def _from_text(text: str, types: set[str]) -> Json:
    try:
        value = read_json(text.lower() if text.lower() in ("true", "false") else text, "")
    except RetinueError:
        return text
    return text if "string" in types and not types & JSON_TYPES.get(type(value), set()) else value

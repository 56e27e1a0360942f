"""A run's input, from the command line's `-i K=V`, `-i K=@FILE` and `--input FILE`."""

import hashlib
import json
import math
import os
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import count
from pathlib import Path

from retinue.definitions.tables import read_table
from retinue.definitions.text_files import read_bytes, to_text
from retinue.types.errors import RetinueError
from retinue.types.values import MAX_VALUE_BYTES, Json, digest

_JSON_TYPES = {
    type(None): {"null"},
    bool: {"boolean"},
    int: {"integer", "number"},
    float: {"number"},
    list: {"array"},
    dict: {"object"},
}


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

    `file` replaces `base`, and the pairs are set on top. `schema` only decides whether a value is read as text or as
    JSON: it is not enforced here.
    """
    value = _whole_input(file) if file else {} if base is None else base
    if not pairs:
        return ParsedInput(value, {})
    if not isinstance(value, dict):
        raise RetinueError("-i sets a field, but this input is not an object. Give all of it with --input")
    given = ParsedInput(dict(value), {})
    for pair in pairs:
        key, equals, text = pair.partition("=")
        if not equals or not (key := key.strip()):
            raise RetinueError(f"-i takes KEY=VALUE or KEY=@FILE, not {pair[:60]!r}")
        types = _types(schema, schema or {}, key)
        given.value.pop(key, None)  # so that the name of a file it replaces is free again
        if text.startswith("@") and not text.startswith("@@"):
            given.value[key] = _from_file(key, text[1:], types, given)
        else:
            given.value[key] = _from_text(text.removeprefix("@"), types)
    return given


def _whole_input(file: Path) -> Json:
    if str(file) == "-":
        name, content = "standard input", sys.stdin.buffer.read(MAX_VALUE_BYTES + 1)
    else:
        name, content = str(file), read_bytes(file, str(file), MAX_VALUE_BYTES)
    suffix = file.suffix.lower()
    if suffix in _READERS:
        return _READERS[suffix](to_text(content, name, MAX_VALUE_BYTES), name)
    with suppress(RetinueError):  # JSON is YAML too, but is read far faster, and may be larger
        return _json(to_text(content, name, MAX_VALUE_BYTES), name)
    from retinue.definitions.documents import MAX_DOCUMENT_BYTES, Document

    if (value := Document(to_text(content, name, MAX_DOCUMENT_BYTES), name).data()) is None:
        raise RetinueError(f"{name}: there is no input in it. Write JSON or YAML, like {{}}")
    return value


def _from_text(text: str, types: set[str]) -> Json:
    try:
        value = _json(text.lower() if text.lower() in ("true", "false") else text, "")
    except RetinueError:
        return text
    return text if "string" in types and not types & _JSON_TYPES.get(type(value), set()) else value


def _from_file(key: str, name: str, types: set[str], given: ParsedInput) -> Json:
    """Returns the value of `-i KEY=@FILE`: the file's text, its parsed data, or a reference to it."""
    path = Path(os.path.expanduser(name))  # a shell leaves the ~ in `k=@~/file` alone
    if not name or not os.path.exists(path):
        raise RetinueError(f"-i {key}: there is no file '{name}'. For text that starts with @, write {key}=@@{name}")
    content = read_bytes(path, name, MAX_VALUE_BYTES)
    if types - {"null"} == {"string"}:  # nothing but its text could be valid
        return to_text(content, name, MAX_VALUE_BYTES)
    if len(content) > MAX_VALUE_BYTES:
        if not path.is_file():
            raise RetinueError(f"{name}: a stream may give {MAX_VALUE_BYTES // 2**20} MiB at most. Save it as a file")
        with path.open("rb") as file:
            sha256 = hashlib.file_digest(file, "sha256").hexdigest()
        return {"path": str(path.resolve()), "sha256": sha256, "bytes": path.stat().st_size}
    if reader := _READERS.get(path.suffix.lower()):
        return reader(to_text(content, name, MAX_VALUE_BYTES), name)
    # A fork's input may already name the artifacts of the run that it comes from.
    taken = [*given.artifacts, *(field.get("artifact") for field in given.value.values() if isinstance(field, dict))]
    names = (path.name if number == 1 else f"{path.stem}-{number}{path.suffix}" for number in count(1))
    artifact = next(name for name in names if name not in taken)
    given.artifacts[artifact] = content
    return {"artifact": artifact, "sha256": digest(content), "bytes": len(content)}


def _types(schema: Json, root: dict[str, Json], key: str | None, depth: int = 0) -> set[str]:
    """Returns the JSON types that the schema allows for its field `key`, or for the value itself if `key` is None."""
    if not isinstance(schema, dict) or depth > 8:
        return set()
    if key is None:
        named = schema.get("type", [])
        types = {named} if isinstance(named, str) else set(named)
        for choice in schema.get("enum", [schema["const"]] if "const" in schema else []):
            types |= _JSON_TYPES.get(type(choice), {"string"})
    else:
        types = _types(schema.get("properties", {}).get(key, schema.get("additionalProperties")), root, None)
    parts = [part for word in ("anyOf", "oneOf", "allOf") for part in schema.get(word, [])]
    if schema.get("$ref", "").startswith("#/"):
        target: Json = root
        for step in schema["$ref"].split("/")[1:]:
            target = target.get(step) if isinstance(target, dict) else None
        parts.append(target)
    return types.union(*(_types(part, root, key, depth + 1) for part in parts))


def _json(text: str, name: str, line: int = 0) -> Json:
    """Parses standard JSON only. Python's parser would also accept NaN, and a key that is given twice."""
    try:
        return json.loads(text, parse_constant=_finite, parse_float=_finite, object_pairs_hook=_object)
    except json.JSONDecodeError as error:
        place, hint = f"{name}:{line or error.lineno}", _json_hint(error, one_line=bool(line))
        raise RetinueError(f"{place}: not valid JSON at column {error.colno}: {error.msg}{hint}") from None
    except (ValueError, RecursionError) as error:
        reason = "nested too deeply" if isinstance(error, RecursionError) else error
        raise RetinueError(f"{name}{f':{line}' if line else ''}: not valid JSON: {reason}") from None


def _json_hint(error: json.JSONDecodeError, *, one_line: bool) -> str:
    before, after = error.doc[: error.pos].rstrip(), error.doc[error.pos :].strip()
    if not before and not after:
        return ". The file is empty: write JSON in it, like {}"
    if after.startswith("```"):
        return ". Remove the Markdown fence, ```"
    if after.startswith(("//", "/*", "#")):
        return ". Remove the comment: JSON has none"
    if one_line and before in ("[", "{") and not after:
        return ". Each line must hold a whole value. For one value over several lines, name the file .json"
    if "trailing comma" in error.msg or (before.endswith(",") and after.startswith(("]", "}"))):
        return ". Remove the comma after the last item"
    if error.msg == "Extra data" and not one_line:
        return ". For one value a line, name the file .jsonl"
    return ""


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text[:40]} is not a finite number. Write null, or put quotes around it")
    return number


def _object(pairs: list[tuple[str, Json]]) -> dict[str, Json]:
    if len(found := dict(pairs)) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {key[:40]!r} is given twice. Remove one")
    return found


def _json_lines(text: str, name: str) -> list[Json]:
    return [_json(line, name, number) for number, line in enumerate(text.split("\n"), 1) if line.strip()]


_READERS: dict[str, Callable[[str, str], Json]] = {
    ".csv": read_table,
    ".tsv": partial(read_table, default_separator="\t"),
    ".json": _json,
    ".jsonl": _json_lines,
    ".ndjson": _json_lines,
}

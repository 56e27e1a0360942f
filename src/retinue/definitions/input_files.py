"""What `-i KEY=@FILE` and `-i KEY=@FOLDER` give: a file's text, its data, or a reference to it as an artifact."""

import hashlib
import os
import re
from collections.abc import Callable, Iterator
from itertools import count
from pathlib import Path, PurePosixPath

from retinue.definitions.json_files import read_json, read_json_lines
from retinue.definitions.shapes import Shape
from retinue.definitions.tables import read_table, read_workbook
from retinue.definitions.text_files import read_bytes, to_text
from retinue.formats.files import office_text
from retinue.types.errors import RetinueError, ToolError
from retinue.types.values import MAX_VALUE_BYTES, Json, digest

MAX_FOLDER_FILES = 10_000
MAX_FOLDER_BYTES = 256 * 2**20
_LONGEST_NAME = 190
"""An artifact's name has 200 characters at most, and may gain a number."""

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls")
"""The last cannot be read, and is here to get the message that says so."""
_TEXT_READERS: dict[str, Callable[[str, str, Shape], Json]] = {
    ".csv": lambda text, name, shape: read_table(text, name, shape.items),
    ".tsv": lambda text, name, shape: read_table(text, name, shape.items, default_separator="\t"),
    ".json": lambda text, name, _: read_json(text, name),
    ".jsonl": lambda text, name, _: read_json_lines(text, name),
    ".ndjson": lambda text, name, _: read_json_lines(text, name),
}
DATA_SUFFIXES = (*_TEXT_READERS, *WORKBOOK_SUFFIXES)

_LITTER = re.compile(r"\..*|~\$.*|thumbs\.db|desktop\.ini|__MACOSX|\$RECYCLE\.BIN|Icon\r", re.IGNORECASE | re.DOTALL)
"""What systems and office programs leave in a folder, and a file manager does not show."""


def split_sheet(path: Path) -> tuple[Path, str | None]:
    """`book.xlsx#March` as the file and the sheet's name."""
    file, _, sheet = str(path).rpartition("#")
    return (Path(file), sheet) if file.lower().endswith(WORKBOOK_SUFFIXES) and not path.exists() else (path, None)


def read_data(content: bytes, name: str, suffix: str, shape: Shape, sheet: str | None = None) -> Json:
    """The data in a file with one of the `DATA_SUFFIXES`."""
    if suffix in _TEXT_READERS:
        return _TEXT_READERS[suffix](to_text(content, name, MAX_VALUE_BYTES), name, shape)
    try:
        return read_workbook(content, name, shape.items, sheet)
    except ToolError as error:
        raise RetinueError(str(error)) from None


class InputFiles:
    """Reads the files of one field of an input, and adds to `artifacts` those that stay files."""

    def __init__(self, rest_of_input: Json, artifacts: dict[str, bytes]) -> None:
        self._artifacts = artifacts
        # A fork's input may already name the artifacts of the run that it comes from.
        self._taken = {*artifacts, *_artifact_names(rest_of_input)}

    def value(self, key: str, name: str, shape: Shape) -> Json:
        """The value of `-i KEY=@NAME`."""
        path, sheet = split_sheet(Path(os.path.expanduser(name)))  # a shell leaves the ~ in `k=@~/file` alone
        if not name or not os.path.exists(path):
            raise RetinueError(
                f"-i {key}: there is no file '{name}'. For text that starts with @, write {key}=@@{name}"
            )
        if path.is_dir():
            if shape.types and "array" not in shape.types:
                raise RetinueError(
                    f"-i {key}: '{name}' is a folder, which gives a list of files, and the team takes no list there. "
                    f"Name one file; or for the folder's path, write {key}={name}"
                )
            return self._folder(key, path, name, shape)
        name, suffix = name.removesuffix(f"#{sheet}"), path.suffix.lower()
        if sheet is not None:
            return read_data(read_bytes(path, name, MAX_VALUE_BYTES), name, suffix, shape, sheet)
        return self._one(f"-i {key}", path, name, shape)

    def uploaded(self, key: str, paths: list[Path], shape: Shape) -> Json:
        """The value of a field for which a person has picked those files. Several are read as a folder is."""
        if len(paths) == 1:
            return self._one(key, paths[0], paths[0].name, shape)
        return self._many(key, {path.name: path for path in paths}, "", shape)

    def _one(self, field: str, path: Path, name: str, shape: Shape) -> Json:
        suffix, wants_list = path.suffix.lower(), "array" in shape.types
        if wants_list and suffix not in DATA_SUFFIXES and "object" not in shape.types and _asks_for_rows(shape.items):
            raise RetinueError(f"{field}: the team takes rows there. Save '{name}' as .csv, .tsv, .xlsx or .json")
        if wants_list and (_asks_for_file(shape.items) or not (suffix in DATA_SUFFIXES or "object" in shape.types)):
            return [self._file(path, name, path.name, shape.items, as_data=False)]
        as_data = wants_list if suffix in WORKBOOK_SUFFIXES else not _asks_for_file(shape)
        return self._file(path, name, path.name, shape, as_data=as_data)

    def _folder(self, key: str, folder: Path, name: str, list_shape: Shape) -> list[Json]:
        files, size = [], 0
        for path in _files_in(folder):
            files.append(path.relative_to(folder).as_posix())
            size += own_size if (own_size := path.stat().st_size) <= MAX_VALUE_BYTES else 0
            if len(files) > MAX_FOLDER_FILES or size > MAX_FOLDER_BYTES:
                raise RetinueError(
                    f"{name}: a folder may give {MAX_FOLDER_FILES:,} files and {MAX_FOLDER_BYTES // 2**20} MiB at "
                    "most. Split it, or let the team read it through `allow.folders`"
                )
        return self._many(f"-i {key}", {file: folder / file for file in files}, name, list_shape)

    def _many(self, field: str, paths: dict[str, Path], folder: str, list_shape: Shape) -> list[Json]:
        """The files are all of one sort: references, unless the schema asks for their text or their data."""
        shape, files = list_shape.items, sorted(paths, key=_natural_order)
        if not _asks_for_rows(shape):
            as_data = "array" in shape.types
            return [self._file(paths[file], os.path.join(folder, file), file, shape, as_data=as_data) for file in files]
        rows: list[Json] = []
        for file in files:
            data = self._one(field, paths[file], os.path.join(folder, file), list_shape)
            rows += data if isinstance(data, list) else [data]
        return rows

    def _file(self, path: Path, name: str, artifact: str, shape: Shape, *, as_data: bool) -> Json:
        content, suffix = read_bytes(path, name, MAX_VALUE_BYTES), path.suffix.lower()
        if shape.is_text:
            return _text_of(content, name)
        if as_data and suffix in WORKBOOK_SUFFIXES:
            return read_data(content, name, suffix, shape)
        if len(content) > MAX_VALUE_BYTES:
            if not path.is_file():
                limit = f"{MAX_VALUE_BYTES // 2**20} MiB"
                raise RetinueError(f"{name}: a stream may give {limit} at most. Save it as a file")
            with path.open("rb") as file:
                sha256 = hashlib.file_digest(file, "sha256").hexdigest()
            return {"path": str(path.resolve()), "sha256": sha256, "bytes": path.stat().st_size}
        if as_data and suffix in DATA_SUFFIXES:
            return read_data(content, name, suffix, shape)
        self._artifacts[artifact := self._free_name(artifact)] = content
        return {"artifact": artifact, "sha256": digest(content), "bytes": len(content)}

    def _free_name(self, wanted: str) -> str:
        """The file's name as far as an artifact can have it, with a number if another file has that."""
        printable = "".join(char if char.isprintable() and char not in "\\*" else "_" for char in wanted)
        path = PurePosixPath(printable[-_LONGEST_NAME:].lstrip("./") if wanted[_LONGEST_NAME:] else printable)
        names = (str(path if number == 1 else path.with_stem(f"{path.stem}-{number}")) for number in count(1))
        self._taken.add(name := next(name for name in names if name not in self._taken))
        return name


def _asks_for_file(shape: Shape) -> bool:
    return "artifact" in shape.names


def _asks_for_rows(shape: Shape) -> bool:
    return bool(shape.names) and not _asks_for_file(shape)


def _text_of(content: bytes, name: str) -> str:
    try:
        text = office_text(name, content) if len(content) <= MAX_VALUE_BYTES else None
    except ToolError as error:
        raise RetinueError(str(error)) from None
    return to_text(content, name, MAX_VALUE_BYTES) if text is None else text


def _artifact_names(value: Json) -> Iterator[str]:
    for field in value.values():
        for item in field if isinstance(field, list) else [field]:
            if isinstance(item, dict) and isinstance(item.get("artifact"), str):
                yield item["artifact"]


def _files_in(folder: Path) -> Iterator[Path]:
    """At any depth. A link to a file counts as that file, and a link to a folder is not followed."""

    def refuse(error: OSError) -> None:
        raise RetinueError(f"{error.filename}: cannot read it: {error.strerror}")

    for here, subfolders, names in os.walk(folder, onerror=refuse):
        subfolders[:] = [name for name in subfolders if not _LITTER.fullmatch(name)]
        for path in (Path(here, name) for name in names if not _LITTER.fullmatch(name)):
            if not path.exists():
                raise RetinueError(f"{path}: this link leads nowhere. Remove it")
            if path.is_file():  # reading a named pipe would block for good
                yield path


def _natural_order(name: str) -> tuple[list[str | int], str]:
    """As a file manager sorts: `scan 2` before `Scan 10`."""
    pieces = re.split("([0-9]+)", name.casefold())
    return [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)], name

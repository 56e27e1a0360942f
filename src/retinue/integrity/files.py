"""Export files: a header, one row a line, and a checksum. Neither side holds more than a line in memory."""

import codecs
import hashlib
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import IO, Self

from pydantic import TypeAdapter, ValidationError

from retinue.integrity.rows import AnyLine, End, Row, Run
from retinue.types.errors import RetinueError, field_errors
from retinue.types.values import decode, encode

FORMAT, VERSION = "retinue.run", 1
UNFINISHED = ".part"
_LONGEST_LINE = 2**30


class Damaged(Exception):
    """The file is an export, but is not as it was written."""


def file_stem(run_id: str) -> str:
    """A run's id may hold any character, and be too long for a file's name."""
    return re.sub(r"^[.-]|[^\w.-]", "_", run_id).encode()[:150].decode(errors="ignore")


@contextmanager
def file_errors(doing: str, path: Path) -> Iterator[None]:
    """Within a transaction an `OSError` would pass for a lost connection."""
    try:
        yield
    except OSError as error:
        raise RetinueError(f"Cannot {doing} {path}: {error.strerror or error}.") from None


class Draft:
    """An export under a temporary name, which only its owner can read. It vanishes unless it is published."""

    def __init__(self, folder: Path) -> None:
        with file_errors("write to", folder):
            descriptor, name = tempfile.mkstemp(UNFINISHED, ".retinue-", folder)
        self.path, self._file = Path(name), os.fdopen(descriptor, "wb", 2**20)
        self._sum = hashlib.sha256()
        self._write(encode({"format": FORMAT, "version": VERSION}))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(OSError):  # a full disk has been reported
            self._file.close()
        self.path.unlink(missing_ok=True)

    def _write(self, line: bytes) -> None:
        line += b"\n"
        self._sum.update(line)
        try:
            self._file.write(line)
        except OSError:
            with file_errors("write to", self.path.parent):
                raise

    def add(self, row: Row | End) -> None:
        self._write(row.__pydantic_serializer__.to_json(row))

    def finish(self) -> str:
        """Returns the checksum, once all is on disk."""
        checksum = self._sum.hexdigest()
        self.add(End(sha256=checksum))
        with file_errors("write to", self.path.parent):
            self._file.flush()
            os.fsync(self._file.fileno())
        return checksum

    def publish(self, path: Path) -> None:
        with file_errors("write", path):
            self.path.replace(path)
            folder = os.open(path.parent, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)


@cache
def _parser() -> TypeAdapter[Row | End]:
    return TypeAdapter(AnyLine)


class ExportFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.checksum: str | None = None
        """Set by the first full reading. A later one must come to the same."""

    def rows(self) -> Iterator[Row]:
        """Raises `Damaged` where the damage shows, which for an edit is after the last row."""
        with file_errors("read", self.path), self.path.open("rb") as file:
            total = hashlib.sha256(self._header(file) + b"\n")
            lines = ((number, line) for number, line in enumerate(_lines(file), 2) if line)
            for index, (number, line) in enumerate(lines):
                row = _parse(number, line)
                if isinstance(row, Run) == bool(index):
                    raise Damaged(f"Line {number} is out of place: an export has one run, which comes first.")
                if isinstance(row, End):
                    if total.hexdigest() != row.sha256 or self.checksum not in (None, row.sha256):
                        raise Damaged("The file was changed after it was written: its checksum does not match.")
                    if extra := next(lines, None):
                        raise Damaged(f"Line {extra[0]} comes after the end. An export holds one run.")
                    self.checksum = row.sha256
                    return
                total.update(line + b"\n")
                yield row
        raise Damaged("The file is cut short: its last line, the checksum, is missing.")

    def _header(self, file: IO[bytes]) -> bytes:
        line = file.readline(1000).removeprefix(codecs.BOM_UTF8).strip()
        if line.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            raise RetinueError(f"{self.path} is saved as UTF-16. Save it as UTF-8.")
        header = None
        with suppress(ValueError, RecursionError):
            header = decode(line)
        if not isinstance(header, dict) or header.get("format") != FORMAT:
            raise RetinueError(f"{self.path} is not an export of a run. `retinue export RUN` writes one.")
        if header.get("version") != VERSION:
            raise RetinueError(
                f"{self.path} has format version {header.get('version')}, and this Retinue reads version {VERSION}. "
                "Upgrade this install."
            )
        return line


def _lines(file: IO[bytes]) -> Iterator[bytes]:
    while line := file.readline(_LONGEST_LINE):
        yield line.strip()


def _parse(number: int, line: bytes) -> Row | End:
    try:
        return _parser().validate_json(line, strict=True)
    except ValidationError as error:
        if error.errors()[0]["type"] == "json_invalid":
            raise Damaged(f"Line {number} is not whole JSON. The file may be cut short.") from None
        raise Damaged(f"Line {number} is not a row of an export: {field_errors(error)[:300]}") from None

"""Writes and reads export files: a header, one row a line, and a checksum. Only one line is in memory at a time."""

import codecs
import hashlib
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import IO

from pydantic import TypeAdapter, ValidationError

from retinue.integrity.locations import file_errors
from retinue.integrity.rows import AnyLine, EndLine, ExportedRun, Row
from retinue.types.errors import RetinueError, field_errors
from retinue.types.values import decode, encode

FORMAT = "retinue.run"
VERSION, KEYED_VERSION = 1, 2
"""They have the same lines. A reader of version 1 would take a keyed digest for the sign of an edit."""
_MAX_LINE_BYTES = 2**30


class DamagedExport(Exception):
    """The file is an export, but was changed or cut short after it was written."""


def file_stem(run_id: str) -> str:
    """Makes a file name of a run's id, which may hold any character and may be too long for one."""
    return re.sub(r"^[.-]|[^\w.-]", "_", run_id).encode()[:150].decode(errors="ignore")


class ExportWriter:
    """Writes an export to an open file, in place of what that holds. `path` is for messages."""

    def __init__(self, file: IO[bytes], path: str, version: int) -> None:
        self._file, self._path, self._checksum = file, path, hashlib.sha256()
        with file_errors("write to", path):
            file.seek(0)
            file.truncate()
        self._write(encode({"format": FORMAT, "version": version}))

    def _write(self, line: bytes) -> None:
        line += b"\n"
        self._checksum.update(line)
        try:
            self._file.write(line)
        except OSError:
            with file_errors("write to", self._path):
                raise

    def add(self, row: Row | EndLine) -> None:
        """Writes one row as a line."""
        self._write(row.__pydantic_serializer__.to_json(row))

    def finish(self) -> str:
        """Writes the last line, and returns the file's checksum."""
        checksum = self._checksum.hexdigest()
        self.add(EndLine(sha256=checksum))
        with file_errors("write to", self._path):
            self._file.flush()
        return checksum


@cache
def _parser() -> TypeAdapter[Row | EndLine]:
    return TypeAdapter(AnyLine)


class ExportReader:
    """Reads an open export file, as often as needed. `path` is for messages."""

    def __init__(self, file: IO[bytes], path: str) -> None:
        self._file, self.path = file, path
        self.checksum: str | None = None
        """Set by the first complete reading. A later reading fails if the file has changed since."""

    def rows(self) -> Iterator[Row]:
        """Yields the file's rows. Raises `DamagedExport` where damage shows: for an edit, after the last row."""
        file = self._file
        with file_errors("read", self.path):
            if self.checksum:
                file.seek(0)
            running_hash = hashlib.sha256(self._header(file) + b"\n")
            lines = ((number, line) for number, line in enumerate(_lines(file), 2) if line)
            for index, (number, line) in enumerate(lines):
                row = _parse(number, line)
                if isinstance(row, ExportedRun) == bool(index):
                    raise DamagedExport(f"Line {number} is out of place: an export has one run, which comes first.")
                if isinstance(row, EndLine):
                    if running_hash.hexdigest() != row.sha256 or self.checksum not in (None, row.sha256):
                        raise DamagedExport("The file was changed after it was written: its checksum does not match.")
                    if extra := next(lines, None):
                        raise DamagedExport(f"Line {extra[0]} comes after the end. An export holds one run.")
                    self.checksum = row.sha256
                    return
                running_hash.update(line + b"\n")
                yield row
        raise DamagedExport("The file is cut short: its last line, the checksum, is missing.")

    def _header(self, file: IO[bytes]) -> bytes:
        line = file.readline(1000).removeprefix(codecs.BOM_UTF8).strip()
        if line.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            raise RetinueError(f"{self.path} is saved as UTF-16. Save it as UTF-8.")
        header = None
        with suppress(ValueError, RecursionError):
            header = decode(line)
        if not isinstance(header, dict) or header.get("format") != FORMAT:
            raise RetinueError(f"{self.path} is not an export of a run. `retinue export RUN` writes one.")
        if header.get("version") not in (VERSION, KEYED_VERSION):
            raise RetinueError(
                f"{self.path} has format version {header.get('version')}, and this Retinue reads up to "
                f"{KEYED_VERSION}. Upgrade this install."
            )
        return line


def _lines(file: IO[bytes]) -> Iterator[bytes]:
    while line := file.readline(_MAX_LINE_BYTES):
        yield line.strip()


def _parse(number: int, line: bytes) -> Row | EndLine:
    try:
        return _parser().validate_json(line, strict=True)
    except ValidationError as error:
        if error.errors()[0]["type"] == "json_invalid":
            raise DamagedExport(f"Line {number} is not whole JSON. The file may be cut short.") from None
        raise DamagedExport(f"Line {number} is not a row of an export: {field_errors(error)[:300]}") from None

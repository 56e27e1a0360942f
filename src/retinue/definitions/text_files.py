"""Reading the files that users write."""

import io
from pathlib import Path

from retinue.types.errors import RetinueError


def read_bytes(path: Path, name: str, limit: int) -> bytes:
    """At most one byte more than `limit`, so that the caller can tell a file that is too large."""
    try:
        with path.open("rb") as file:
            return file.read(limit + 1)
    except OSError as error:
        raise RetinueError(f"{name}: cannot read it: {error.strerror}") from None


def to_text(content: bytes, name: str, limit: int) -> str:
    """UTF-8, without a byte order mark, and with `\\n` for every kind of line end."""
    if len(content) > limit:
        raise RetinueError(f"{name}: the file is larger than {limit // 2**20} MiB, the limit for its kind")
    try:
        return io.TextIOWrapper(io.BytesIO(content), encoding="utf-8-sig").read()
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise RetinueError(f"{name}:{line}: this is not UTF-8 text. Save the file with the encoding UTF-8") from None


def read_text(path: Path, name: str, limit: int) -> str:
    return to_text(read_bytes(path, name, limit), name, limit)

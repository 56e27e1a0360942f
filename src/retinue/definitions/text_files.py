"""Reading the files that users write."""

import io
from pathlib import Path

from retinue.types.errors import RetinueError


def read_bytes(path: Path, name: str, limit: int) -> bytes:
    """Reads at most `limit` + 1 bytes, so that the caller can tell that a file is too large."""
    try:
        with path.open("rb") as file:
            return file.read(limit + 1)
    except OSError as error:
        raise RetinueError(f"{name}: cannot read it: {error.strerror}") from None


def check_file_size(content: bytes, name: str, limit: int) -> None:
    """Refuses more than `limit` bytes."""
    if len(content) > limit:
        raise RetinueError(f"{name}: the file is larger than {limit // 2**20} MiB, the limit for its kind")


def to_text(content: bytes, name: str, limit: int) -> str:
    """Decodes UTF-8, dropping a byte order mark and making every line end `\\n`. Refuses more than `limit` bytes."""
    check_file_size(content, name, limit)
    try:
        return io.TextIOWrapper(io.BytesIO(content), encoding="utf-8-sig").read()
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1  # `start` does not count a byte order mark
        raise RetinueError(f"{name}:{line}: this is not UTF-8 text. Save the file with the encoding UTF-8") from None


def read_text(path: Path, name: str, limit: int) -> str:
    """Reads a text file of at most `limit` bytes. `name` is what error messages call it."""
    return to_text(read_bytes(path, name, limit), name, limit)

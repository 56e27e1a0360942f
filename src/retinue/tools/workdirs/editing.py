"""What `write` and `edit` do to a file, and its plain reading. A `ToolError` means that nothing was changed."""

import os
from collections.abc import Sequence
from pathlib import Path

from retinue.types.errors import ToolError
from retinue.types.files import MOUNT_POINT, is_reserved
from retinue.types.values import MAX_VALUE_BYTES, Json, well_formed


def relative(path: str) -> str:
    """A path as a command sees it, without the working directory's own."""
    return os.path.relpath(path, MOUNT_POINT) if Path(path).is_relative_to(MOUNT_POINT) and "\0" not in path else path


def _resolve(root: Path, path: str) -> Path:
    """No command is running meanwhile, so no link can appear between this and the write."""
    try:
        real = Path(os.path.realpath(root / relative(well_formed(path))))
    except ValueError:
        raise ToolError(f"{path[:100]!r} is not a path") from None
    if not real.is_relative_to(root) or any(map(is_reserved, real.relative_to(root).parts)):
        raise ToolError(f"{path[:200]} is outside the working directory, {MOUNT_POINT} (less .git and .retinue)")
    if os.path.exists(real) and not os.path.isfile(real):
        raise ToolError(f"{path[:200]} is not a regular file")
    return real


def read_file(root: Path, file_path: str) -> str:
    """Its text, with its own line ends."""
    try:
        return _content(_resolve(root, file_path)).decode()
    except (OSError, UnicodeDecodeError) as error:
        raise ToolError(f"{file_path[:200]} cannot be read: {getattr(error, 'strerror', 'It is not UTF-8')}") from None


def _content(real: Path) -> bytes:
    if real.stat().st_size > MAX_VALUE_BYTES:
        raise ToolError(f"{real.name} is larger than {MAX_VALUE_BYTES // 2**20} MiB")
    return real.read_bytes()


def write_file(root: Path, file_path: str, content: str) -> tuple[str, str]:
    """Gives the path that was written, and what to tell the model."""
    real = _resolve(root, file_path)
    verb = "Replaced" if os.path.exists(real) else "Created"
    name = _save(root, real, well_formed(content))
    return name, f"{verb} {name}."


def edit_file(root: Path, file_path: str, edits: Sequence[dict[str, Json]]) -> tuple[str, str]:
    """Makes all of the edits, in order, or none. Bytes that they do not touch stay, in any encoding."""
    real = _resolve(root, file_path)
    try:
        text = _content(real).decode(errors="surrogateescape")
    except OSError as error:
        if not edits or edits[0]["old_string"]:
            raise ToolError(f"{file_path[:200]} cannot be read: {error.strerror}. glob lists the files") from None
        text = ""
    total = 0
    for number, edit in enumerate(edits, 1):
        where = f"old_string of edit {number}" if len(edits) > 1 else "old_string"
        text, count = _replace(text, edit, where)
        total += count
    name = _save(root, real, text)
    return name, f"Edited {name} in {total} place{'s' * (total != 1)}."


def _replace(text: str, edit: dict[str, Json], where: str) -> tuple[str, int]:
    old, new = well_formed(edit["old_string"]), well_formed(edit["new_string"])
    if old == new:
        raise ToolError(f"{where} is the same as its new_string")
    if not old:
        if text:
            raise ToolError(f"{where} is empty, which only makes a new file. Give the text to replace")
        return new, 1
    has_crlf = "\r\n" in text
    if has_crlf and (old not in text or text.count("\r\n") == text.count("\n")):  # models write line ends as \n
        old, new = (part.replace("\r\n", "\n").replace("\n", "\r\n") for part in (old, new))
    if not (count := text.count(old)):
        raise ToolError(f"{where} is not in the file. It must match exactly, with its indentation. Read the file again")
    if count > 1 and not edit.get("replace_all"):
        raise ToolError(f"{where} is in the file {count} times. Add the lines around it, or set replace_all")
    if len(text) + count * (len(new) - len(old)) > MAX_VALUE_BYTES:
        raise ToolError(f"the file would be larger than {MAX_VALUE_BYTES // 2**20} MiB")
    return text.replace(old, new), count


def _save(root: Path, real: Path, text: str) -> str:
    name = str(real.relative_to(root))
    try:
        real.parent.mkdir(parents=True, exist_ok=True)
        real.write_bytes(text.encode(errors="surrogateescape"))
    except OSError as error:
        raise ToolError(f"{name[:200]} cannot be written: {error.strerror}") from None
    return name

"""Reads what a task was given with `attach`. Each read is a call in its journal, as that of the tool `read` is."""

import base64
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from retinue.formats.files import parts_json
from retinue.formats.pages import MAX_IMAGES, Parts
from retinue.tools.built_in import BuiltInTools
from retinue.tools.readable import readable_text
from retinue.tools.threads import in_thread
from retinue.types.errors import RetinueError, ToolError
from retinue.types.inline import inline_file
from retinue.types.values import Json, as_text

MAX_FILES = 100
MAX_CHARACTERS = 1_000_000
MAX_IMAGE_BYTES = 20 * 2**20
"""With a third more for Base64, that is within what a provider takes and a snapshot holds."""
_LONGEST_PATH = 4096


async def read_attachments(tools: BuiltInTools, files: Sequence[Json]) -> list[Json]:
    """The files' texts and images, each file under a line with its name. Nothing is cut: too much is an error."""
    if len(files) > MAX_FILES:
        raise RetinueError(f"`attach` got {len(files):,} files, and takes {MAX_FILES}. Use `for_each` over them.")
    parts: Parts = []
    for number, file in enumerate(files, 1):
        try:
            name, content = await _read(tools, file, f"file {number}")
        except ToolError as error:  # another attempt would find the same
            raise RetinueError(f"`attach`: {error}") from None
        parts.append("\n\n" * bool(parts) + f"[attached: {name}]\n")
        parts += [inline_file(part) or part for part in (content if isinstance(content, list) else [content])]
        _check_size(parts, name)
    return _as_list(parts_json(parts)) if parts else []


def _as_list(content: Json) -> list[Json]:
    return content if isinstance(content, list) else [content]


async def _read(tools: BuiltInTools, file: Json, fallback_name: str) -> tuple[str, Json]:
    if (content := _own_content(file)) is not None:
        return fallback_name, await in_thread(partial(readable_text, fallback_name, content, whole=True))
    name = file.get("artifact") or file.get("path") if isinstance(file, dict) else file
    if not isinstance(name, str) or len(name) > _LONGEST_PATH or "\n" in name:
        raise ToolError(
            f"{as_text(file)[:60]!r} is not a file. Give a file of the input (-i NAME=@FILE), an artifact's name, "
            "a path in `allow.folders`, or an image. Text and data belong in the prompt."
        )
    return name, await tools.read_content(name, whole=True)


def _own_content(file: Json) -> bytes | None:
    """The bytes of an inline file. A step that returned bytes has given plain Base64, whose start tells its kind."""
    with suppress(ValueError):
        if inline := inline_file(file):
            return inline.content
        if isinstance(file, str) and file.startswith(("iVBORw0KGg", "_9j_", "R0lGOD", "UklGR", "JVBERi0", "UEsDB")):
            return base64.b64decode(file, altchars=b"-_", validate=True)
    return None


def _check_size(parts: Parts, name: str) -> None:
    images = [part for part in parts if not isinstance(part, str)]
    for amount, limit, unit in (
        (sum(len(part) for part in parts if isinstance(part, str)), MAX_CHARACTERS, "characters"),
        (len(images), MAX_IMAGES, "images"),
        (sum(image.size for image in images), MAX_IMAGE_BYTES, "bytes of images"),
    ):
        if amount > limit:
            raise RetinueError(
                f"`attach`: with {name} it comes to {amount:,} {unit}, and the limit is {limit:,}. "
                "Use `for_each` over the files, or let the agent `read` them in parts."
            )

"""Gives a model the images and documents in a prompt or a tool's result as what they are, and never as Base64 text."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypeAlias

from pydantic_ai import BinaryContent, CachePoint, TextContent, ToolReturn
from pydantic_ai.messages import UserContent, is_multi_modal_content

from retinue.formats.files import file_parts
from retinue.formats.images import would_be_refused
from retinue.tools.attachments import read_attachments
from retinue.tools.built_in import BuiltInTools
from retinue.tools.threads import in_thread
from retinue.types.attachments import with_inline_files
from retinue.types.content import image_type
from retinue.types.errors import RetinueError, ToolError
from retinue.types.inline import InlineFile, inline_file
from retinue.types.values import Json, as_text, to_json, well_formed

Prompt: TypeAlias = str | list[UserContent]

_NEEDS_READING = re.compile("octet-stream|spreadsheetml|wordprocessingml")
"""In the media types of bare bytes, of .xlsx and of .docx, which few providers take."""


async def prompt_of(given: object, attachments: Sequence[Json], tools: BuiltInTools) -> Prompt:
    """A task's input, or what `task.ask` was given, and after it the attachments. Without a file it is plain text."""
    if isinstance(given, str) and not attachments:
        return str(well_formed(to_json(given)))
    # A dataclass shows its files only once it is JSON, and pydantic-ai's files by URL only until then.
    own = _items(with_inline_files(given)) or _items(to_json(given)) or [given]
    items = [_library_file(item) or _text(item) for item in own]
    if attached := [_library_file(item) or _text(item) for item in await read_attachments(tools, attachments)]:
        if isinstance(items[-1], str):  # a prompt with nothing but text stays one text, which every server takes
            attached[0] = f"{items.pop()}\n\n{attached[0]}".lstrip("\n")
        items += attached
    if len(items) == 1 and isinstance(items[0], str):
        return items[0]
    try:
        return await in_thread(lambda: [part for item in items for part in _readable(item)])
    except ToolError as error:
        raise RetinueError(f"The prompt cannot be sent: {error}") from None


async def result_for_model(result: Any) -> Any:
    """A tool's result with its files as items of a list, which is the only place where pydantic-ai looks for them."""
    if isinstance(result, ToolReturn):
        return replace(result, return_value=await result_for_model(result.return_value))
    if not (items := _items(result)):
        return result
    parts = await in_thread(lambda: [part for item in items for part in _readable_or_reason(item)])
    return parts[0] if len(parts) == 1 and not isinstance(result, list | tuple) else parts


def _library_file(value: object) -> Any:
    """The value as one of pydantic-ai's kinds of file, or None if it is no file."""
    if is_multi_modal_content(value):
        return value
    try:
        return _binary(file) if (file := inline_file(value)) else None
    except ValueError:  # it only looked like one
        return None


def _binary(file: InlineFile) -> BinaryContent:
    return BinaryContent(file.content, media_type=file.media_type)


def _items(value: Any) -> list[Any]:
    """The value as a list in which each file is an item of its own. It is empty if the value holds no file."""
    listed = value if type(value) in (list, tuple) else [value]
    own, files = [_library_file(item) for item in listed], list[Any]()
    rest = [file or _take_files(item, files) for file, item in zip(own, listed, strict=True)]
    if any(own):
        return [*rest, *files]
    return [rest if listed is value else rest[0], *files] if files else []


def _take_files(value: Any, files: list[Any]) -> Any:
    """The value with a mark in the place of each file, which is moved to `files`."""
    if isinstance(value, str):
        return value
    if file := _library_file(value):
        files.append(file)
        return f"[file {len(files)}]"
    if type(value) is dict:
        return {key: _take_files(item, files) for key, item in value.items()}
    return [_take_files(item, files) for item in value] if type(value) in (list, tuple) else value


def _text(item: object) -> Any:
    return item if isinstance(item, TextContent | CachePoint) else well_formed(as_text(to_json(item)))


def _readable(item: Any) -> list[Any]:
    """What its author gave a type that providers take is sent as it is, since a program may count on its pixels."""
    if not isinstance(item, BinaryContent):
        return [item]
    if not (_NEEDS_READING.search(item.media_type) or would_be_refused(item.data)):
        actual = image_type(item.data) or item.media_type  # Anthropic refuses a JPEG that is called a PNG
        return [item if actual == item.media_type else replace(item, media_type=actual)]
    parts = file_parts("A file", item.data, whole=True)
    return [well_formed(part) if isinstance(part, str) else _binary(part) for part in parts]


def _readable_or_reason(item: Any) -> list[Any]:
    """The tool has done its work by now, so a file that cannot be read fails nothing."""
    try:
        return _readable(item)
    except ToolError as error:
        return [f"[{error}]"]

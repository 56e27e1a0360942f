"""How `attach` travels: as a part of the task's input.

So a task's identity covers its attachments, and rerun, fork, `diff` and the record need no code for them.
"""

from retinue.types.content import image_type, is_pdf, is_zip
from retinue.types.inline import InlineFile
from retinue.types.values import Json, to_json

ATTACH = "$attach"


def with_attachments(input: Json, attach: object = None) -> Json:
    """A task's input as it goes on record. `attach` is a file or a list of files, and None stands for no file."""
    files = _flat(to_json(with_inline_files(attach))) if attach is not None else []
    # An input that merely looks like ours is wrapped too, so that it stays data.
    return {"input": input, ATTACH: files} if files or _is_wrapped(input) else input


def split_attachments(stored: Json) -> tuple[Json, list[Json]]:
    """The inverse of `with_attachments`."""
    return (stored["input"], stored[ATTACH]) if _is_wrapped(stored) else (stored, [])


def with_inline_files(value: object) -> object:
    """The value with an inline file for the bytes of each image or document, which JSON would make mere Base64."""
    if isinstance(value, bytes) and (image_type(value) or is_pdf(value) or is_zip(value)):
        return InlineFile.of(value, image_type(value) or "application/octet-stream").as_json()
    if type(value).__module__.startswith("PIL."):
        return to_json(value)
    if type(value) is dict:
        return {key: with_inline_files(item) for key, item in value.items()}
    if type(value) is list or type(value) is tuple:
        return type(value)(map(with_inline_files, value))
    return value


def _is_wrapped(value: Json) -> bool:
    return isinstance(value, dict) and value.keys() == {"input", ATTACH} and isinstance(value[ATTACH], list)


def _flat(files: Json) -> list[Json]:
    if isinstance(files, list):
        return [file for item in files for file in _flat(item)]
    return [] if files is None or files == "" else [files]

"""The route that reads the files which a person picks for one field of an input. It stores nothing."""

import re
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

from fastapi import APIRouter
from pydantic import Base64Bytes, BaseModel, Field

from retinue.console.access import Operator
from retinue.console.api import Body
from retinue.definitions.input_files import InputFiles
from retinue.definitions.schemas import find_schema_problem
from retinue.definitions.shapes import Shape
from retinue.types.errors import RetinueError
from retinue.types.values import Json

router = APIRouter(prefix="/api", tags=["actions"])

ROUTES_WITH_FILES = re.compile(r"/api/(uploads|runs|runs/[^/]+/fork)")
_LONGEST_NAME_BYTES = 200


class PickedFile(Body):
    """A file, as the browser has it."""

    name: str
    content: Base64Bytes


class UploadBody(Body):
    """The files for one field."""

    field: str
    """What to call the field in an error."""
    json_schema: dict[str, Json] = {}
    """The field's schema, with the `$defs` that it refers to."""
    files: Annotated[list[PickedFile], Field(min_length=1, max_length=1000)]
    taken: list[str] = []
    """The names of the artifacts that the run has already."""


class UploadedValue(BaseModel):
    """What the field holds, as `-i FIELD=@FILE` would give it."""

    value: Json
    artifacts: dict[str, int]
    """For each artifact that `value` names, which of the files it is. Send those as `files` with the run."""


@router.post("/uploads")
def read_uploads(body: UploadBody, _: Operator) -> UploadedValue:
    """Reads files as the schema asks: as a text, as the rows of a table, or as references to artifacts."""
    if problem := find_schema_problem(body.json_schema):
        raise RetinueError(f"The schema is not valid: {problem[1]}")
    artifacts: dict[str, bytes] = {}
    with TemporaryDirectory() as folder:
        paths = [Path(folder, str(index), _plain_name(file.name)) for index, file in enumerate(body.files)]
        if len({path.name for path in paths}) < len(paths):
            raise RetinueError(f"{body.field}: two of the files have the same name. Add them one after the other.")
        for path, file in zip(paths, body.files, strict=True):
            path.parent.mkdir()
            path.write_bytes(file.content)
        reader = InputFiles({"taken": [{"artifact": name} for name in body.taken]}, artifacts)
        value = reader.uploaded(body.field, paths, Shape.of(body.json_schema))
    places = {file.content: index for index, file in enumerate(body.files)}
    return UploadedValue(value=value, artifacts={name: places[content] for name, content in artifacts.items()})


def _plain_name(name: str) -> str:
    """A name that stays within its folder, and that a file system takes."""
    printable = "".join(char if char.isprintable() and char not in "/\\" else "_" for char in name)
    return printable.encode()[-_LONGEST_NAME_BYTES:].decode(errors="ignore").lstrip(".") or "file"

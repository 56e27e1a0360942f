"""A YAML file that can say on which line something is wrong."""

from pathlib import Path
from types import UnionType
from typing import Any, Self, TypeAlias, TypeVar, Union, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from retinue.definitions.text_files import read_text
from retinue.definitions.yaml_tree import Node, parse_yaml
from retinue.types.errors import RetinueError, suggest
from retinue.types.values import Json

MAX_DOCUMENT_BYTES = 2 * 2**20

Place: TypeAlias = tuple[str | int, ...]
"""The keys and indexes that lead to a value."""

M = TypeVar("M", bound=BaseModel)

_PLAIN_WORDS = {
    "model_type": "should be a mapping, with lines like `key: value`",
    "dict_type": "should be a mapping, with lines like `key: value`",
    "list_type": "should be a list, like [a, b]",
    "string_type": "should be text. If it holds `: ` or starts with a bracket, put quotes around it",
}


class Document:
    def __init__(self, text: str, name: str) -> None:
        self.name = name
        self._root = parse_yaml(text, name)

    @classmethod
    def read(cls, path: Path, name: str) -> Self:
        return cls(read_text(path, name, MAX_DOCUMENT_BYTES), name)

    def data(self) -> Json:
        return self._root.data()

    def where(self, at: Place) -> str:
        """`file:line` of that value, or of the nearest one around it."""
        return f"{self.name}:{self._trail(at)[-1].line}"

    def error(self, at: Place, message: str) -> RetinueError:
        return RetinueError(f"{self.where(at)}: {message}")

    def validate(self, model: type[M], at: Place = ()) -> M:
        """That part of the document as a model."""
        data = self._trail(at)[-1].data()
        data = {} if data is None else data
        while True:
            try:
                return model.model_validate(data)
            except ValidationError as error:
                problems = error.errors()
            if not [problem for problem in problems if self._reread(data, at, problem)]:
                break
        # A misspelt key also leaves the right one missing, and is the better thing to report.
        problems = [problem for problem in problems if problem["type"] != "missing"] or problems
        lines = [f"{self.where((*at, *problem['loc']))}: {_explain(model, at, problem)}" for problem in problems[:10]]
        raise RetinueError("\n".join(lines))

    def _reread(self, data: Json, at: Place, problem: ErrorDetails) -> bool:
        """Takes a scalar as its author meant it: `tools:` with no value as absent, and `[sleep, 1.50]` as text."""
        place = problem["loc"]
        trail = self._trail((*at, *place))
        if not place or len(trail) <= len(at) + len(place) or problem["type"] in ("missing", "extra_forbidden"):
            return False
        for part in place[:-1]:
            data = data[part]
        if trail[-1].spelling == "" and trail[-1].value is None and isinstance(data, dict):
            return data.pop(place[-1], True) is None
        if problem["type"] == "string_type" and trail[-1].spelling:
            data[place[-1]] = trail[-1].spelling
            return True
        return False

    def _trail(self, at: Place) -> list[Node]:
        trail = [self._root]
        for part in at:
            inside: Any = trail[-1].value
            try:
                trail.append((inside if trail[-1].spelling is None else {})[part])
            except (LookupError, TypeError):
                break
        return trail


def _explain(model: type[BaseModel], at: Place, problem: ErrorDetails) -> str:
    place = problem["loc"]
    if problem["type"] == "extra_forbidden":
        return f"unknown key '{place[-1]}'.{suggest(str(place[-1]), _keys(model, place[:-1]))}"
    if problem["type"] == "missing":
        return f"'{place[-1]}' is missing. Add it"
    subject = ".".join(part for part in (*at, *place) if isinstance(part, str)) or "the file"
    said = problem["msg"].removeprefix("Value error, ").removeprefix("Input ")
    return f"{subject}: {_PLAIN_WORDS.get(problem['type'], said)}"


def _keys(annotation: Any, place: Place) -> list[str]:
    """The keys of the model that is found at that place."""
    if get_origin(annotation) in (Union, UnionType):
        return [key for option in get_args(annotation) for key in _keys(option, place)]
    if get_origin(annotation) in (list, dict):
        return _keys(get_args(annotation)[-1], place[1:])
    fields = getattr(annotation, "model_fields", {})
    return _keys(fields[place[0]].annotation, place[1:]) if fields and place else list(fields)

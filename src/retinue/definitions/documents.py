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

KeyPath: TypeAlias = tuple[str | int, ...]
"""The keys and indexes that lead to a value."""

M = TypeVar("M", bound=BaseModel)

_MESSAGES = {
    "model_type": "should be a mapping, with lines like `key: value`",
    "dict_type": "should be a mapping, with lines like `key: value`",
    "list_type": "should be a list, like [a, b]",
    "string_type": "should be text. If it holds `: ` or starts with a bracket, put quotes around it",
}


class Document:
    """A parsed YAML file. `name` is what error messages call it."""

    def __init__(self, text: str, name: str) -> None:
        self.name = name
        self._root = parse_yaml(text, name)

    @classmethod
    def read(cls, path: Path, name: str) -> Self:
        """Reads and parses the file."""
        return cls(read_text(path, name, MAX_DOCUMENT_BYTES), name)

    def unwrap(self, key: str) -> bool:
        """If the document has that key, moves the entries under it to the top. Returns whether it had."""
        top = self._root.value
        if not (isinstance(top, dict) and key in top):
            return False
        if not isinstance(inner := top[key].value, dict):
            raise self.error((key,), f"indent the other keys under `{key}`, or for its name write `name:`")
        del top[key]
        for name in top.keys() & inner.keys():
            raise self.error((name,), f"'{name}' is given twice, here and under `{key}`. Remove one")
        top.update(inner)
        return True

    def data(self) -> Json:
        """Returns the whole document as JSON data."""
        return self._root.data()

    def where(self, at: KeyPath) -> str:
        """Returns `file:line` of that value, or of the nearest one around it if it is missing."""
        return f"{self.name}:{self._nodes_along(at)[-1].line}"

    def error(self, at: KeyPath, message: str) -> RetinueError:
        """Returns an error that starts with the `file:line` of that value."""
        return RetinueError(f"{self.where(at)}: {message}")

    def validate(self, model: type[M], at: KeyPath = ()) -> M:
        """Returns that part of the document as a model, or raises an error with a line for each problem."""
        data = self._nodes_along(at)[-1].data()
        data = {} if data is None else data
        while True:
            try:
                return model.model_validate(data)
            except ValidationError as error:
                problems = error.errors()
            if not [problem for problem in problems if self._coerce_scalar(data, at, problem)]:
                break
        # A misspelt key also leaves the right one missing, and is the better thing to report.
        problems = [problem for problem in problems if problem["type"] != "missing"] or problems
        lines = [f"{self.where((*at, *problem['loc']))}: {_explain(model, at, problem)}" for problem in problems[:10]]
        raise RetinueError("\n".join(lines))

    def _coerce_scalar(self, data: Json, at: KeyPath, problem: ErrorDetails) -> bool:
        """Corrects a scalar that YAML typed against its author's intent, and returns whether it did.

        `tools:` with no value counts as absent, and the `1.50` in `[sleep, 1.50]` as text.
        """
        path = problem["loc"]
        nodes = self._nodes_along((*at, *path))
        if not path or len(nodes) <= len(at) + len(path) or problem["type"] in ("missing", "extra_forbidden"):
            return False
        for part in path[:-1]:
            data = data[part]
        if nodes[-1].raw_text == "" and nodes[-1].value is None and isinstance(data, dict):
            return data.pop(path[-1], True) is None
        if problem["type"] == "string_type" and nodes[-1].raw_text:
            data[path[-1]] = nodes[-1].raw_text
            return True
        return False

    def _nodes_along(self, at: KeyPath) -> list[Node]:
        """Returns the nodes from the root down that path, as far as they exist."""
        nodes = [self._root]
        for part in at:
            inside: Any = nodes[-1].value
            try:
                nodes.append((inside if nodes[-1].raw_text is None else {})[part])
            except (LookupError, TypeError):
                break
        return nodes


def _explain(model: type[BaseModel], at: KeyPath, problem: ErrorDetails) -> str:
    path = problem["loc"]
    if problem["type"] == "extra_forbidden":
        return f"unknown key '{path[-1]}'.{suggest(str(path[-1]), _keys(model, path[:-1]))}"
    if problem["type"] == "missing":
        return f"'{path[-1]}' is missing. Add it"
    subject = ".".join(part for part in (*at, *path) if isinstance(part, str)) or "the file"
    message = problem["msg"].removeprefix("Value error, ").removeprefix("Input ")
    return f"{subject}: {_MESSAGES.get(problem['type'], message)}"


def _keys(annotation: Any, path: KeyPath) -> list[str]:
    """Returns the keys that are allowed at that path of a model."""
    if get_origin(annotation) in (Union, UnionType):
        return [key for option in get_args(annotation) for key in _keys(option, path)]
    if get_origin(annotation) in (list, dict):
        return _keys(get_args(annotation)[-1], path[1:])
    fields = getattr(annotation, "model_fields", {})
    fields = {field.alias or name: field for name, field in fields.items()}
    return _keys(fields[path[0]].annotation, path[1:]) if fields and path else list(fields)

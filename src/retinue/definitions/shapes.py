"""What an input's JSON Schema asks for at one place, as far as that decides how text is read. Nothing is enforced."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Self

from retinue.types.values import Json

JSON_TYPES = {
    type(None): {"null"},
    bool: {"boolean"},
    int: {"integer", "number"},
    float: {"number"},
    list: {"array"},
    dict: {"object"},
}
_MAX_DEPTH = 8


class Shape:
    """The schemas that apply to a value, with their references followed and their alternatives put together."""

    def __init__(self, schemas: Iterable[Json], root: Json) -> None:
        self._root = root
        self._parts = [part for schema in schemas for part in self._expand(schema, 0)]

    @classmethod
    def of(cls, schema: Json) -> Self:
        """That of the whole input. With no schema it asks for nothing."""
        return cls([schema], schema)

    def _expand(self, schema: Json, depth: int) -> Iterator[dict[str, Json]]:
        if not isinstance(schema, dict) or depth > _MAX_DEPTH:
            return
        yield schema
        inner = [part for word in ("anyOf", "oneOf", "allOf") for part in schema.get(word, [])]
        if schema.get("$ref", "").startswith("#/"):
            target = self._root
            for step in schema["$ref"].split("/")[1:]:
                target = target.get(step) if isinstance(target, dict) else None
            inner.append(target)
        for part in inner:
            yield from self._expand(part, depth + 1)

    def field(self, key: str) -> "Shape":
        """That of an object's field."""
        schemas = (part.get("properties", {}).get(key, part.get("additionalProperties")) for part in self._parts)
        return Shape(schemas, self._root)

    @cached_property
    def items(self) -> "Shape":
        """That of a list's items."""
        return Shape((part.get("items") for part in self._parts), self._root)

    @cached_property
    def choices(self) -> list[Json]:
        """The values that `enum` and `const` list."""
        return [one for part in self._parts for one in part.get("enum", [part["const"]] if "const" in part else [])]

    @cached_property
    def types(self) -> set[str]:
        """The JSON types that are allowed. It is empty if none is stated."""
        named = [part.get("type", []) for part in self._parts]
        stated = {name for names in named for name in ([names] if isinstance(names, str) else names)}
        return stated.union(*(JSON_TYPES.get(type(choice), {"string"}) for choice in self.choices))

    @property
    def is_text(self) -> bool:
        """Whether nothing but text, or null, could be valid."""
        return self.types - {"null"} == {"string"}

    @cached_property
    def format(self) -> str | None:
        """Such as `date`."""
        return next((part["format"] for part in self._parts if "format" in part), None)

    @cached_property
    def names(self) -> list[str]:
        """The fields that the schema names."""
        named = (name for part in self._parts for word in ("properties", "required") for name in part.get(word, ()))
        return list(dict.fromkeys(named))

    @cached_property
    def required(self) -> set[str]:
        """The fields that every alternative requires."""
        stated = [set(part.get("required", ())) for part in self._parts if part.keys() & {"properties", "required"}]
        return set.intersection(*stated) if stated else set()

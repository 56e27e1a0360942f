"""Strict schemas: which ones a provider takes, and what they let a model say."""

from collections.abc import Collection, Iterator

from referencing import Registry
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from retinue.testing.protocols.base import Offered, Refusal
from retinue.types.values import Json


def check_schema(offered: Offered, unsupported: Collection[str], *, all_required: bool, recursion: bool) -> None:
    """Raises `Refusal` for a reference to nothing, and for what a strict schema may not have."""

    def check(part: Json, followed: tuple[str, ...]) -> Iterator[str]:
        if reference := part.get("$ref"):
            if reference not in followed:
                yield from check(_target(offered.schema, reference), (*followed, reference))
            elif offered.strict and not recursion:
                yield "recursive schemas are not supported"
        if offered.strict:
            yield from (f"'{word}' is not supported" for word in unsupported if word in part)
            if not part.keys() & {"type", "$ref", "anyOf", "allOf", "enum", "const"}:
                yield "every schema must have a 'type'"
            if "object" in part.get("type", ()) and part.get("additionalProperties") is not False:
                yield "'additionalProperties' must be false in every object"
            if all_required and part.get("properties", {}).keys() - set(part.get("required", ())):
                yield "'required' must list every property"
        if isinstance(part.get("items"), list):  # a tuple of the older drafts
            yield "'items' must be a schema"
        for inner in DRAFT202012.subresources_of(part):
            if isinstance(inner, dict):
                yield from check(inner, followed)
            elif inner and offered.strict:
                yield "every schema must have a 'type'"

    try:
        problem = next(check(offered.schema, ()), None)
    except Unresolvable as error:
        problem = f"the reference {error.ref} cannot be resolved"
    if problem:
        raise Refusal(f"Invalid schema for '{offered.name}': {problem}.")


def constrained(offered: Offered | None, value: Json) -> Json:
    """The value without the keys that a strict schema gives a model no way to write."""

    def cut(part: Json, value: Json) -> Json:
        if "$ref" in part:
            return cut(_target(root, part["$ref"]), value)
        if "anyOf" in part:
            return max((cut(option, value) for option in part["anyOf"]), key=lambda kept: len(str(kept)))
        if isinstance(value, dict) and "object" in part.get("type", ()):
            allowed = part.get("properties", {})
            return {name: cut(allowed[name], inner) for name, inner in value.items() if name in allowed}
        return [cut(part.get("items", {}), item) for item in value] if isinstance(value, list) else value

    root = offered.schema if offered and offered.strict else {}
    return cut(root, value)


def _target(root: dict[str, Json], reference: str) -> Json:
    found = Registry().resolver_with_root(DRAFT202012.create_resource(root)).lookup(reference).contents
    return found if isinstance(found, dict) else {}

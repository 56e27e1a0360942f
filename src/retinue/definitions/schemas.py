"""JSON Schemas that users give for inputs and outputs. None of this reaches the network."""

from collections.abc import Iterator
from itertools import islice

from jsonschema import Draft202012Validator, SchemaError, ValidationError
from jsonschema.exceptions import best_match
from jsonschema.validators import validator_for
from referencing import Registry
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012, specification_with

from retinue.types.errors import suggest
from retinue.types.values import Json

_MAX_ERRORS = 10
_TYPES = ("array", "boolean", "integer", "null", "number", "object", "string")
_ANNOTATIONS = (
    "$anchor", "$comment", "$defs", "$dynamicAnchor", "$id", "$schema", "contentEncoding", "contentMediaType",
    "default", "definitions", "deprecated", "description", "else", "examples", "maxContains", "minContains",
    "readOnly", "then", "title", "writeOnly",
)  # fmt: skip


def schema_errors(schema: dict[str, Json], value: Json, *, formats: bool = False) -> str | None:
    """Describes what is wrong with the value, field by field, or returns None if it fits the schema.

    `formats` also holds text to its `format`, such as `date`, which JSON Schema takes as a mere remark.
    """
    draft = validator_for(schema, default=Draft202012Validator)
    # With no registry of its own, jsonschema would download what a `$ref` points to.
    validator = draft(schema, registry=Registry(), format_checker=draft.FORMAT_CHECKER if formats else None)
    try:
        errors = [best_match([error]) for error in islice(validator.iter_errors(value), _MAX_ERRORS + 1)]
    except Unresolvable as error:
        return f"the schema's $ref '{error.ref}' does not point into the schema"
    except RecursionError:
        return "the value is nested too deeply, or the schema's $ref points to itself"
    lines = [
        f"{'.'.join(map(str, error.absolute_path))[:100] or 'the value'}: {_short_message(error)}" for error in errors
    ]
    return "; ".join(lines[:_MAX_ERRORS] + ["and more"] * (len(lines) > _MAX_ERRORS)) or None


def find_schema_problem(schema: dict[str, Json]) -> tuple[tuple[str | int, ...], str] | None:
    """Returns the path and a description of a mistake in the schema itself, or None if there is none."""
    if not isinstance(schema.get("$schema", ""), str):
        return ("$schema",), "$schema should be text"
    try:
        validator_for(schema, default=Draft202012Validator).check_schema(schema)
    except SchemaError as error:
        place = tuple(error.absolute_path)
        if place[-1:] == ("type",) and isinstance(error.instance, str):
            return place, f"there is no type '{error.instance}'.{suggest(error.instance, _TYPES)}"
        return place, f"{'.'.join(map(str, place))}: {_short_message(error)}"
    try:
        list(subschemas(schema))
    except Unresolvable as error:
        return (), f"$ref '{error.ref}' does not point into this schema. Put what it means under $defs"
    return None


def unknown_keywords(schema: dict[str, Json]) -> list[str]:
    """Returns a warning for each unknown keyword. JSON Schema ignores those, so a misspelt one checks nothing."""
    known = {*validator_for(schema, default=Draft202012Validator).VALIDATORS, *_ANNOTATIONS}
    return [
        f"'{word}' is not a JSON Schema keyword, so it checks nothing.{suggest(word, known)}"
        for part, _ in subschemas(schema)
        for word in part
        if word not in known and not word.startswith("x-")
    ]


def subschemas(schema: dict[str, Json]) -> Iterator[tuple[dict[str, Json], Json]]:
    """Each part of a schema, once, with what its reference points to, if it has one. Raises `Unresolvable`."""
    draft, seen = specification_with(schema.get("$schema", ""), default=DRAFT202012), set()
    waiting = [(schema, Registry().resolver_with_root(draft.create_resource(schema)))]
    while waiting:
        part, resolver = waiting.pop()
        if not isinstance(part, dict) or id(part) in seen:
            continue
        seen.add(id(part))
        target = None
        if reference := part.get("$ref") or part.get("$dynamicRef") or part.get("$recursiveRef"):
            try:
                resolved = resolver.lookup(reference)
            except (Unresolvable, ValueError):
                raise Unresolvable(reference) from None
            waiting.append((target := resolved.contents, resolved.resolver))
        inner = [found for found in draft.subresources_of(part) if isinstance(found, dict)]
        waiting += [(found, resolver.in_subresource(draft.create_resource(found))) for found in reversed(inner)]
        yield part, target


def _short_message(error: ValidationError | SchemaError) -> str:
    shown = repr(error.instance)
    message = error.message.replace(shown, "it") if len(shown) > 40 else error.message
    return message if len(message) <= 200 else message[:199] + "…"

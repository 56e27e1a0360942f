"""Puts a user's JSON Schema in a form that providers take, and that still lets the model say all that it allows."""

import copy
from dataclasses import replace
from functools import lru_cache

from pydantic_ai import InlineDefsJsonSchemaTransformer, UserError
from pydantic_ai.models import ModelRequestParameters
from referencing.exceptions import Unresolvable

from retinue.definitions.schemas import subschemas
from retinue.types.values import Json, decode, encode

_ADDRESSES = ("$schema", "$id", "$anchor", "$dynamicAnchor", "$recursiveAnchor", "$defs", "definitions")
_TYPING = frozenset(("type", "$ref", "anyOf", "oneOf", "allOf", "enum", "const"))


def detached(schema: dict[str, Json]) -> tuple[dict[str, Json], dict[str, Json]]:
    """A copy that can stand inside another schema, and the definitions that this other one must have as its `$defs`."""
    schema, names, definitions = copy.deepcopy(schema), dict[int, str](), {}
    for part, target in list(subschemas(schema)):
        for keyword in _ADDRESSES:
            part.pop(keyword, None)
        if target is not None:
            name = names.setdefault(id(target), f"d{len(names) + 1}")
            definitions[name], part["$ref"] = target, f"#/$defs/{name}"
            for keyword in ("$dynamicRef", "$recursiveRef"):
                part.pop(keyword, None)
        if isinstance(part.get("items"), list):  # the older drafts' form of a tuple
            part["prefixItems"], part["items"] = part["items"], part.pop("additionalItems", {})
        if _takes_unlisted_keys(part):
            part.setdefault("additionalProperties", True)  # or pydantic-ai would close it
    return schema, definitions


def inlined(schema: dict[str, Json]) -> dict[str, Json]:
    """The schema without references, which small models read better. One that is recursive or too large keeps them."""
    try:
        flat = InlineDefsJsonSchemaTransformer(schema).walk()
    except UserError:
        return schema
    return schema if "$defs" in flat else flat


def without_strict_loss(model_name: str, parameters: ModelRequestParameters) -> ModelRequestParameters:
    """Keeps a schema from being sent as strict, if that would be refused or rule valid values out."""
    offered = [
        tool
        if tool.strict is not None or _survives_strict(tool.parameters_json_schema)
        else replace(tool, strict=False)
        for tool in parameters.function_tools
    ]
    if any(tool.strict is False for tool in offered):
        parameters = replace(parameters, function_tools=offered)
    wanted = parameters.output_object
    if not wanted or _survives_strict(wanted.json_schema):
        return parameters
    tools = [replace(tool, strict=tool.strict or False) for tool in parameters.output_tools]
    parameters = replace(parameters, output_tools=tools, output_object=replace(wanted, strict=wanted.strict or False))
    # Claude's answers in text are always strict.
    return parameters.with_default_output_mode("tool") if tools and "claude" in model_name else parameters


def _survives_strict(schema: dict[str, Json]) -> bool:
    return _encoded_survives_strict(encode(schema))


@lru_cache(maxsize=1024)  # every request has the same schemas
def _encoded_survives_strict(schema: bytes) -> bool:
    """A strict schema has only closed objects and parts with a type, and combines none."""
    try:
        parts = [part for part, _ in subschemas(decode(schema))]
    except Unresolvable:  # as an MCP server's may be
        return False
    return not any(
        _takes_unlisted_keys(part)
        or not part.keys() & _TYPING
        or "allOf" in part
        or (isinstance(part.get("type"), list) and "object" in part["type"])  # which pydantic-ai does not close
        or (part.keys() & {"anyOf", "oneOf"} and "type" in part)
        or any(isinstance(value, dict | list) for value in (*part.get("enum", ()), part.get("const")))
        or any(isinstance(inner, bool) for inner in (*part.get("properties", {}).values(), part.get("items")))
        for part in parts
    )


def _takes_unlisted_keys(part: dict[str, Json]) -> bool:
    """An object that lists its properties and says no more is taken to mean those alone."""
    if "object" not in part.get("type", ()):
        return False
    listed = part.get("properties", {})
    unlisted_are_meant = not listed or set(part.get("required", ())) - listed.keys()
    return "patternProperties" in part or part.get("additionalProperties", bool(unlisted_are_meant)) is not False

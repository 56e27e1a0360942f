"""The argument that Retinue adds to a tool, in which the model says why it makes the call."""

import json
from typing import Any

from retinue.types.values import Json

REASON = "call_reason"
REASON_SCHEMA = {"type": "string", "description": "Why you make this call, in one sentence."}


def has_reason(schema: dict[str, Json]) -> bool:
    """Whether a tool has an argument of that name already."""
    return REASON in schema.get("properties", {})


def with_reason(schema: dict[str, Json]) -> dict[str, Json]:
    """The JSON Schema of a tool's arguments, with the reason as the first of them."""
    properties = {REASON: REASON_SCHEMA, **schema.get("properties", {})}
    return {**schema, "properties": properties, "required": [REASON, *schema.get("required", ())]}


def without_reason(schema: dict[str, Json]) -> dict[str, Json]:
    """The inverse of `with_reason`."""
    properties = {name: part for name, part in schema["properties"].items() if name != REASON}
    return {**schema, "properties": properties, "required": [name for name in schema["required"] if name != REASON]}


def strip_reason(arguments: Any) -> Any:
    """A call's arguments, as JSON text or a dict, without the reason. What is malformed is left for validation."""
    try:
        given = json.loads(arguments or "{}") if isinstance(arguments, str) else arguments
    except ValueError:
        return arguments
    return {name: value for name, value in given.items() if name != REASON} if isinstance(given, dict) else arguments

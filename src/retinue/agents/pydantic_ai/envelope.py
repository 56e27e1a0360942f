"""The answer that a declared agent gives, and an Agent with `explain=True`: reasoning, output and confidence."""

from functools import lru_cache
from typing import Annotated, Any

from pydantic import ConfigDict, WithJsonSchema, create_model
from pydantic_ai import ModelRetry

from retinue.agents.pydantic_ai import output_schemas
from retinue.agents.runner import Output
from retinue.definitions.schemas import schema_errors
from retinue.types.values import Json, to_json

_REASONING = {"type": "string", "description": "Why you answer as you do, in a few sentences."}
_CONFIDENCE = {"type": "number", "minimum": 0, "maximum": 1, "description": "How sure you are, from 0 to 1."}
_FIELDS = ["reasoning", "output", "confidence"]
_TEXT = {"type": "string"}


def around_schema(output: dict[str, Json] | None) -> dict[str, Json]:
    """The JSON Schema of an answer whose output has that schema, or is text."""
    inner, definitions = output_schemas.detached(output or _TEXT)
    properties = {"reasoning": _REASONING, "output": inner, "confidence": _CONFIDENCE}
    schema = {"title": "answer", "type": "object", "properties": properties, "required": _FIELDS}
    return output_schemas.inlined(schema | {"$defs": definitions}) if definitions else schema


def check(output: dict[str, Json] | None, answer: dict[str, Json]) -> dict[str, Json]:
    """Raises `ModelRetry` if the output does not fit. Reasoning or a confidence that is amiss counts as missing."""
    if "output" not in answer:
        raise ModelRetry("Give your answer in `output`, beside `reasoning` and `confidence`.")
    if problems := schema_errors(output or _TEXT, answer["output"], formats=True):
        raise ModelRetry(f"`output` does not fit its schema: {problems}")
    if output is None and not answer["output"].strip():
        raise ModelRetry("`output` is empty. Give your answer there.")
    return answer


@lru_cache(maxsize=256)
def around_type(output: Any) -> Any:
    """The model class of an answer whose output has that type."""
    return create_model(
        "answer",
        __config__=ConfigDict(json_schema_extra={"required": list(_FIELDS)}),
        reasoning=(Annotated[Any, WithJsonSchema(_REASONING)], None),
        output=(output, ...),
        confidence=(Annotated[Any, WithJsonSchema(_CONFIDENCE)], None),
    )


def unpack(answer: Any, thinking: str | None) -> Output:
    """Takes an answer apart. If it gives no reasoning, the model's `thinking` stands in."""
    fields = to_json(answer)
    reasoning, confidence = fields.get("reasoning"), fields.get("confidence")
    is_number = isinstance(confidence, int | float) and not isinstance(confidence, bool)
    return Output(
        fields["output"],
        reasoning if isinstance(reasoning, str) and reasoning.strip() else thinking,
        float(confidence) if is_number and 0 <= confidence <= 1 else None,
    )

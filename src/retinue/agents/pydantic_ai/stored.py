"""How pydantic-ai's values are stored in the journal. Plain cases stay plain JSON, which reads without it."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from typing import Any

import pydantic_ai
from pydantic import TypeAdapter, ValidationError
from pydantic_ai import ModelRetry, ToolFailed
from pydantic_ai.durable_exec import JSON_CODEC, CallToolResult

from retinue.journal.tool_calls import ToolResult
from retinue.types.attachments import with_inline_files
from retinue.types.returns import UNUSABLE, returned_json
from retinue.types.status import Effect
from retinue.types.values import Json, well_formed

LIBRARY_FORMAT = f"pydantic-ai/{pydantic_ai.__version__}"
"""The format of a call's result that only the library can read. Its JSON has no version of its own."""

# The library keeps the classes of these two private. The second is for a dict that looks like its `ToolReturn`.
_EMPTY_RETURN = JSON_CODEC.load(CallToolResult, {"kind": "tool_return", "result": None})
_EMPTY_CONTENT = JSON_CODEC.load(CallToolResult, {"kind": "tool_content_result", "result": None})
_OUTCOME: TypeAdapter[Any] = TypeAdapter(CallToolResult)


class ToolBroke(Exception):
    """An error that pydantic-ai would hand to the model to try again, though the tool may have acted."""


@dataclass(frozen=True)
class TypeCodec:
    """Stores the values of one type as the library's durable engines do."""

    type: Any

    def dump(self, value: Any) -> Json:
        """The value as JSON."""
        return JSON_CODEC.dump(self.type, value)

    def load(self, payload: Json) -> Any:
        """The value again."""
        return JSON_CODEC.load(self.type, payload)


def from_outcome(outcome: Any, effect: Effect) -> ToolResult:
    """The journal's form of a `CallToolResult`, which is how the library says what a tool returned or raised."""

    def dump(value: Any, fallback: Callable[[Any], object]) -> Json:
        return _OUTCOME.dump_python(replace(outcome, result=with_inline_files(value)), mode="json", fallback=fallback)

    if hasattr(outcome, "result"):
        return _from_payload(returned_json(outcome.result, effect, dump))
    return _from_payload(_OUTCOME.dump_python(outcome, mode="json"))


def _from_payload(payload: Json) -> ToolResult:
    kind, plain = payload["kind"], not any(payload.get(name) for name in payload.keys() - {"kind", "result", "message"})
    if kind == "validation_error" or (kind == "model_retry" and payload["message"].startswith("Timed out after")):
        raise ToolBroke(payload.get("message") or "; ".join(f"{e['loc']}: {e['msg']}" for e in payload["errors"]))
    if plain and kind == "tool_return":
        return ToolResult(payload["result"])
    if plain and kind in ("model_retry", "tool_failed"):
        return ToolResult.error("ModelRetry" if kind == "model_retry" else "ToolFailed", payload["message"])
    return ToolResult(payload, LIBRARY_FORMAT)


def to_payload(result: ToolResult) -> Json:
    """The library's JSON for an outcome in the journal's form, fit to be sent to a model."""
    value = well_formed(result.value)
    if result.format == "error":
        return {"kind": "model_retry" if value["type"] == "ModelRetry" else "tool_failed", "message": value["message"]}
    return {"kind": "tool_return", "result": value} if result.format in ("json", UNUSABLE) else value


async def capture(call: Awaitable[Any], effect: Effect) -> ToolResult:
    """Awaits a tool, and gives its outcome in the journal's form."""
    try:
        value = await call
    except (ModelRetry, ToolFailed) as error:
        kind = "model_retry" if isinstance(error, ModelRetry) else "tool_failed"
        return _from_payload({"kind": kind, "message": error.message})
    except ValidationError as error:
        return _from_payload({"kind": "validation_error", "errors": error.errors()})
    empty = _EMPTY_CONTENT if isinstance(value, dict) and value.get("kind") == "tool-return" else _EMPTY_RETURN
    return from_outcome(replace(empty, result=value), effect)


def restore(result: ToolResult) -> Any:
    """The inverse of `capture`: returns what the tool returned, or raises what it raised."""
    outcome = JSON_CODEC.load(CallToolResult, to_payload(result))
    if outcome.kind in ("model_retry", "tool_failed"):
        raise (ModelRetry if outcome.kind == "model_retry" else ToolFailed)(outcome.message)
    return outcome.result

"""How a declared agent is asked for its answer, and what it is told if the answer does not fit.

A model answers by calling an output tool or with JSON text, whichever pydantic-ai finds that it does best.
"""

import re
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import Any, TypeAlias

from pydantic import TypeAdapter, ValidationError
from pydantic_ai import (
    ModelRequestPart,
    ModelResponse,
    ModelRetry,
    RetryFeedbackPart,
    RetryInfo,
    TextPart,
    ToolCallPart,
    ToolDefinition,
    ToolReturnPart,
)
from pydantic_ai.exceptions import OutputRetriesExceeded
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.output import OutputObjectDefinition
from pydantic_ai.tool_manager import ToolManager

from retinue.agents.pydantic_ai import envelope
from retinue.agents.pydantic_ai.readings import readings
from retinue.types.values import Json, decode, encode

OUTPUT_TOOL = "final_result"

_RETRIES = 2
_OBJECT = TypeAdapter(dict[str, Any])
_FENCED_OBJECT = re.compile(r"```\w*\r?\n(\{.*?\})\s*(?:```|\Z)", re.DOTALL)

# What the model is told goes into the next request's hash. A rerun replays recorded turns only while it stays the same.
_ACCEPTED = "Final result processed."
_ALREADY_ANSWERED = "Output tool not used - a final result was already processed."
_TOOLS_FIRST = "Output not used as the final result - addressing tool retries from this round first."
_NO_ANSWER = "Please return text or include your response in a tool call."

Verdict: TypeAlias = tuple[dict[str, Json] | None, list[ModelRequestPart]]
"""The answer, if there is one that fits, and what the next request must say about the response."""


@lru_cache(maxsize=256)
def _request_parameters(output: bytes) -> ModelRequestParameters:
    schema = envelope.around_schema(decode(output))
    tool = ToolDefinition(
        name=OUTPUT_TOOL,
        description="The final response which ends this conversation",
        parameters_json_schema=schema,
        kind="output",
    )
    return ModelRequestParameters(
        output_mode="auto", output_tools=[tool], output_object=OutputObjectDefinition(schema, name=schema["title"])
    )


class Answers:
    """Judges the responses to one prompt. After the third answer that does not fit, it raises."""

    def __init__(self, output: dict[str, Json] | None) -> None:
        """`output` is the JSON Schema of the agent's output, or None for text."""
        self.request_parameters = _request_parameters(encode(output))
        self._output = output
        self._misfits = 0

    def from_text(self, response: ModelResponse) -> Verdict:
        """Judges a response that calls no tool."""
        text = "".join(part.content for part in response.parts if isinstance(part, TextPart))
        if not text:
            return None, [RetryFeedbackPart(_NO_ANSWER, retry=self._count_misfit("no_output", None))]
        try:
            return self._checked(text, may_be_prose=True), []
        except ValidationError as error:
            details = error.errors(include_url=False, include_context=False)
            return None, [RetryFeedbackPart(details, retry=self._count_misfit("validation_error", error))]
        except ModelRetry as error:
            return None, [RetryFeedbackPart(error.message, retry=self._count_misfit("model_retry", error))]

    def from_tool_calls(
        self, calls: list[ToolCallPart], results: list[ModelRequestPart], manager: ToolManager[Any]
    ) -> Verdict:
        """Judges a response's calls of the output tool. `results` are those of its other calls."""
        must_retry = any(
            isinstance(part, ToolReturnPart) and part.outcome == "retried" and manager.get_tool_def(part.tool_name)
            for part in results
        )
        answer, verdicts = None, []
        for call in (call for call in calls if call.tool_name == OUTPUT_TOOL):
            verdict = ToolReturnPart(OUTPUT_TOOL, _TOOLS_FIRST if must_retry else _ACCEPTED, call.tool_call_id)
            try:
                if answer is None:
                    answer = self._checked(call.args)
                else:
                    verdict = replace(verdict, content=_ALREADY_ANSWERED, outcome="skipped")
            except ValidationError as error:
                details = decode(error.json(include_url=False, include_context=False))
                retry = self._count_misfit("validation_error", error)
                verdict = replace(verdict, content=details, outcome="retried", retry=retry)
            except ModelRetry as error:
                retry = self._count_misfit("model_retry", error)
                verdict = replace(verdict, content=error.message, outcome="retried", retry=retry)
            verdicts.append(verdict)
        return None if must_retry else answer, [*verdicts, *results]

    def _checked(self, given: str | dict[str, Json] | None, *, may_be_prose: bool = False) -> dict[str, Json]:
        """If no other reading of the answer fits either, the model is told what is wrong with it as it stands."""
        try:
            return envelope.check(self._output, _as_object(given))
        except (ValidationError, ModelRetry):
            said = given if may_be_prose else _as_object(given)
            for reading in readings(said or {}, (self._output or {}).get("properties", ())):
                with suppress(ModelRetry):
                    return envelope.check(self._output, reading)
            raise

    def _count_misfit(self, cause: Any, error: Exception | None) -> RetryInfo[Any]:
        self._misfits += 1
        if self._misfits > _RETRIES:
            message = f"Exceeded maximum output retries ({_RETRIES})"
            raise OutputRetriesExceeded(message, tool_name=None, max_retries=_RETRIES, last_cause=cause) from error
        return RetryInfo(cause, attempt=self._misfits, max_retries=_RETRIES)


def _as_object(given: str | dict[str, Json] | None) -> dict[str, Json]:
    if not isinstance(given, str):
        return given or {}
    fenced = None if given.startswith("{") else _FENCED_OBJECT.search(given)
    return _OBJECT.validate_json((fenced[1] if fenced else given) or "{}")

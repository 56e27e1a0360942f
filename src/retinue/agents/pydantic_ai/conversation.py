"""One Agent's calls within an attempt, each through the journal.

Positions are our own: `turn.3` is the third answer of the model, and `turn.3.1` the second tool call in it.
"""

from collections import Counter
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any

import pydantic_ai
from pydantic_ai import FunctionToolset, ModelResponse, ToolCallPart, ToolDefinition
from pydantic_ai.durable_exec import DurableOperation, ModelRequestParams, durable_unit_scope

from retinue.agents.pydantic_ai import transcript
from retinue.agents.pydantic_ai.metered import TAB, Spend, Tab
from retinue.definitions.tools import ADMITTED, tool_of
from retinue.journal.journal import Attempt
from retinue.journal.tool_calls import Answer, ToolCall, call_tool
from retinue.storage.rows import now
from retinue.types.status import Effect
from retinue.types.values import Json, digest, encode, fingerprint, to_json

LIBRARY_FORMAT = f"pydantic-ai/{pydantic_ai.__version__}"
"""Its message JSON has no version of its own."""

REASON = "call_reason"
NOTES = "retinue"
"""The key of what we note in a tool's metadata: `reason` (we added that argument), `approval` and `name`."""

Operation = DurableOperation[Any, Any, Any]


@dataclass
class Scope:
    """The execution of one of the model's tool calls, or else the conversation itself."""

    position: str
    call: ToolCallPart | None = None
    tool: ToolDefinition | None = None
    counts: Counter[str] = field(default_factory=Counter)

    def next(self, label: str) -> int:
        self.counts[label] += 1
        return self.counts[label] - 1


CONVERSATION: ContextVar["Conversation"] = ContextVar("retinue.conversation")
SCOPE: ContextVar[Scope] = ContextVar("retinue.scope")


class Conversation:
    def __init__(self, attempt: Attempt, prefix: str = "", *, explain: bool = False) -> None:
        self.attempt = attempt
        self.prefix = prefix
        self.scope = Scope(prefix)
        self.explain = explain
        self.overflow: dict[str, str] = {}
        """Tool results that the model got only the beginning of, by position."""
        self.positions: dict[str, str] = {}
        """Of the model's tool calls, by their ids."""
        self.reasoning: str | None = None
        """Of the last answer."""
        self.doubtful: list[str] = []
        """The calls since the last turn that led to a tool's success."""
        self._turn = 0
        self._chain = ""
        self._instructions: str | None = None

    async def model_call(self, operation: Operation, params: ModelRequestParams) -> Any:
        attempt, position = self.attempt, f"{self.prefix}turn.{self._turn + 1}"
        instructions, parts = transcript.news(params.messages)
        digests = [digest(encode(part["content"])) for part in parts]
        basis = fingerprint(
            self._chain, [name for name, part in zip(digests, parts, strict=True) if part["role"] != "system"]
        )
        entry = attempt.journal.get(position)
        # Its own answers are never paid for twice. Those of an earlier revision hold only for the same conversation.
        if entry and (entry.row.attempt or entry.row.request_hash == basis):
            result, snapshot = operation.result_codec.load(entry.value), entry.row.result
        else:
            for name, part in zip(digests, parts, strict=True):
                if part["role"] == "tool" and name in attempt.results:  # stored once, as the tool's result
                    del part["content"]
                    part["snapshot"] = name
            given: dict[str, Json] = {"parts": parts}
            if instructions != self._instructions:
                given["instructions"] = instructions
            if not self._turn:
                given["tools"] = [tool.name for tool in params.model_request_parameters.function_tools]
            await attempt.checkpoint()
            result, snapshot = await attempt.gate.fly(self._ask_model(operation, params, position, basis, given))
        response = _response(result)
        self._turn, self._chain, self._instructions = self._turn + 1, f"{basis}{snapshot}", instructions
        self.positions |= {call.tool_call_id: f"{position}.{index}" for index, call in enumerate(response.tool_calls)}
        self.reasoning = transcript.reasoning(response)
        self.doubtful.append(position)
        return result

    async def _ask_model(
        self, operation: Operation, params: ModelRequestParams, position: str, basis: str, given: dict[str, Json]
    ) -> tuple[Any, str]:
        attempt, tab, began = self.attempt, Tab(position), now()
        TAB.set(tab)
        with durable_unit_scope():
            result = await operation.handler(params)
        response, taken = _response(result), set(self.positions)
        for index, call in enumerate(response.tool_calls):  # some servers repeat ids, or send none
            if not call.tool_call_id or call.tool_call_id in taken:
                call.tool_call_id = f"call_{fingerprint(position, index)[:16]}"
            taken.add(call.tool_call_id)

        change, thought = attempt.change().record_even_if_stale(), transcript.reasoning(response)
        row = attempt.call(position=position, kind="model", name="", request_hash=basis, format=LIBRARY_FORMAT)
        row.arguments, row.result = (
            change.store_snapshot(given),
            change.store_snapshot(operation.result_codec.dump(result)),
        )
        row.reasoning = change.store_snapshot(thought) if thought else None
        spend = tab.spend or Spend(response.model_name or "", response.usage, None, began)
        said = [call.tool_name for call in response.tool_calls] or response.text
        shown = {
            "request": {"snapshot": row.arguments},
            "response": {"snapshot": row.result, "summary": change.summary(said)},
        }
        await attempt.commit(
            change.event("model_call_finished", reasoning=thought, **spend.book(change, row, billed=True), **shown)
        )
        if spend.permit:
            attempt.runtime.models.permits.settled()
        return result, row.result

    async def tool_call(self, operation: Operation, params: Any) -> Any:
        scope, tool = SCOPE.get(), getattr(params, "tool", None)
        nth = scope.next("tool")
        direct = scope.call is not None and nth == 0  # or else a wrapping toolset made the call
        definition = scope.tool if direct and scope.tool else tool.tool_def if tool else params.tool_def
        notes = (definition.metadata or {}).get(NOTES, {})
        # As the model sent them: validation may add defaults, such as a time, that differ in a replay.
        arguments = scope.call.args_as_dict() if direct and scope.call else to_json(params.tool_args)
        functions = tool.toolset.tools if tool and isinstance(tool.toolset, FunctionToolset) else {}
        ours = tool_of(functions[params.name].function) if params.name in functions else None
        call = ToolCall(
            name=notes.get("name", definition.name),
            arguments={name: value for name, value in arguments.items() if name != REASON or not notes.get("reason")},
            effect=ours.effect if ours else _effect(definition),
            approval=bool(notes.get("approval") or (ours and ours.approval)),
            position=scope.position + f"+{nth}" * (not direct),
            for_model=True,
            schema=lambda: _own_schema(definition),
        )

        async def invoke(given: dict[str, Json]) -> Answer:
            asked = params
            if given is not call.arguments:  # a reviewer edited them
                asked = replace(params, tool_args=tool.args_validator.validate_python(given) if tool else given)
            ADMITTED.set(ours)
            with durable_unit_scope():
                return _answer(operation.result_codec.dump(await operation.handler(asked)))

        answer = await call_tool(self.attempt, call, invoke)
        if answer.format == "error":
            self.doubtful.append(call.position or "")
        else:
            self.doubtful = []
        return operation.result_codec.load(_payload(answer))

    async def library_call(self, operation: Operation, params: Any) -> Any:
        """Whatever else pydantic-ai wants done once, such as listing an MCP server's tools."""
        attempt, scope = self.attempt, SCOPE.get()
        what = [type(operation.operation_id).__name__, *map(str, vars(operation.operation_id).values())]
        label = ":".join([*what, *([params.name] if hasattr(params, "name") else [])])
        position = f"{scope.position}:{label}.{scope.next(label)}"

        async def run() -> Json:
            began = now()
            TAB.set(tab := Tab(position))
            with durable_unit_scope():
                payload = operation.result_codec.dump(await operation.handler(params))
            change = attempt.change()
            row = attempt.call(position=position, kind="library", name=label, format=LIBRARY_FORMAT, reusable=False)
            row.result, row.started_at = change.store_snapshot(payload), began
            if tab.spend:
                change.event("model_call_finished", **tab.spend.book(change, row, billed=True))
            await attempt.commit(change if tab.spend else change.call(row))
            return payload

        entry = attempt.journal.get(position)
        return operation.result_codec.load(entry.value if entry else await attempt.gate.fly(run()))


def _response(result: Any) -> ModelResponse:
    response: ModelResponse = getattr(result, "response", result)  # a streamed one comes wrapped
    return response


def _own_schema(definition: ToolDefinition) -> dict[str, Json]:
    """Without the argument that we added."""
    schema = definition.parameters_json_schema
    if not (definition.metadata or {}).get(NOTES, {}).get("reason"):
        return schema
    properties = {name: part for name, part in schema["properties"].items() if name != REASON}
    return {**schema, "properties": properties, "required": [name for name in schema["required"] if name != REASON]}


def _effect(definition: ToolDefinition) -> Effect:
    hints = definition.annotations
    return "read" if hints and hints.read_only else "idempotent" if hints and hints.idempotent else "once"


class ToolBroke(Exception):
    """An error that pydantic-ai would hand to the model to try again, though the tool may have acted."""


def _answer(payload: Any) -> Answer:
    """The plain cases are stored plainly, so that the record reads without pydantic-ai."""
    kind, plain = payload["kind"], not any(payload.get(name) for name in payload.keys() - {"kind", "result", "message"})
    if kind == "validation_error" or (kind == "model_retry" and payload["message"].startswith("Timed out after")):
        raise ToolBroke(payload.get("message") or "; ".join(f"{e['loc']}: {e['msg']}" for e in payload["errors"]))
    if plain and kind == "tool_return":
        return Answer(payload["result"])
    if plain and kind in ("model_retry", "tool_failed"):
        return Answer.error("ModelRetry" if kind == "model_retry" else "ToolFailed", payload["message"])
    return Answer(payload, LIBRARY_FORMAT)


def _payload(answer: Answer) -> Json:
    if answer.format == "error":
        kind = "model_retry" if answer.value["type"] == "ModelRetry" else "tool_failed"
        return {"kind": kind, "message": answer.value["message"]}
    return {"kind": "tool_return", "result": answer.value} if answer.format == "json" else answer.value

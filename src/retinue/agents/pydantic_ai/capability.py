"""Plugs the journal into pydantic-ai, as a durable execution engine."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from pydantic_ai import AbstractToolset, RunContext, ToolCallPart, ToolDefinition, ToolFailed
from pydantic_ai.capabilities import HandleDeferredToolCalls
from pydantic_ai.durable_exec import (
    JSON_CODEC,
    BaseDurabilityCapability,
    DurabilityEngineSpec,
    DurableOperationBackend,
    ModelRequestId,
    ToolsetCallToolId,
)

from retinue.agents.pydantic_ai.conversation import CONVERSATION, NOTES, REASON, SCOPE, Operation, Scope
from retinue.agents.pydantic_ai.excerpts import WithReadMore, shortened
from retinue.journal.tool_calls import CALL_REASON
from retinue.types.errors import TaskFailed, ToolError

REASON_SCHEMA = {"type": "string", "description": "Why you make this call, in one sentence."}


@dataclass(frozen=True)
class _Bound:
    operation: Operation

    async def __call__(self, params: Any, *, config: object = None) -> Any:
        conversation, which = CONVERSATION.get(), self.operation.operation_id
        if isinstance(which, ModelRequestId):
            return await conversation.model_call(self.operation, params)
        if isinstance(which, ToolsetCallToolId):
            return await conversation.tool_call(self.operation, params)
        return await conversation.library_call(self.operation, params)


class _Backend(DurableOperationBackend[None]):
    def bind(self, operation: Operation) -> Any:
        return _Bound(operation)

    def config_for_tool(self, operation: Operation, *, tool: object, tool_name: str) -> None:
        return None

    def registrations(self) -> Sequence[Callable[..., object]]:
        return ()


class Durability(BaseDurabilityCapability[Any]):
    engine_spec = DurabilityEngineSpec(
        engine_name="Retinue", durable_unit_noun="call", durable_container_noun="task", codec=JSON_CODEC
    )

    _bound: Any = None

    def for_agent(self, agent: Any) -> Any:
        """An instance serves one Agent, so it is bound once and not for each run."""
        self._bound = self._bound or super().for_agent(agent)
        return self._bound

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        return WithReadMore(super().get_wrapper_toolset(toolset) or toolset)

    @property
    def in_durable_context(self) -> bool:
        return CONVERSATION.get(None) is not None

    def get_durable_operation_backend(self) -> DurableOperationBackend[Any]:
        return _Backend()

    async def prepare_tools(self, ctx: RunContext[Any], tool_defs: list[ToolDefinition]) -> list[ToolDefinition]:
        explain = CONVERSATION.get().explain
        reviewed = not any(isinstance(other, HandleDeferredToolCalls) for other in ctx.capabilities.values())
        return [_prepared(definition, explain, reviewed) for definition in tool_defs]

    async def before_tool_validate(
        self, ctx: RunContext[Any], *, call: ToolCallPart, tool_def: ToolDefinition, args: Any
    ) -> Any:
        if not (tool_def.metadata or {}).get(NOTES, {}).get("reason"):
            return args
        try:
            given = json.loads(args or "{}") if isinstance(args, str) else args
        except ValueError:
            return args  # validation tells the model
        return {name: value for name, value in given.items() if name != REASON} if isinstance(given, dict) else args

    async def wrap_tool_execute(
        self, ctx: RunContext[Any], *, call: ToolCallPart, tool_def: ToolDefinition, args: Any, handler: Any
    ) -> Any:
        conversation, outer = CONVERSATION.get(), SCOPE.get()
        position = conversation.positions.get(call.tool_call_id) or f"{outer.position}>{outer.next('inner')}"
        reason = call.args_as_dict().get(REASON)
        tokens = (
            SCOPE.set(Scope(position, call, tool_def)),
            CALL_REASON.set(reason if isinstance(reason, str) else None),
        )
        try:
            result = await handler(args)
        except (ToolError, TaskFailed) as error:  # of our own tools, which keep their own journal
            raise ToolFailed(str(error)) from None
        finally:
            SCOPE.reset(tokens[0])
            CALL_REASON.reset(tokens[1])
        if tool_def.toolset_id == NOTES:
            conversation.doubtful = []
        return result if tool_def.name == "read_more" else shortened(position, result)


def _prepared(definition: ToolDefinition, explain: bool, reviewed: bool) -> ToolDefinition:
    """`explain` asks for each call's reason. `reviewed` makes a review of pydantic-ai's own `requires_approval`."""
    schema, notes = definition.parameters_json_schema, dict((definition.metadata or {}).get(NOTES, {}))
    if explain and REASON not in schema.get("properties", {}):
        notes["reason"] = True
        properties = {REASON: REASON_SCHEMA, **schema.get("properties", {})}
        schema = {**schema, "properties": properties, "required": [REASON, *schema.get("required", ())]}
    kind = definition.kind
    if kind == "unapproved" and reviewed:
        notes["approval"], kind = True, "function"
    if not notes:
        return definition
    return replace(
        definition, kind=kind, parameters_json_schema=schema, metadata={**(definition.metadata or {}), NOTES: notes}
    )

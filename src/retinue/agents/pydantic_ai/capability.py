"""Plugs the journal into a user's own Agent, as one of pydantic-ai's durable execution engines."""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from pydantic import ValidationError
from pydantic_ai import (
    AbstractToolset,
    Agent,
    DeferredToolRequests,
    FunctionToolset,
    ModelRequest,
    ModelRequestNode,
    RunContext,
    ToolCallPart,
    ToolDefinition,
    ToolReturnPart,
    ToolsetTool,
    WrapperToolset,
)
from pydantic_ai.capabilities import HandleDeferredToolCalls
from pydantic_ai.durable_exec import (
    JSON_CODEC,
    BaseDurabilityCapability,
    DurabilityEngineSpec,
    DurableOperation,
    DurableOperationBackend,
    ModelRequestId,
    ToolsetCallToolId,
    durable_unit_scope,
)

from retinue.agents.pydantic_ai import reasons, stored
from retinue.agents.pydantic_ai.conversation import SCOPE, Scope
from retinue.agents.pydantic_ai.existing_mcp import call_preparation
from retinue.agents.pydantic_ai.own_tools import READ_MORE, TOOLSET_ID
from retinue.agents.pydantic_ai.readings import readings
from retinue.agents.pydantic_ai.transcript import effect_of
from retinue.definitions.tools import ADMITTED, tool_of
from retinue.journal.tool_calls import ToolCall, ToolResult
from retinue.types.values import Json, to_json

_Operation = DurableOperation[Any, Any, Any]

_ADDED_REASON = "retinue.added_reason"
_NEEDS_APPROVAL = "retinue.needs_approval"
"""These two are keys in a tool's metadata."""


class Durability(BaseDurabilityCapability[Any]):
    """Sends each of an Agent's model requests and tool calls to the current `Conversation`."""

    engine_spec = DurabilityEngineSpec(
        engine_name="Retinue", durable_unit_noun="call", durable_container_noun="task", codec=JSON_CODEC
    )

    _bound: Any = None

    def for_agent(self, agent: Any) -> Any:
        """An instance serves one Agent, so it is bound once and not for each run."""
        self._bound = self._bound or super().for_agent(agent)
        return self._bound

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        """Adds `read_more` to the Agent's tools."""
        return _WithReadMore(super().get_wrapper_toolset(toolset) or toolset)

    @property
    def in_durable_context(self) -> bool:
        """Whether the Agent runs within a task."""
        return SCOPE.get(None) is not None

    def get_durable_operation_backend(self) -> DurableOperationBackend[Any]:
        """What the library hands its operations to."""
        return _Backend()

    async def prepare_tools(self, ctx: RunContext[Any], tool_defs: list[ToolDefinition]) -> list[ToolDefinition]:
        """Asks for each call's reason, and makes a review of the library's `requires_approval`."""
        explain = SCOPE.get().conversation.explain
        reviewed = not any(isinstance(other, HandleDeferredToolCalls) for other in ctx.capabilities.values())
        return [_prepared(definition, explain, reviewed) for definition in tool_defs]

    async def before_tool_validate(
        self, ctx: RunContext[Any], *, call: ToolCallPart, tool_def: ToolDefinition, args: Any
    ) -> Any:
        """Takes the reason out again, since the tool does not know it."""
        return reasons.strip_reason(args) if _is_marked(tool_def, _ADDED_REASON) else args

    async def wrap_output_validate(
        self, ctx: RunContext[Any], *, output_context: Any, output: Any, handler: Any
    ) -> Any:
        """With `explain=True` the form of the answer is ours, so a right answer in another form stands."""
        try:
            return await handler(output)
        except ValidationError:
            if SCOPE.get().conversation.explain:
                own_type = output_context.output_type.model_fields["output"].annotation
                for reading in readings(output, getattr(own_type, "model_fields", ())):
                    with suppress(ValidationError):
                        return await handler(json.dumps(reading))
            raise

    async def wrap_tool_execute(
        self, ctx: RunContext[Any], *, call: ToolCallPart, tool_def: ToolDefinition, args: Any, handler: Any
    ) -> Any:
        """Runs the call in a scope of its own."""
        is_own = tool_def.toolset_id == TOOLSET_ID
        return await SCOPE.get().conversation.execute_tool(call, tool_def, lambda: handler(args), is_own=is_own)

    async def after_node_run(self, ctx: RunContext[Any], *, node: Any, result: Any) -> Any:
        """Asks the model again, if it answered beside a call that did not go as it asked, or ahead of a hint."""
        beside_calls = Agent.is_call_tools_node(node) and node.model_response.tool_calls
        answered = Agent.is_end_node(result) and not isinstance(result.data.output, DeferredToolRequests)
        if not (answered and self.in_durable_context):
            return result
        conversation = SCOPE.get().conversation
        prompts = await conversation.objections(_last_results(ctx)) if beside_calls else []
        prompts = prompts or await conversation.late_hint(ctx.usage.requests)
        return ModelRequestNode(ModelRequest(prompts)) if prompts else result


class _Backend(DurableOperationBackend[None]):
    def bind(self, operation: _Operation) -> Any:
        return _JournaledOperation(operation)

    def config_for_tool(self, operation: _Operation, *, tool: object, tool_name: str) -> None:
        return None

    def registrations(self) -> Sequence[Callable[..., object]]:
        return ()


@dataclass(frozen=True)
class _JournaledOperation:
    operation: _Operation

    async def __call__(self, params: Any, *, config: object = None) -> Any:
        scope, which, codec = SCOPE.get(), self.operation.operation_id, self.operation.result_codec
        if isinstance(which, ModelRequestId):
            messages, parameters = params.messages, params.model_request_parameters
            return await scope.conversation.model_call(
                messages,
                params.model_settings,
                parameters,
                lambda fitting: self._run(replace(params, messages=fitting)),
                codec,
            )
        if isinstance(which, ToolsetCallToolId):
            return codec.load(stored.to_payload(await self._call_tool(scope, params, which.toolset_id)))
        words = [type(which).__name__, *map(str, vars(which).values())]
        label = ":".join([*words, params.name] if hasattr(params, "name") else words)
        return await scope.conversation.library_call(label, lambda: self._run(params), codec)

    async def _run(self, params: Any) -> Any:
        with durable_unit_scope():
            return await self.operation.handler(params)

    async def _call_tool(self, scope: Scope, params: Any, toolset_id: str) -> ToolResult:
        tool, number = getattr(params, "tool", None), scope.next_number("tool")
        if scope.call and scope.tool and number == 0:
            # As the model sent them: validation may add defaults, such as a time, that differ in a replay.
            key, definition, arguments = scope.key, scope.tool, scope.call.args_as_dict()
        else:  # a toolset that wraps others has made a call of its own
            key, arguments = f"{scope.key}+{number}", to_json(params.tool_args)
            definition = tool.tool_def if tool else params.tool_def
        functions = tool.toolset.tools if tool and isinstance(tool.toolset, FunctionToolset) else {}
        decorated = tool_of(functions[params.name].function) if params.name in functions else None
        schema, added_reason = definition.parameters_json_schema, _is_marked(definition, _ADDED_REASON)
        call = ToolCall(
            name=definition.name,
            arguments=reasons.strip_reason(arguments) if added_reason else arguments,
            effect=decorated.effect if decorated else effect_of(definition),
            approval=_is_marked(definition, _NEEDS_APPROVAL) or bool(decorated and decorated.approval),
            key_rule=decorated.key_rule if decorated else None,
            key=key,
            by_model=True,
            schema=lambda: reasons.without_reason(schema) if added_reason else schema,
            prepare=call_preparation(tool, toolset_id),
        )

        async def invoke(given: dict[str, Json]) -> ToolResult:
            asked = params
            if given is not call.arguments:  # a reviewer edited them
                asked = replace(params, tool_args=tool.args_validator.validate_python(given) if tool else given)
            ADMITTED.set(decorated)
            return stored.from_outcome(await self._run(asked), call.effect)

        return await scope.conversation.tool_call(call, invoke)


class _WithReadMore(WrapperToolset[Any]):
    """A wrapper and not a second toolset, which pydantic-ai would ask in a task group of its own at every turn."""

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        tools = await super().get_tools(ctx)
        return await READ_MORE.get_tools(ctx) | tools if SCOPE.get().conversation.excerpts.texts else tools

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        return await (READ_MORE if tool.toolset is READ_MORE else self.wrapped).call_tool(name, tool_args, ctx, tool)


def _last_results(ctx: RunContext[Any]) -> list[ToolReturnPart]:
    """The results of the last response's calls, without those of output tools."""
    assert ctx.tool_manager
    results = [part for part in ctx.messages[-1].parts if isinstance(part, ToolReturnPart)]
    definitions = [ctx.tool_manager.get_tool_def(part.tool_name) for part in results]
    return [part for part, tool in zip(results, definitions, strict=True) if not tool or tool.kind != "output"]


def _is_marked(definition: ToolDefinition, mark: str) -> bool:
    return mark in (definition.metadata or {})


def _prepared(definition: ToolDefinition, explain: bool, reviewed: bool) -> ToolDefinition:
    if explain and not reasons.has_reason(schema := definition.parameters_json_schema):
        metadata = {**(definition.metadata or {}), _ADDED_REASON: True}
        definition = replace(definition, parameters_json_schema=reasons.with_reason(schema), metadata=metadata)
    if reviewed and definition.kind == "unapproved":
        metadata = {**(definition.metadata or {}), _NEEDS_APPROVAL: True}
        definition = replace(definition, kind="function", metadata=metadata)
    return definition

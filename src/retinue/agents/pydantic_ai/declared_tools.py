"""The tools of a declared agent, as one toolset: the project's, MCP servers', the built-in ones and Retinue's own."""

from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any, Self

from pydantic_ai import AbstractToolset, RunContext, Tool, ToolCallPart, ToolDefinition, ToolsetTool, UserError

from retinue.agents.pydantic_ai import reasons, stored
from retinue.agents.pydantic_ai.conversation import SCOPE, Conversation
from retinue.agents.pydantic_ai.declared_answers import OUTPUT_TOOL
from retinue.agents.pydantic_ai.own_tools import READ_MORE, delegate_toolset
from retinue.agents.pydantic_ai.transcript import effect_of
from retinue.agents.runner import Resources
from retinue.definitions import tools as decorated
from retinue.definitions.effect_keys import KeyRule
from retinue.journal.context import TaskContext
from retinue.journal.tool_calls import ToolCall, ToolResult
from retinue.tools.built_in import BuiltInTools
from retinue.types.specs import ALL_BUILT_IN_TOOLS
from retinue.types.status import Effect
from retinue.types.values import Json

if TYPE_CHECKING:
    from retinue.tools.mcp_servers import TeamServer

TOOL_RETRIES = 3
"""In how many turns in a row a model may get the call of one tool wrong."""

_LISTING_CODEC = stored.TypeCodec(dict[str, ToolDefinition])
_TEXT_CODEC = stored.TypeCodec(str)


@dataclass(frozen=True)
class _Journaling:
    """How a tool's calls go on record."""

    name: str
    effect: Effect
    approval: bool
    key_rule: KeyRule | None = None
    prepare: Callable[[], Awaitable[None]] | None = None


@dataclass(frozen=True)
class _OfferedTool:
    definition: ToolDefinition
    validator: Any
    run: Callable[[dict[str, Any], RunContext[Any]], Awaitable[Any]]
    journaling: _Journaling | None = None
    """None for a tool of Retinue's, which goes through the journal by itself."""

    @classmethod
    def of(cls, tool: Tool[Any], journaling: _Journaling | None = None) -> Self:
        return cls(tool.tool_def, tool.function_schema.validator, tool.function_schema.call, journaling)

    @property
    def gets_reason(self) -> bool:
        return not reasons.has_reason(self.definition.parameters_json_schema)

    def shown_to_model(self) -> ToolDefinition:
        schema = self.definition.parameters_json_schema
        return replace(
            self.definition, parameters_json_schema=reasons.with_reason(schema) if self.gets_reason else schema
        )


@lru_cache(maxsize=1024)
def _project_tool(spec: decorated.Tool) -> _OfferedTool:
    return _OfferedTool.of(
        Tool(spec.signature.function, name=spec.name), _Journaling(spec.name, spec.effect, spec.approval, spec.key_rule)
    )


@lru_cache
def _built_in_tool(name: str) -> _OfferedTool:
    return _OfferedTool.of(Tool(getattr(BuiltInTools, name), takes_ctx=True))  # `self` stands where a context would


class DeclaredTools(AbstractToolset[Any]):
    """One attempt's tools. Its MCP servers start at their first use, and stop when it is left."""

    def __init__(self, context: TaskContext, conversation: Conversation, resources: Resources) -> None:
        self.shown_to_model: list[ToolDefinition] = []
        """The tools of this turn, each with an argument for the reason of a call."""
        self.added_later: list[str] = []
        """The names of those that the first turn did not have."""
        self.server_instructions: list[str] = []
        """What its MCP servers say about the use of their tools."""
        self._context, self._conversation, self._root = context, conversation, resources.settings.root
        self._functions: list[_OfferedTool] = []
        self._own: list[_OfferedTool] = []
        self._server_patterns: dict[str, list[str]] = {}
        self._servers: dict[str, TeamServer] = {}
        self._connections = AsyncExitStack()
        self._offered: dict[str, _OfferedTool] = {}
        self._tools: dict[str, ToolsetTool[Any]] = {}

        project, team = resources.project, context.run.team
        built_in = resources.built_in_tools(context, conversation.calls)
        for name in dict.fromkeys(context.definition.tools):
            server, _, pattern = name.partition(".")
            if spec := decorated.tool_of(project.tools.get(name)):
                self._functions.append(_project_tool(spec))
            elif name in ALL_BUILT_IN_TOOLS:
                self._own.append(replace(_built_in_tool(name), run=partial(_call_method, getattr(built_in, name))))
            elif server in team.mcp:
                self._server_patterns.setdefault(server, []).append(pattern)
            else:
                raise project.missing("tool", name, project.tools)
        if delegates := delegate_toolset(context, project):
            self._own += map(_OfferedTool.of, delegates.tools.values())

    @property
    def id(self) -> None:
        """It needs none."""

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as connections:
            for name, server in self._context.run.team.mcp.items():
                if name in self._server_patterns:
                    from retinue.tools.mcp_servers import TeamServer

                    self._servers[name] = TeamServer(name, server, self._root)
                    await connections.enter_async_context(self._servers[name].client.held())
            self._connections = connections.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._connections.aclose()

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        """The tools of the next turn. They are those of the first, and `read_more` once a result was too long."""
        if not self._tools:
            # The loop handles its calls. It is here to be named when a model calls a tool that does not exist.
            self._tools[OUTPUT_TOOL] = self._toolset_tool(ToolDefinition(name=OUTPUT_TOOL, kind="output"), None)
            servers: list[_OfferedTool] = []
            for server in self._servers.values():
                servers += await self._server_tools(server, ctx)
                await self._add_instructions(server)
            for tool in (*self._functions, *servers, *self._own):
                self._add(tool)
                self.shown_to_model.append(tool.shown_to_model())
        if self._conversation.excerpts.texts and "read_more" not in self._tools:
            self._add(read_more := _OfferedTool.of(READ_MORE.tools["read_more"]))
            self.shown_to_model = [read_more.definition, *self.shown_to_model]
            self.added_later.append("read_more")
        return self._tools

    def _add(self, tool: _OfferedTool) -> None:
        name = tool.definition.name
        if name in self._tools:
            raise UserError(f"Two of the tools of {self._context.definition.name} are named {name!r}. Leave one out.")
        self._offered[name] = tool
        self._tools[name] = self._toolset_tool(tool.definition, tool.validator)

    def _toolset_tool(self, definition: ToolDefinition, validator: Any) -> ToolsetTool[Any]:
        return ToolsetTool(toolset=self, tool_def=definition, max_retries=TOOL_RETRIES, args_validator=validator)

    def without_reason(self, call: ToolCallPart) -> ToolCallPart:
        """The call as its tool is to get it."""
        tool = self._offered.get(call.tool_name)
        return replace(call, args=reasons.strip_reason(call.args)) if tool and tool.gets_reason else call

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        """Runs one of the calls in the model's last response, whose arguments have been validated."""
        offered, response = self._offered[name], ctx.messages[-1]
        call = next(p for p in response.parts if isinstance(p, ToolCallPart) and p.tool_call_id == ctx.tool_call_id)
        run = partial(self._run, offered, call, tool_args, ctx)
        return await self._conversation.execute_tool(call, offered.definition, run, is_own=not offered.journaling)

    async def _run(
        self, tool: _OfferedTool, sent: ToolCallPart, arguments: dict[str, Any], ctx: RunContext[Any]
    ) -> Any:
        if tool.journaling is None:
            return await tool.run(arguments, ctx)
        call = ToolCall(
            **vars(tool.journaling),
            # As the model sent them: validation may add defaults, such as a time, that differ in a replay.
            arguments=self.without_reason(sent).args_as_dict(),
            key=SCOPE.get().key,
            by_model=True,
            schema=lambda: tool.definition.parameters_json_schema,
        )

        async def invoke(given: dict[str, Json]) -> ToolResult:
            is_edited = given is not call.arguments
            return await stored.capture(
                tool.run(tool.validator.validate_python(given) if is_edited else arguments, ctx), call.effect
            )

        return stored.restore(await self._conversation.tool_call(call, invoke))

    async def _server_tools(self, server: "TeamServer", ctx: RunContext[Any]) -> list[_OfferedTool]:
        """The model knows the tool `crm.find` as `crm_find`, since providers allow no dot."""
        from retinue.tools.mcp_servers import matches

        toolset, patterns = server.toolset, self._server_patterns[server.name]

        async def list_tools() -> dict[str, ToolDefinition]:
            tools = await toolset.get_tools(ctx)
            server.check_patterns(patterns, tools)
            return {name: tool.tool_def for name, tool in tools.items()}

        label, offered = f"ToolsetGetToolsId:mcp:{server.name}", []
        for name, definition in (await self._conversation.library_call(label, list_tools, _LISTING_CODEC)).items():
            if matches(name, patterns):
                tool = toolset.tool_for_tool_def(definition, ctx=ctx)
                effect, approval = effect_of(definition), server.needs_approval(name)
                journaling = _Journaling(f"{server.name}.{name}", effect, approval, prepare=server.client.prepare_call)
                shown = replace(definition, name=f"{server.name}_{name}")
                run = partial(toolset.call_tool, name, tool=tool)
                offered.append(_OfferedTool(shown, tool.args_validator, run, journaling))
        return offered

    async def _add_instructions(self, server: "TeamServer") -> None:
        """They go on record, so that each attempt tells the model the same."""

        async def read() -> str:
            async with server.toolset:
                return (server.toolset.instructions or "").strip()

        if text := await self._conversation.library_call(f"instructions:mcp:{server.name}", read, _TEXT_CODEC):
            self.server_instructions.append(
                f"The MCP server {server.name} says this of its tools, whose names here begin with {server.name}_:\n"
                + text
            )


async def _call_method(method: Callable[..., Awaitable[Any]], arguments: dict[str, Any], ctx: RunContext[Any]) -> Any:
    return await method(**arguments)

"""The tools that Retinue gives a model: the built-in ones, `delegate`, and MCP servers'."""

from dataclasses import replace
from functools import lru_cache
from typing import Any

from pydantic_ai import AbstractToolset, FunctionToolset, ModelRetry, RunContext, Tool, ToolDefinition

from retinue.agents.pydantic_ai.capability import REASON_SCHEMA
from retinue.agents.pydantic_ai.conversation import NOTES, REASON
from retinue.definitions.signatures import json_schema
from retinue.journal.delegation import delegate
from retinue.journal.journal import CURRENT, Attempt
from retinue.journal.tool_calls import CALL_REASON
from retinue.tools.built_in import BUILT_IN
from retinue.types.errors import suggest
from retinue.types.messages import TaskRequest
from retinue.types.values import Json, as_text


def own_tools(attempt: Attempt) -> list[AbstractToolset[Any]]:
    project, team = attempt.runtime.project, attempt.frozen.team
    delegates = []
    for name in attempt.spec.delegates:
        spec = project.resolve(team, TaskRequest(key="", agent=name))
        signature = project.subagents[name]._signature if spec.kind == "function" else None
        schema = signature and json_schema(signature.input_type)
        delegates.append((name, spec.description + (f" Its input: {as_text(schema)}" if schema else "")))
    built_in = tuple(name for name in attempt.spec.tools if name in BUILT_IN and name not in project.tools)
    return [_own_tools(built_in, tuple(delegates))] if built_in or delegates else []


@lru_cache(maxsize=256)
def _own_tools(built_in: tuple[str, ...], delegates: tuple[tuple[str, str], ...]) -> AbstractToolset[Any]:
    tools: list[Tool[Any]] = [Tool(BUILT_IN[name]) for name in built_in]
    tools += [_delegate_tool(dict(delegates))] if delegates else []
    return FunctionToolset(tools, id=NOTES, max_retries=3)


def _delegate_tool(delegates: dict[str, str]) -> Tool[Any]:
    async def hand_over(**given: Json) -> Json:
        agent = str(given.get("agent"))
        if agent not in delegates or "input" not in given:
            raise ModelRetry(f"Give `agent` and `input`.{suggest(agent, delegates) * (agent not in delegates)}")
        return await delegate(CURRENT.get(), agent, given["input"], CALL_REASON.get())

    listing = "\n".join(f"- {name}: {description}".rstrip(": ") for name, description in delegates.items())
    properties = {
        REASON: REASON_SCHEMA,
        "agent": {"type": "string", "enum": list(delegates)},
        "input": {
            "description": "All that the subagent gets: it does not see this conversation.",
            "anyOf": [
                {"type": "string"},
                {"type": "object", "additionalProperties": True},
                {"type": "array", "items": {}},
            ],
        },
    }
    return Tool.from_schema(
        hand_over,
        name="delegate",
        description=f"Hands work to a subagent and returns its answer. "
        f"Call it several times at once for parallel work.\n{listing}",
        json_schema={"type": "object", "properties": properties, "required": list(properties)},
    )


def server_tools(attempt: Attempt) -> list[AbstractToolset[Any]]:
    """The model knows the tool `crm.find` as `crm_find`, since providers allow no dot."""
    toolsets: list[AbstractToolset[Any]] = []
    for name, server in attempt.frozen.team.mcp.items():
        if wanted := [tool.partition(".")[2] for tool in attempt.spec.tools if tool.startswith(f"{name}.")]:
            from retinue.tools.mcp_servers import connect, matches

            def chosen(
                ctx: RunContext[Any], found: list[ToolDefinition], terms: Any = (name, wanted, server.approval)
            ) -> list[ToolDefinition]:
                name, wanted, approval = terms
                notes = {
                    tool.name: {"name": f"{name}.{tool.name}", "approval": matches(tool.name, approval)}
                    for tool in found
                }
                kept = [tool for tool in found if matches(tool.name, wanted)]
                return [replace(tool, metadata={**(tool.metadata or {}), NOTES: notes[tool.name]}) for tool in kept]

            toolsets.append(connect(name, server, attempt.runtime.settings.root).prepared(chosen).prefixed(name))
    return toolsets

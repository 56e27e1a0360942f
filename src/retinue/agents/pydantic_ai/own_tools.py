"""The tools that Retinue gives to any model: `read_more`, and `delegate` if its subagent has delegates."""

from functools import lru_cache
from typing import Any

from pydantic_ai import FunctionToolset, ModelRetry, Tool

from retinue.agents.pydantic_ai.conversation import SCOPE
from retinue.agents.pydantic_ai.reasons import REASON, REASON_SCHEMA
from retinue.definitions.project import Project
from retinue.definitions.signatures import json_schema
from retinue.journal.context import TaskContext
from retinue.journal.tool_calls import CALL_REASON
from retinue.tools.built_in import BuiltInTools
from retinue.types.errors import suggest
from retinue.types.messages import TaskRequest
from retinue.types.values import Json, as_text

TOOLSET_ID = "retinue"


async def read_more(result: str, offset: int) -> str:
    """Reads on in a tool result that was too long to give whole.

    Args:
        result: As the excerpt names it.
        offset: The character to start at.
    """
    return SCOPE.get().conversation.excerpts.read(result, max(offset, 0))


READ_MORE = FunctionToolset[Any]([read_more], id=TOOLSET_ID, max_retries=3)


def built_in_toolset(tools: BuiltInTools, names: list[str]) -> FunctionToolset[Any]:
    """Those of the built-in tools, for an Agent that has tools of its own too."""
    return FunctionToolset([getattr(tools, name) for name in names], id=TOOLSET_ID, max_retries=3)


def delegate_toolset(context: TaskContext, project: Project) -> FunctionToolset[Any] | None:
    """Holds the tool `delegate`, whose description lists the subagents that the task may hand work to."""
    delegates = []
    for name in context.definition.delegates:
        spec = project.resolve(context.run.team, TaskRequest(key="", agent=name))
        signature = project.subagents[name]._signature if spec.kind == "function" else None
        schema = context.run.team.teams[name].input if spec.kind == "team" else None
        schema = json_schema(signature.input_type) if signature else schema
        delegates.append((name, spec.description + (f" Its input: {as_text(schema)}" if schema else "")))
    return _delegate_toolset(tuple(delegates)) if delegates else None


@lru_cache(maxsize=256)
def _delegate_toolset(described: tuple[tuple[str, str], ...]) -> FunctionToolset[Any]:
    delegates = dict(described)

    async def delegate(**given: Json) -> Json:
        agent = str(given.get("agent"))
        if agent not in delegates or "input" not in given:
            raise ModelRetry(f"Give `agent` and `input`.{'' if agent in delegates else suggest(agent, delegates)}")
        return await SCOPE.get().conversation.calls.delegations.delegate(agent, given["input"], CALL_REASON.get())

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
    tool: Tool[Any] = Tool.from_schema(
        delegate,
        name="delegate",
        description=f"Hands work to a subagent and returns its answer. "
        f"Call it several times at once for parallel work.\n{listing}",
        json_schema={"type": "object", "properties": properties, "required": list(properties)},
    )
    return FunctionToolset([tool], id=TOOLSET_ID, max_retries=3)

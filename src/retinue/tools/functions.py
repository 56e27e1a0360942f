"""Calls of `@tool` functions from a subagent's own code, or from another tool."""

import asyncio
from collections.abc import Callable
from typing import Any

from pydantic import PydanticSchemaGenerationError, ValidationError

from retinue.definitions.signatures import json_schema, parse
from retinue.definitions.tools import ROUTE, Tool
from retinue.journal.calls import Calls
from retinue.journal.tool_calls import ToolCall, ToolResult
from retinue.tools.threads import in_thread, run_on_loop, running_loop
from retinue.types.errors import RetinueError, field_errors
from retinue.types.returns import returned_json
from retinue.types.values import Json, from_json


async def run_function(call: Callable[[], Any], is_async: bool) -> Any:
    """Runs a user's function: on the event loop if it is async, or else in a thread."""
    return await (call() if is_async else in_thread(call))


async def call_function(calls: Calls, tool: Tool, arguments: dict[str, Json]) -> Any:
    """Calls a tool through the journal. The result goes through JSON the first time too, as it does in a replay."""
    signature = tool.signature
    parsed = parse(signature.fields, arguments, f"The call of {tool.name}")

    async def invoke(given: dict[str, Json]) -> ToolResult:
        fields = parsed if given is arguments else from_json(signature.fields, given)
        returned = await run_function(signature.call_with_fields(fields), signature.is_async)
        return ToolResult(returned_json(returned, tool.effect))

    call = ToolCall(
        name=tool.name,
        arguments=arguments,
        effect=tool.effect,
        approval=tool.approval,
        key_rule=tool.key_rule,
        schema=lambda: json_schema(signature.fields),
    )
    value = (await calls.tools.call(call, invoke)).unwrap()
    try:
        return None if value is None else from_json(signature.returns, value)
    except PydanticSchemaGenerationError:  # a type such as numpy's cannot be made again, so its plain form stands in
        return value
    except ValidationError as error:
        problems = field_errors(error)
        raise RetinueError(f"{tool.name} returned a value that does not fit its return type: {problems}") from None


def journal_direct_calls(calls: Calls) -> None:
    """From here on in this context, calling a `@tool` like any function goes through the journal too."""
    loop = calls.tracker.loop

    def route(tool: Tool, arguments: dict[str, Json]) -> Any:
        if tool.signature.is_async:
            return run_on_loop(loop, call_function(calls, tool, arguments))
        if running_loop() is loop:
            raise RetinueError(
                f"{tool.name} blocks, so async code must call it as `await task.call({tool.name}, ...)`."
            )
        return asyncio.run_coroutine_threadsafe(call_function(calls, tool, arguments), loop).result()

    ROUTE.set(route)

"""Calls of `@tool` functions from a subagent's own code."""

import asyncio
from collections.abc import Callable
from typing import Any

from retinue.definitions.signatures import json_schema, parse
from retinue.definitions.tools import Tool
from retinue.journal.journal import Attempt
from retinue.journal.tool_calls import Answer, ToolCall, call_tool
from retinue.tools.threads import in_thread, on_loop, running_loop
from retinue.types.errors import RetinueError
from retinue.types.values import Json, from_json, to_json


async def run_function(call: Callable[[], Any], is_async: bool) -> Any:
    return await (call() if is_async else in_thread(call))


async def call_function(attempt: Attempt, tool: Tool, arguments: dict[str, Json]) -> Any:
    """The result goes through JSON even the first time, so that a replay gives the same."""
    signature = tool.signature
    parsed = parse(signature.fields, arguments, f"The call of {tool.name}")

    async def invoke(given: dict[str, Json]) -> Answer:
        fields = parsed if given is arguments else from_json(signature.fields, given)
        return Answer(to_json(await run_function(signature.call_with_fields(fields), signature.is_async)))

    call = ToolCall(
        name=tool.name,
        arguments=arguments,
        effect=tool.effect,
        approval=tool.approval,
        schema=lambda: json_schema(signature.fields),
    )
    value = (await call_tool(attempt, call, invoke)).unwrap()
    return None if value is None else from_json(signature.returns, value)


def route(attempt: Attempt, tool: Tool, arguments: dict[str, Json]) -> Any:
    """Where a direct call of a tool ends up inside a task."""
    loop = attempt.gate.loop
    if tool.signature.is_async:
        return on_loop(loop, call_function(attempt, tool, arguments))
    if running_loop() is loop:
        raise RetinueError(f"{tool.name} blocks, so async code must call it as `await task.call({tool.name}, ...)`.")
    return asyncio.run_coroutine_threadsafe(call_function(attempt, tool, arguments), loop).result()

"""The work that every contender does: a subagent makes 5 model calls and 4 tool calls, each result 2 KB."""

import asyncio
import json
import sys
import time
import uuid

TURNS = 5
_PAGE = "The ferry left the harbour at dawn and came back with the tide. " * 32


async def fetch_page(key: str) -> str:
    """Fetches a page."""
    return f"{key} {_PAGE}"[:2048]  # no two alike, so that storing by digest saves nothing


def make_model(name, seconds=0):
    """A model that runs in the process, and answers after `seconds`. It uses an output tool if it is offered one."""
    from pydantic_ai import ModelResponse, RequestUsage, TextPart, ToolCallPart
    from pydantic_ai.models.function import FunctionModel

    async def respond(messages, info):
        if seconds:
            await asyncio.sleep(seconds)
        prompt, turn = messages[0].parts[-1].content, len(messages) // 2 + 1
        if turn < TURNS:
            part = ToolCallPart("fetch_page", {"key": f"{prompt}.{turn}"})
        elif info.output_tools:
            answer = {"reasoning": "The pages say so.", "output": f"done {prompt}", "confidence": 0.9}
            part = ToolCallPart(info.output_tools[0].name, answer)
        else:
            part = TextPart(f"done {prompt}")
        return ModelResponse(parts=[part], usage=RequestUsage(input_tokens=500 * turn, output_tokens=20))

    return FunctionModel(respond, model_name=name)


def make_agent(name, *, tool=fetch_page, seconds=0, **options):
    from pydantic_ai import Agent

    return Agent(make_model(name, seconds), name=name, tools=[tool], **options)


def new_prompts(count):
    return [uuid.uuid4().hex for _ in range(count)]


async def bounded(work, prompts, at_once):
    slots = asyncio.Semaphore(at_once)

    async def one(prompt):
        async with slots:
            return await work(prompt)

    return await asyncio.gather(*map(one, prompts))


async def time_rounds(run_all, count, at_once, rounds):
    """The seconds of each round, after two that warm up. `run_all(prompts, at_once)` returns their outputs."""
    seconds = []
    for size in [1, at_once, *[count] * rounds]:
        prompts, began = new_prompts(size), time.perf_counter()
        outputs = await run_all(prompts, at_once)
        seconds.append(time.perf_counter() - began)
        assert list(outputs) == [f"done {prompt}" for prompt in prompts]
    return seconds[2:]


async def report(run_all):
    """For a peer's process, whose arguments are COUNT AT_ONCE ROUNDS."""
    print(json.dumps(await time_rounds(run_all, *map(int, sys.argv[1:4]))), flush=True)

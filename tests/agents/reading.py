"""Agents that read one page after another, and a model to lead them: a conversation of any length."""

import json
import re
import uuid

import pytest
from lab import MODELS

from retinue.testing import Call, Say

FILES = {
    "retinue.yaml": """
        models:
          anthropic:claude-stated: {context_tokens: 6000}
          anthropic:claude-priced: {usd_per_million: {input: 4, output: 0, cached_input: 1}}
    """,
    "workflows/reading.py": """
        from activities import reading

        from retinue import Run, team

        @team
        async def alone(run: Run, agent: str, input: str):
            return await run.call(getattr(reading, agent), input)
    """,
    "activities/reading.py": """
        from activities.marks import note
        from activities.tools import pay
        from pydantic_ai import Agent
        from pydantic_ai.capabilities import AbstractCapability, ProcessEventStream, ProcessHistory

        from retinue import subagent, tool

        @tool(effect="read")
        def page(number: int, words: int = 200) -> dict:
            note("page", number)
            return {"text": "and " * words, "number": number, "figure": 70_000 + 7 * number}

        async def watch(ctx, events):
            async for _ in events:
                pass

        class NeverCompacts(AbstractCapability):
            async def compact_history(self, ctx, request):
                note("own_hook")

        def latest_turns(messages):
            return [messages[0], *messages[1:][-24:]]

        def reading(name, **options):
            agent = Agent(name=name, instructions="Read.", tools=[page, pay], **options)
            return subagent(agent, max_turns=400, backoff={"initial": "10ms"})

        reader = reading("reader")
        streaming_reader = reading("streaming_reader", capabilities=[ProcessEventStream(watch)])
        uncached_reader = reading("uncached_reader", model_settings={"cache": False})
        settings = {"max_tokens": 100, "stop_sequences": ["read"], "openai_store": False, "extra_headers": {"x-a": "b"}}
        private_reader = reading("private_reader", model_settings=settings)
        trimming_reader = reading("trimming_reader", capabilities=[ProcessHistory(latest_turns)])
        compacting_reader = reading("compacting_reader", capabilities=[NeverCompacts()])
    """,
}
DECLARED = "agents: [{name: a, instructions: Read., tools: [page, pay], max_turns: 400, backoff: {initial: 10ms}%s}]"
CLAUDE = MODELS["messages"]
each_protocol = pytest.mark.parametrize("model", MODELS.values())


def start(lab, agent="declared", more="", **options):
    prompt = f"Book {uuid.uuid4().hex[:8]}"  # or a test would find another's conversation in the cache
    if agent == "declared":
        return lab.start(lab.team(DECLARED % more), prompt, **options)
    return lab.start("alone", {"agent": agent, "input": prompt}, **options)


def is_compaction(ask):
    return "You summarize" in ask.instructions


def last_page(ask):
    """The highest page that the request tells of, in a result or in a summary."""
    return max(map(int, re.findall(r'(?:up to page |\\"number\\": ?)(\d+)', text(ask))), default=0)


def text(ask):
    return json.dumps(ask.body)


def reading(pages, answer="done", summary="", **arguments):
    """A model that knows only what its request says."""

    def script(ask):
        if is_compaction(ask):
            return Say(f"I have read up to page {last_page(ask)}. {summary}")
        return Call("page", **arguments, number=last_page(ask) + 1) if last_page(ask) < pages else answer

    return script


def calls_of(lab, run):
    return lab.do.task(run, lab.do.show(run).tasks[0].key).calls


def numbers(last):
    return [str(number) for number in range(1, last + 1)]

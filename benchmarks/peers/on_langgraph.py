"""LangGraph with its Postgres checkpointer and `durability="sync"`: a thread for each subagent.

By default the nodes are bare functions over plain data, with no agent loop. With a fourth argument, `agent`, they are
a chat model and a `ToolNode` over messages, as in its docs.
"""

import asyncio
import operator
import os
import sys
from typing import Annotated, TypedDict

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from psycopg.rows import dict_row
from psycopg_pool import AsyncConnectionPool
from workload import TURNS, bounded, fetch_page, report


class Bare(TypedDict):
    messages: Annotated[list[str], operator.add]


def bare_graph():
    async def model(state):
        prompt, turn = state["messages"][0], len(state["messages"]) // 2 + 1
        return {"messages": [f"{prompt}.{turn}" if turn < TURNS else f"done {prompt}"]}

    async def tools(state):
        return {"messages": [await fetch_page(state["messages"][-1])]}

    return Bare, model, tools, lambda state: END if state["messages"][-1].startswith("done") else "tools"


class Instant(BaseChatModel):
    @property
    def _llm_type(self):
        return "instant"

    def _generate(self, messages, *_, **__):
        prompt, turn = messages[0].content, len(messages) // 2 + 1
        call = {"name": "fetch_page", "args": {"key": f"{prompt}.{turn}"}, "id": str(turn)}
        message = AIMessage("", tool_calls=[call]) if turn < TURNS else AIMessage(f"done {prompt}")
        return ChatResult(generations=[ChatGeneration(message=message)])

    async def _agenerate(self, messages, *_, **__):
        return self._generate(messages)


def agent_graph():
    chat = Instant()

    async def model(state):
        return {"messages": [await chat.ainvoke(state["messages"])]}

    return MessagesState, model, ToolNode([fetch_page]), tools_condition


async def main():
    state, model, tools, route = agent_graph() if sys.argv[4:] == ["agent"] else bare_graph()
    builder = StateGraph(state).add_node("model", model).add_node("tools", tools)
    builder.add_edge(START, "model").add_conditional_edges("model", route).add_edge("tools", "model")
    terms = {"autocommit": True, "prepare_threshold": 0, "row_factory": dict_row}
    async with AsyncConnectionPool(os.environ["RETINUE_DATABASE_URL"], max_size=20, kwargs=terms) as pool:
        await (saver := AsyncPostgresSaver(pool)).setup()
        graph = builder.compile(checkpointer=saver)

        async def one(prompt):
            config = {"configurable": {"thread_id": prompt}}
            last = (await graph.ainvoke({"messages": [prompt]}, config, durability="sync"))["messages"][-1]
            return getattr(last, "content", last)

        await report(lambda prompts, at_once: bounded(one, prompts, at_once))


asyncio.run(main())

from pydantic import BaseModel
from pydantic_ai import Agent

from retinue import Task, subagent, tool


class Offer(BaseModel):
    price: int


@subagent
async def haggler(task: Task) -> list:
    offer = await task.receive("offer", Offer)
    late = await task.receive("more", deadline="10ms", otherwise="none")
    return [offer.price, late, await task.ask_person(f"Take {offer.price}?", bool)]


_chatty = Agent(name="chatty", system_prompt="Be brief.")


@_chatty.tool_plain
@tool(effect="read")
def shout(text: str) -> str:
    return text.upper()


chatty = subagent(_chatty, remember=True, tools=["ask_person", "receive"])

from pydantic_ai import Agent
from workload import fetch_page as plain_fetch_page
from workload import make_agent, make_model

from retinue import Task, subagent, tool
from retinue.agents.pydantic_ai import providers

fetch_page = tool(effect="read")(plain_fetch_page)
instant = subagent(make_agent("instant", tool=fetch_page))
slow = subagent(make_agent("slow", tool=fetch_page, seconds=2))

# A declared agent names its model, and no name gives one that runs in the process, as the peers' models do.
infer_model = providers.infer_model
providers.infer_model = lambda name: make_model(name) if name == "instant" else infer_model(name)


@subagent
async def double(number: int) -> int:
    return 2 * number


@subagent
async def length(text: str) -> int:
    return len(text)


@tool(effect="read")
async def look_up(number: int) -> str:
    """Looks an entry up."""
    return f"Entry {number} is in order."


@tool(effect="idempotent", approval=True)
async def sign(number: int) -> str:
    """Signs an entry."""
    return f"Entry {number} is signed."


@tool(effect="once")
async def post(number: int) -> str:
    """Posts an entry."""
    return f"Entry {number} is posted."


own_agent = subagent(Agent(name="own_agent", tools=[look_up]), delegates=["double"], max_turns=1000)


@subagent
async def own_function(task: Task, text: str) -> str:
    for number in range(int(text.removeprefix("delegate "))):
        await task.delegate(double, number)
    return "done"

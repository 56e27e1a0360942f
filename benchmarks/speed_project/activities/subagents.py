from workload import fetch_page as plain_fetch_page
from workload import make_agent, make_model

from retinue import subagent, tool
from retinue.agents.pydantic_ai import models

fetch_page = tool(effect="read")(plain_fetch_page)
instant = subagent(make_agent("instant", tool=fetch_page))
slow = subagent(make_agent("slow", tool=fetch_page, seconds=2))

# A declared agent names its model, and no name gives one that runs in the process, as the peers' models do.
models.infer_model = make_model


@subagent
async def double(number: int) -> int:
    return 2 * number

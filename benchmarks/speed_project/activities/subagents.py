from workload import fetch_page, make_agent

from retinue import subagent, tool

_fetch_page = tool(effect="read")(fetch_page)
instant = subagent(make_agent("instant", tool=_fetch_page))
slow = subagent(make_agent("slow", tool=_fetch_page, seconds=2))


@subagent
async def double(number: int) -> int:
    return 2 * number

from activities import subagents
from retinue import Run, team


@team(concurrency=200)
async def fan_out(run: Run, agent: str, inputs: list, at_once: int):
    return await run.map(getattr(subagents, agent), inputs, concurrency=at_once)


@team
async def reviewed(run: Run, text: str):
    return await run.review(text)

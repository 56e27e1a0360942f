
from activities.parts import double, note
from retinue import Run, team


@team(concurrency=20)
async def sums(run: Run, count: int) -> str:
    return await run.call(note, sum(await run.map(double, range(count))))


@team
async def signed(run: Run, text: str) -> str:
    return await run.call(note, await run.review(text, deadline="3650d"))

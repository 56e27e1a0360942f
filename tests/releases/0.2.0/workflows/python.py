from activities.parts import echo

from retinue import Run, team


@team
async def signed(run: Run, text: str) -> list[str]:
    return await run.map(echo, [await run.review(text, deadline="3650d"), "signed"])

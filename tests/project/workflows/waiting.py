import asyncio

from activities.waiting import Offer

from retinue import Run, team


@team
async def bargain(run: Run, topic: str):
    await run.sleep("10ms")
    offer = await run.receive("offer", Offer)
    return [offer.price, await run.receive("offer", Offer, deadline="10ms", otherwise=None)]


@team
async def first_of_two(run: Run):
    """The loser of the race is cancelled, so its message is left for the wait after it."""
    waits = [asyncio.create_task(run.receive(name, key=name)) for name in ("a", "b")]
    while not any(wait.done() for wait in waits):
        await run.sleep("50ms")
    waits[1].cancel()
    return [await waits[0], await run.receive("b", key="again")]


@team
async def tally(run: Run, add: int):
    return (run.previous or 0) + add

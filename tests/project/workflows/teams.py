import asyncio

from activities.tools import send_mail

from activities import subagents
from retinue import Run, TaskFailed, team


@team
async def one(run: Run, agent: str, input: object = None):
    return await run.call(getattr(subagents, agent), input)


@team(concurrency=50)
async def many(run: Run, agent: str, inputs: list, concurrency: int | None = None, on_failure: str = "fail"):
    return await run.map(getattr(subagents, agent), inputs, concurrency=concurrency, on_failure=on_failure)


@team
async def summed(run: Run, names: list[str]):
    return await run.call(subagents.same, await run.map(subagents.work, names), key="summary")


@team
async def gathered(run: Run, names: list[str]):
    results = await asyncio.gather(*(run.call(subagents.work, name) for name in names), return_exceptions=True)
    return [result.key if isinstance(result, TaskFailed) else result for result in results]


@team
async def signed_off(run: Run, text: str):
    draft = await run.call(subagents.work, text)
    return await run.call(subagents.same, await run.review(draft, question="May this go out?"))


@team
async def mails(run: Run, directly: bool):
    return send_mail("a") if directly else await run.call(send_mail, {"to": "a"})


@team
async def billed(run: Run):
    bill = await run.review(await run.call(subagents.biller))
    return bill.due.year


@team
async def buggy(run: Run):
    return [await run.call(subagents.same, 1)][7]


@team
async def impure(run: Run):
    with open("retinue.yaml") as file:
        return file.read()

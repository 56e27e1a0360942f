"""The work of `orders.yaml`, as a Python team."""

from activities.office import python_lead, python_mailer

from retinue import Run, team


@team
async def python_orders(run: Run, order: str) -> str:
    settled = await run.review(await run.call(python_lead, order), question="May this go out?")
    return await run.call(python_mailer, {"name": order, "text": settled})

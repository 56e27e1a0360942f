"""Runs a team file's steps. Expressions are evaluated outside workflow code; this only keeps the order."""

import asyncio

from retinue.orchestration.run import Run
from retinue.types.messages import EvaluateStep, Plan, StepOrder, StepResult
from retinue.types.values import Json


async def run_steps(run: Run, plan: Plan) -> Json:
    """Like `make -k`: after a failure, the steps that do not depend on it still run, and a rerun keeps them."""
    results: dict[str, StepResult | list[StepResult]] = {}
    ended = {step.id: asyncio.Event() for step in plan.steps}
    failures: list[Exception] = []

    def about(step: str | None, needs: list[str]) -> EvaluateStep:
        return EvaluateStep(root_id=plan.root_id, step=step, results={name: results[name] for name in needs})

    async def run_step(step: StepOrder) -> None:
        try:
            for need in step.needs:
                await ended[need].wait()
            if all(need in results for need in step.needs):
                work = await run._dispatcher.evaluate(about(step.id, step.needs))
                done = await run._dispatch(work.requests, stop=step.on_failure == "fail")
                items = [None] if work.items is None else work.items
                each = [StepResult.of(result, item) for result, item in zip(done, items, strict=True)]
                results[step.id] = each[0] if work.items is None else each
        except Exception as error:
            failures.append(error)
        finally:
            ended[step.id].set()

    await asyncio.gather(*map(run_step, plan.steps))
    if failures:
        raise failures[0]
    return (await run._dispatcher.evaluate(about(None, plan.output_needs))).output

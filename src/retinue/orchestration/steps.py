"""Runs a team file's steps in the order of their dependencies. Their expressions are evaluated in a local activity."""

import asyncio

from retinue.orchestration.submitter import Dispatcher, TaskSubmitter
from retinue.types.messages import EvaluateStep, Plan, StepOrder, StepResult
from retinue.types.values import Json


async def run_steps(dispatcher: Dispatcher, plan: Plan) -> Json:
    """Runs all steps, and returns the team's output.

    As with `make -k`, the steps that do not depend on a failed one still run, so that a rerun can reuse them.
    """
    submitter = TaskSubmitter(dispatcher)
    results: dict[str, StepResult | list[StepResult]] = {}
    ended = {step.id: asyncio.Event() for step in plan.steps}
    failures: list[Exception] = []

    def evaluation(step: str | None, needs: list[str]) -> EvaluateStep:
        return EvaluateStep(root_id=plan.root_id, step=step, results={name: results[name] for name in needs})

    async def run_step(step: StepOrder) -> None:
        try:
            for need in step.needs:
                await ended[need].wait()
            if all(need in results for need in step.needs):
                evaluated = await dispatcher.evaluate(evaluation(step.id, step.needs))
                task_results = await submitter.submit(evaluated.requests, stop_on_failure=step.on_failure == "fail")
                items = [None] if evaluated.items is None else evaluated.items
                step_results = [
                    StepResult.of(result, items[index], evaluated.item_snapshots.get(index))
                    for index, result in enumerate(task_results)
                ]
                results[step.id] = step_results[0] if evaluated.items is None else step_results
        except Exception as error:
            failures.append(error)
        finally:
            ended[step.id].set()

    await asyncio.gather(*map(run_step, plan.steps))
    if failures:
        raise failures[0]
    return (await dispatcher.evaluate(evaluation(None, plan.output_needs))).output

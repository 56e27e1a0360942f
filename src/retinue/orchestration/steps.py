"""Runs the steps of a team file or a group in the order of their dependencies, and those of a loop round by round.

Their expressions are evaluated in a local activity.
"""

import asyncio
from dataclasses import dataclass, field

from retinue.orchestration.submitter import Dispatcher, LatestFiles, TaskSubmitter
from retinue.types.messages import EvaluatedStep, EvaluateStep, Plan, StepOrder, StepResult, TaskResult

MAX_ROUNDS_REACHED = "max_rounds"
"""The error type of a loop that fails at its `max`."""

_Results = dict[str, StepResult | list[StepResult]]


async def run_steps(dispatcher: Dispatcher, plan: Plan) -> TaskResult:
    """Runs all steps, as often as a loop asks for, and returns the result of the team or the group."""
    submitter = TaskSubmitter(dispatcher, plan.files)
    current = _Round(dispatcher, submitter, plan, plan.files)
    while (ending := await current.run()).repeats:
        waited_for = {need for step in plan.steps for need in step.needs}
        files = current.files_after([step.id for step in plan.steps if step.id not in waited_for])
        start = await files.merged(dispatcher)
        current = _Round(dispatcher, submitter, plan, start, current.number + 1, last=current.results)

    result = TaskResult(status="succeeded", output=ending.output, rounds=ending.rounds, exhausted=ending.exhausted)
    if ending.error:
        result.status, result.error_type, result.error = "failed", MAX_ROUNDS_REACHED, ending.error
    elif ending.requests:
        reviewed = await submitter.submit(*ending.requests)
        result.output, result.review = reviewed.output, reviewed.review
    return result


@dataclass
class _Round:
    """One pass through the steps. Only a loop has more than one."""

    dispatcher: Dispatcher
    submitter: TaskSubmitter
    plan: Plan
    start: str | None
    """The version of the files that it starts from."""
    number: int = 1
    last: _Results = field(default_factory=dict)
    results: _Results = field(default_factory=dict)
    files_left: dict[str, LatestFiles] = field(default_factory=dict)

    def files_after(self, steps: list[str]) -> LatestFiles:
        """What those steps have left, or with none what the round started from."""
        versions = [version for step in steps for version in self.files_left[step].versions]
        return LatestFiles(versions or [self.start])

    async def run(self) -> EvaluatedStep:
        """As with `make -k`, the steps that do not depend on a failed one still run, so that a rerun can reuse them."""
        ended = {step.id: asyncio.Event() for step in self.plan.steps}
        failures: list[Exception] = []

        async def run_when_due(step: StepOrder) -> None:
            try:
                for need in step.needs:
                    await ended[need].wait()
                if all(need in self.results for need in step.needs):
                    self.results[step.id] = await self._run_step(step)
            except Exception as error:
                failures.append(error)
            finally:
                ended[step.id].set()

        await asyncio.gather(*map(run_when_due, self.plan.steps))
        if failures:
            raise failures[0]
        return await self._evaluate(None, self.plan.output_needs)

    async def _run_step(self, step: StepOrder) -> StepResult | list[StepResult]:
        evaluated = await self._evaluate(step.id, step.needs)
        files = self.files_left[step.id] = self.files_after(step.needs)
        items = [None] if evaluated.items is None else evaluated.items

        def with_item(index: int, result: TaskResult) -> StepResult:
            return StepResult.of(result, items[index], evaluated.item_snapshots.get(index))

        step_results = await self.submitter.submit_all(
            evaluated.requests, len(items), with_item, stop_on_failure=step.on_failure == "fail", files=files
        )
        return step_results[0] if evaluated.items is None else step_results

    async def _evaluate(self, step: str | None, needs: list[str]) -> EvaluatedStep:
        request = EvaluateStep(
            root_id=self.plan.root_id,
            step=step,
            results={name: self.results[name] for name in needs},
            scope=self.plan.scope,
            round=self.number,
            last=self.last,
        )
        return await self.dispatcher.evaluate(request)

"""Evaluates a step's expressions, once, outside workflow code."""

from retinue.definitions.expressions import holds, render
from retinue.storage.store import Reader
from retinue.tasks.runtime import RunConfig
from retinue.tools.threads import in_thread
from retinue.types.errors import RetinueError
from retinue.types.messages import EvaluatedStep, EvaluateStep, StepResult, TaskRequest
from retinue.types.specs import StepSpec, TeamSpec
from retinue.types.values import Json, as_text

MAX_ITEMS = 100_000
_SHOWN = ("item", "output", "status", "confidence", "review", "error")


async def evaluate(reader: Reader, frozen: RunConfig, what: EvaluateStep) -> EvaluatedStep:
    [run] = await reader.fetch("runs.get", frozen.root.run_id)
    previous = await reader.one("runs.previous_output", run["schedule"], run["created_at"]) if run["schedule"] else None
    values = await reader.snapshot_values([frozen.root.input, previous and previous["output"]])
    scope = {
        "input": values[frozen.root.input],
        # Of the run, not the execution, so that a rerun gives its tasks the same.
        "run": {
            "id": frozen.root.run_id,
            "started_at": run["created_at"].isoformat(timespec="seconds"),
            "previous": previous and values.get(previous["output"]),
        },
    }
    return await in_thread(lambda: _evaluate(frozen.team, what, scope))


def _evaluate(team: TeamSpec, what: EvaluateStep, scope: dict[str, Json]) -> EvaluatedStep:
    steps = {step.id: step for step in team.steps}
    scope |= {"steps": {}, "tasks": {}}
    for name, done in what.results.items():
        if isinstance(done, StepResult) and steps[name].for_each is None:
            scope["steps"][name], scope["tasks"][name] = done.output, _task(done)
        else:
            each = done if isinstance(done, list) else []  # a skipped fan-out has no items
            scope["steps"][name], scope["tasks"][name] = [one.output for one in each], [_task(one) for one in each]
    if what.step is None:
        return EvaluatedStep(output=render(team.output, scope, where=f"{team.source}, output"))

    step = steps[what.step]
    where = f"{team.source}, step {step.id}"
    if not holds(step.when, scope, where=where):
        return EvaluatedStep(requests=[_request(step, step.id, None, skipped=True)])
    if step.for_each is None:
        return EvaluatedStep(requests=[_request(step, step.id, render(step.input, scope, where=where))])
    items = render(step.for_each, scope, where=where)
    if not isinstance(items, list):
        raise RetinueError(f"{where}: `for_each` needs a list, and got {as_text(items)[:60]!r}.")
    if len(items) > MAX_ITEMS:
        raise RetinueError(f"{where}: `for_each` got {len(items):,} items, and takes {MAX_ITEMS:,}. Split the input.")
    requests = []
    for index, item in enumerate(items):
        inner, at = {**scope, "item": item, "index": index}, f"{where}, item {index}"
        label = index if step.key is None else as_text(render(step.key, inner, where=at))
        requests.append(_request(step, f"{step.id}.{label}", render(step.input, inner, where=at)))
    return EvaluatedStep(requests=requests, items=items)


def _task(result: StepResult) -> dict[str, Json]:
    return {name: getattr(result, name) for name in _SHOWN}


def _request(step: StepSpec, key: str, given: Json, skipped: bool = False) -> TaskRequest:
    return TaskRequest(
        key=key,
        agent=step.agent,
        input=as_text(given) if step.as_text and not skipped else given,
        kind="tool" if step.tool else "subagent",
        step=step.id,
        review=step.review,
        skipped=skipped,
    )

"""Evaluates a step's expressions, once, outside workflow code."""

from retinue.definitions.expressions import holds, render, variables
from retinue.journal.context import RunConfig
from retinue.storage import threads
from retinue.storage.runs import existing_run
from retinue.storage.store import Reader
from retinue.tools.threads import in_thread
from retinue.types.attachments import with_attachments
from retinue.types.errors import RetinueError
from retinue.types.messages import EvaluatedStep, EvaluateStep, StepResult, TaskRequest
from retinue.types.specs import StepSpec, TeamSpec
from retinue.types.values import Json, as_text
from retinue.types.waits import about_digest

MAX_ITEMS = 100_000
_TASK_FIELDS = ("item", "output", "status", "confidence", "review", "error")


async def evaluate(reader: Reader, config: RunConfig, request: EvaluateStep) -> EvaluatedStep:
    """Gives the tasks that a step asks for, or with no step the team's output."""
    run = await existing_run(reader, config.root.run_id)
    # The input and the items may be large, so they are read only for a step that uses them.
    used = _variables(config.team, request.step)
    fan_outs = [done for done in request.results.values() if isinstance(done, list) and "tasks" in used]
    stored = [result for results in fan_outs for result in results if result.item_snapshot]
    wanted = [config.root.input if "input" in used else None, *(one.item_snapshot for one in stored)]
    values = await reader.snapshot_values(wanted)
    for result in stored:
        result.item = values[result.item_snapshot]
    scope = {
        "input": values.get(config.root.input),
        # Of the run, not the execution, so that a rerun gives its tasks the same.
        "run": {
            "id": config.root.run_id,
            "started_at": run.created_at.isoformat(timespec="seconds"),
            "previous": await threads.previous_output(reader, config.root) if "run" in used else None,
        },
    }
    return await in_thread(lambda: _evaluate(config.team, request, scope))


def _variables(team: TeamSpec, step_id: str | None) -> set[str]:
    step = next((step for step in team.steps if step.id == step_id), None)
    return variables([step.when, step.for_each, step.key, step.input, step.attach] if step else team.output)


def _evaluate(team: TeamSpec, request: EvaluateStep, scope: dict[str, Json]) -> EvaluatedStep:
    steps = {step.id: step for step in team.steps}
    scope |= {"steps": {}, "tasks": {}}
    for name, done in request.results.items():
        if isinstance(done, StepResult) and steps[name].for_each is None:
            scope["steps"][name], scope["tasks"][name] = done.output, _task(done)
        else:
            each = done if isinstance(done, list) else []  # a skipped fan-out has no items
            scope["steps"][name], scope["tasks"][name] = [one.output for one in each], [_task(one) for one in each]
    if request.step is None:
        return EvaluatedStep(output=render(team.output, scope, where=f"{team.source}, output"))

    step = steps[request.step]
    where = f"{team.source}, step {step.id}"
    if not holds(step.when, scope, where=where):
        return EvaluatedStep(requests=[_request(step, step.id, None, skipped=True)])
    if step.for_each is None:
        return EvaluatedStep(requests=[_request(step, step.id, _given(step, scope, where))])
    items = render(step.for_each, scope, where=where)
    if not isinstance(items, list):
        raise RetinueError(f"{where}: `for_each` needs a list, and got {as_text(items)[:60]!r}.")
    if len(items) > MAX_ITEMS:
        raise RetinueError(f"{where}: `for_each` got {len(items):,} items, and takes {MAX_ITEMS:,}. Split the input.")
    requests = []
    for index, item in enumerate(items):
        inner, at = {**scope, "item": item, "index": index}, f"{where}, item {index}"
        label = index if step.key is None else as_text(render(step.key, inner, where=at))
        requests.append(_request(step, f"{step.id}.{label}", _given(step, inner, at)))
    return EvaluatedStep(requests=requests, items=items)


def _task(result: StepResult) -> dict[str, Json]:
    return {name: getattr(result, name) for name in _TASK_FIELDS}


def _given(step: StepSpec, scope: dict[str, Json], where: str) -> Json:
    """The input of a step's task, with its attachments."""
    value = render(step.input, scope, where=where)
    return with_attachments(as_text(value) if step.as_text else value, render(step.attach, scope, where=where))


def _request(step: StepSpec, key: str, given: Json, skipped: bool = False) -> TaskRequest:
    if step.waits and not skipped:
        given = given | {"about": about_digest(given["about"])}
    return TaskRequest(
        key=key,
        agent=step.agent,
        input=given,
        kind=step.waits or ("tool" if step.tool else "subagent"),
        step=step.id,
        review=step.review,
        skipped=skipped,
    )

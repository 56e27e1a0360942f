"""Says why a dry run did what it did with each task, and what it could not see."""

from collections.abc import Iterator

from retinue.definitions.project import Project
from retinue.inspection.views import Forecast
from retinue.journal.context import RunConfig
from retinue.storage import queries
from retinue.storage.rows import TaskRow
from retinue.storage.store import Transaction
from retinue.tasks.conditions import servers_of
from retinue.tasks.earlier_work import EarlierWork
from retinue.tasks.validity import NEW_DEFINITION, Validity
from retinue.types.config import ProjectConfig
from retinue.types.specs import GROUP_KINDS, SubagentSpec
from retinue.types.status import ENDINGS
from retinue.types.wording import first_few


async def explain_forecast(
    tx: Transaction, project: Project, config: ProjectConfig, run: RunConfig, source_root_id: str, *, is_complete: bool
) -> Forecast:
    """Reads the execution that a dry run has made. `is_complete` is whether its team got to its end."""
    validity = Validity(tx, project, config, run)
    tasks, earlier = await _tasks_of(tx, run.root.task_id), await _tasks_of(tx, source_root_id)
    to_run = [task for task in tasks if task.status == "pending" and task.kind not in GROUP_KINDS]
    replaced = [task for task in tasks if task.status == "succeeded" and task.key in run.options.outputs]
    reasons = await _reasons_to_run(tx, to_run, earlier) | {task.key: "an output was given" for task in replaced}
    left = await _left_tasks(tx, tasks) if run.options.focus else []
    reasons |= dict.fromkeys(left, "it did not succeed, and was not asked for")

    standing: list[tuple[EarlierWork, SubagentSpec]] = []
    reused = await validity.earlier.read([task for task in tasks if task.reused_from and task.kind not in GROUP_KINDS])
    for work in reused:
        spec = validity.spec_of(work)
        assert spec  # or it would not have been reused
        standing.append((work, spec))
        changed = await validity.change_of_conditions(work, spec)
        reasons[work.task.key] = (
            f"without --latest it does not count that {changed}"
            if changed
            else "it succeeded with the same definition and input"
        )

    undecided = await validity.earlier.read([] if is_complete else _not_reached(tasks, earlier))
    reusable: list[str] = []
    blocked: dict[str | None, str] = {}  # for a parent's id, the key of a child that must run
    for work in reversed(undecided):  # children first
        task, spec = work.task, validity.spec_of(work)
        objection = await validity.objection(work, spec) if spec and spec.digest == task.version else NEW_DEFINITION
        if not objection and task.task_id in blocked:
            objection = f"its child {blocked[task.task_id]} does"
        if spec and not objection:
            reasons[task.key] = "it is reused if it gets the same input, and its children and artifacts hold"
            reusable.insert(0, task.key)
            standing.append((work, spec))
        else:
            reasons[task.key] = f"it runs if it is reached, since {objection}"
            blocked[task.parent_id] = task.key

    return Forecast(
        reused=[work.task.key for work in reused],
        replaced=[task.key for task in replaced],
        to_run=[task.key for task in to_run],
        left=left,
        undecided=[work.task.key for work in undecided],
        reusable=reusable,
        reasons=reasons,
        unseen=list(_unseen(project, run, standing, runs_some=bool(to_run))),
    )


async def _tasks_of(tx: Transaction, root_id: str) -> list[TaskRow]:
    return [task for task in await queries.tasks.subtrees(tx, [root_id]) if task.parent_id]


async def _left_tasks(tx: Transaction, tasks: list[TaskRow]) -> list[str]:
    ended = [task.task_id for task in tasks if task.error]
    events = await queries.tasks.events(tx, ended, list(set(ENDINGS.values())))
    left = {event.task_id for event in events if "left_from" in tx.event_body(event)[1]}
    return [task.key for task in tasks if task.task_id in left]


async def _reasons_to_run(tx: Transaction, to_run: list[TaskRow], earlier: list[TaskRow]) -> dict[str, str]:
    """A task with a predecessor has its reason on record. Any other is compared with the one that had its key."""
    events = await queries.tasks.events(tx, [task.task_id for task in to_run], ["subagent_dispatched"])
    recorded = {event.task_id: tx.event_body(event)[1].get("not_reused") for event in events}
    by_key = {task.key: task for task in earlier}
    return {task.key: recorded[task.task_id] or _difference(task, by_key.get(task.key)) for task in to_run}


def _difference(task: TaskRow, namesake: TaskRow | None) -> str:
    if namesake is None or namesake.error_type == "skipped":
        return "it has not run before"
    if task.version != namesake.version:
        return NEW_DEFINITION
    if task.input != namesake.input:
        return "its input is new"
    if task.definition != namesake.definition:
        return "its review option has changed"
    return "it repeats another task with the same input"


def _not_reached(tasks: list[TaskRow], earlier: list[TaskRow]) -> list[TaskRow]:
    """Those of the earlier tasks that may still come. A step that has its tasks gets no more, except in a loop."""
    keys, loops = {task.key for task in tasks}, {task.task_id for task in tasks if task.kind == "loop"}
    steps = {_step_of(task) for task in tasks if task.step and task.parent_id not in loops}
    statuses = {task.identity: task.status for task in tasks}
    open_parents, found = {task.root_id for task in earlier}, []
    for task in earlier:
        is_settled = task.identity in statuses or task.key in keys or _step_of(task) in steps
        if task.parent_id in open_parents and not is_settled:
            found.append(task)
            open_parents.add(task.task_id)
        elif statuses.get(task.identity) in ("pending", "running"):
            open_parents.add(task.task_id)
    return [task for task in found if task.kind not in GROUP_KINDS]


def _step_of(task: TaskRow) -> tuple[str, str | None]:
    return task.key.rpartition("/")[0], task.step


def _unseen(
    project: Project, run: RunConfig, standing: list[tuple[EarlierWork, SubagentSpec]], *, runs_some: bool
) -> Iterator[str]:
    """Only what bears on these tasks. Each line goes on from "It cannot see"."""
    calls = [call for work, _ in standing for call in work.calls]
    dependencies = [(work.task.key, found) for work, spec in standing for found in work.of_all(spec, project)]
    of_code = [
        (key, found)
        for key, found in dependencies
        if found.key == "code" or found.key.startswith("program:") or found.key.removeprefix("tool:") in project.tools
    ]
    if reads := [call.name for call in calls if call.effect == "read"]:
        yield f"whether what was read by {first_few(reads)} has changed. --refresh reads it again."
    if servers := [name for _, spec in standing for name in servers_of(spec)]:
        yield f"changes within MCP server {first_few(servers)}, or in the variables that its settings name."
    if of_code:
        yield "changes in the installed packages, environment variables and data files that code uses."
    if unrecorded := [key for key, found in of_code if None in found.values]:
        yield (
            f"changes in the code that ran for {first_few(unrecorded)}, which an older Retinue did not record. "
            "`retinue fail RUN KEY` has a task done afresh."
        )
    if models := [work.task.model for work, _ in standing if any(call.kind == "model" for call in work.calls)]:
        yield f"whether {first_few(models)} is still the same model behind its name."
    if runs_some:
        yield "what the tasks that run will give, which tasks follow from that, and which of their calls need a review."
    if project.staleness():
        yield "the Python files that changed after this process started. Restart it."
    elif run.options.latest_at and (of_code or runs_some):
        yield "whether the workers have today's code. Each keeps what it loaded when it started."

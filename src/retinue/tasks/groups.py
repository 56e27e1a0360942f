"""The record of a sub-team, a group or a loop: a task with no attempts, whose body `orchestration/groups.py` runs."""

from retinue.definitions.project import Project
from retinue.definitions.signatures import BadInput
from retinue.journal.context import RunConfig
from retinue.storage import queries
from retinue.storage.change import Change, TooLarge
from retinue.storage.merging import MergeConflict
from retinue.storage.results import task_results
from retinue.storage.rows import TaskRow
from retinue.storage.runs import end_tasks
from retinue.storage.store import Transaction
from retinue.storage.versions import END, START, version_row, versions_at
from retinue.tasks.launch import plan_of, step_orders
from retinue.tasks.run_files import files_within
from retinue.types.errors import RetinueError
from retinue.types.messages import EndGroup, GroupScope, Plan, TaskRequest, TaskResult
from retinue.types.specs import MAX_NESTING, TeamSpec
from retinue.types.status import OPEN
from retinue.types.values import Json

TOO_DEEP = "too_deep"
"""The error type of a group that is past `MAX_NESTING`."""


def group_plan(team: TeamSpec, task: TaskRow, request: TaskRequest) -> Plan:
    """What a workflow needs to run the body of that task, which `team` has asked for."""
    scope = (request.scope or GroupScope()).model_copy(update={"trial": task.options})
    if group := team.group_at(scope.groups):
        return Plan(
            root_id=task.root_id,
            concurrency=team.concurrency,
            heartbeat=0,
            files=request.files,
            steps=step_orders(group.steps),
            output_needs=group.output_needs,
            scope=scope if scope.index is None else scope.model_copy(update={"item": task.input}),
        )
    plan = plan_of(team.sub_team(task.agent), task.root_id, 0)
    plan.scope = scope.model_copy(update={"team": task.agent, "input": task.input})
    plan.input = request.input if plan.function else None
    plan.files = request.files
    return plan


def refusal_of(project: Project, run: RunConfig, task: TaskRow, input: Json, nesting: int) -> tuple[str, str] | None:
    """The type and the message of the error for a group that cannot start. `nesting` groups are above it."""
    if nesting >= MAX_NESTING:
        return TOO_DEEP, (
            f"It is inside {MAX_NESTING} sub-teams, groups and loops, which is the most. "
            "Have a team that calls itself stop sooner, or use `repeat`."
        )
    if task.kind == "team":
        team = run.team.sub_team(task.agent)
        if team.workdir and not run.options.frozen_source:
            return "invalid_team", f"Team {team.name} works on its caller's files. Give the run's team a `workdir`."
        try:
            project.check_input(team, input)
        except BadInput as error:
            return type(error).__name__, str(error)
    return None


async def start_group(tx: Transaction, task_id: str) -> TaskRow:
    """Gives the row of a group that asks for tasks. It counts as running from its first ones on."""
    task = await tx.task(task_id)
    if task.status not in OPEN:
        raise RetinueError(f"Task {task.key} has ended.")
    if task.status == "pending":
        await tx.apply(tx.change(task).set_status("running", "task_started"))
    return task


async def end_group(tx: Transaction, run: RunConfig, ending: EndGroup) -> TaskResult:
    """Ends a group and all below it, unless it has ended. Gives its result on record, which needs no output twice."""
    task, result = await tx.task(ending.task_id), ending.result
    if task.status in OPEN:
        children = await queries.tasks.children(tx, task.task_id)
        if still_open := [child.task_id for child in children if child.status in OPEN]:
            await end_tasks(tx, await queries.tasks.subtrees(tx, still_open), "cancelled", f"{task.key} ended first.")
        change = tx.change(task)
        if result.status == "succeeded":
            try:
                files = await _files_changed(tx, run, task)
                await _succeed(tx, run, change, result, children)
            except (TooLarge, MergeConflict) as error:
                change.fail("failed", change.error_ref(type(error).__name__, str(error)))
            else:
                await tx.apply(change.call(version_row(END, files)) if files else change)
                return TaskResult(status="succeeded", files=files)
        else:
            cause = change.error_ref(result.error_type or result.status, result.error or "", ending.traceback)
            change.fail(result.status, cause, rounds=result.rounds)
        await tx.apply(change)
    [recorded] = await task_results(tx, [await tx.task(ending.task_id)])
    return recorded.model_copy(update={"rounds": result.rounds, "exhausted": result.exhausted})


async def _files_changed(tx: Transaction, run: RunConfig, task: TaskRow) -> str | None:
    """The version that a group leaves, unless it is the one that it started from."""
    end = await files_within(tx, run, task)
    return None if end is None or end in (await versions_at(tx, START, [task.task_id])).values() else end


async def _succeed(
    tx: Transaction, run: RunConfig, change: Change, result: TaskResult, children: list[TaskRow]
) -> None:
    """A group that did no new work and came to the same output counts as reused."""
    output = change.snapshot_ref(result.output)
    change.set(output=output["snapshot"])
    if result.exhausted:
        warning = exhaustion(result.rounds)
        change.set(reasoning=change.store_snapshot(warning)).event("task_warned", reasoning=warning)
    if all(child.reused_from or child.status == "skipped" for child in children):
        for before in await run.predecessors(tx, [change.task.identity]):
            if (before.status, before.output) == ("succeeded", output["snapshot"]):
                origin = before.reused_from or before.task_id
                change.set(reused_from=origin).set_status(
                    "succeeded", "task_reused", output=output, origin=origin, origin_run=before.run_id
                )
                return
    change.set_status("succeeded", "task_succeeded", output=output, rounds=result.rounds)


def exhaustion(rounds: int | None) -> str:
    """Says that a loop has used up its rounds."""
    return f"Its `until` did not hold after {rounds} round{'s' * (rounds != 1)}, which is its `max`."

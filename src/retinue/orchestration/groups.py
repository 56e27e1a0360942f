"""Runs a body: a Python team's function, or a list of steps. The run's own team has one, and so has each *group*.

Sub-teams, groups and loops are all groups here. A group is a task with no activity: its body runs as workflow code,
with a dispatcher of its own, and the tasks that it asks for are its children.
"""

import asyncio
import importlib
import traceback
from typing import NoReturn

from temporalio import workflow
from temporalio.exceptions import ApplicationError
from temporalio.workflow import SandboxImportNotificationPolicy

from retinue.definitions.tools import ROUTE, Tool
from retinue.orchestration.dispatcher import WorkflowDispatcher
from retinue.orchestration.fan_out import FanOutRunner
from retinue.orchestration.local_activity import run_local_activity
from retinue.orchestration.run import Run
from retinue.orchestration.slots import GroupSlots, Slots
from retinue.orchestration.steps import run_steps
from retinue.orchestration.submitter import Dispatcher
from retinue.types.errors import RetinueError, TaskFailed
from retinue.types.messages import MERGE_CONFLICT, REFUSED, SHARD_MARK, CreatedTask, EndGroup, Plan, TaskResult
from retinue.types.values import Json, to_json


async def run_body(run_id: str, dispatcher: Dispatcher, plan: Plan, team_input: Json) -> TaskResult:
    """Runs a Python team's function, or the steps of a team file or a group, and returns the result."""
    if not (plan.module and plan.function):
        return await run_steps(dispatcher, plan)
    # Only the plan names the module, so it cannot be imported before the workflow starts.
    with workflow.unsafe.sandbox_import_notification_policy(SandboxImportNotificationPolicy.SILENT):
        team = getattr(importlib.import_module(plan.module), plan.function)
    ROUTE.set(_refuse_tool)
    run = Run(run_id, dispatcher, team_input, plan)
    output = await team._signature.call_with_input(run, team_input, f"The input of team {team.name}")()
    return TaskResult(status="succeeded", output=to_json(output))


def _refuse_tool(tool: Tool, arguments: dict[str, Json]) -> NoReturn:
    raise RetinueError(
        f"A team's own code is replayed, so it cannot call {tool.name} directly. "
        f"Write `await run.call({tool.name}, {{...}})`, with the arguments by name."
    )


async def run_group(runner: FanOutRunner, task: CreatedTask, slots: Slots) -> TaskResult:
    """Runs a group's body until it and its started tasks have ended, and records how it ended."""
    plan, run_id = task.plan, workflow.info().workflow_id.partition(SHARD_MARK)[0]
    assert plan
    dispatcher = WorkflowDispatcher(plan.root_id, runner, GroupSlots(plan.concurrency, slots), task)
    # The body runs in an asyncio task of its own, so that its code cannot swallow a cancel.
    body = asyncio.create_task(run_body(run_id, dispatcher, plan, plan.input))
    ended = asyncio.Event()
    body.add_done_callback(lambda _: ended.set())
    try:
        await ended.wait()
        dispatcher.stop()
        if dispatcher.active_fan_outs:
            await workflow.wait_condition(lambda: not dispatcher.active_fan_outs)
    except asyncio.CancelledError:
        dispatcher.closing = True
        body.cancel()
        raise

    result, trace = outcome_of(body)
    ending = EndGroup(root_id=plan.root_id, task_id=task.job.task_id, result=result, traceback=trace)
    recorded = await run_local_activity("end_group", ending, TaskResult)
    result.files = recorded.files
    return result if recorded.status == result.status == "succeeded" else recorded


def outcome_of(body: "asyncio.Task[TaskResult]") -> tuple[TaskResult, str | None]:
    """How a body has ended, with a traceback unless it was by a failed task or a refusal, whose message says all."""
    if body.cancelled():
        return TaskResult(status="cancelled", error_type="cancelled", error="Cancelled by its own code."), None
    if (error := body.exception()) is None:
        return body.result(), None
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    trace: str | None = None
    if isinstance(error, TaskFailed):
        error_type, message = "task_failed", str(error)
    elif isinstance(error, ApplicationError) and error.type == REFUSED:
        error_type, message = "invalid_team", error.message
    elif isinstance(error, ApplicationError) and error.type == MERGE_CONFLICT:
        error_type, message = MERGE_CONFLICT, error.message
    else:
        error_type = type(error).__name__
        message = str(error) if isinstance(error, RetinueError) else f"{error_type}: {error}"
        with workflow.unsafe.sandbox_unrestricted():  # formatting reads the source files
            trace = "".join(traceback.format_exception(error))
    return TaskResult(status="failed", error_type=error_type, error=message), trace

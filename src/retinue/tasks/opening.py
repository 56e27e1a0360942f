"""Connects a workflow that has just started with its execution on record, which it creates if no client has."""

from contextlib import suppress
from datetime import timedelta

from temporalio import activity

from retinue.storage import queries
from retinue.storage.rows import TaskRow
from retinue.storage.runs import NewExecution, add_execution, close_execution
from retinue.storage.store import Transaction
from retinue.tasks.control_requests import record_refusal
from retinue.tasks.launch import NOT_STARTED, Launch, prepare
from retinue.tasks.runtime import Runtime
from retinue.types.errors import RetinueError
from retinue.types.labels import checked_labels
from retinue.types.messages import CloseRun, OpenRun, RunOptions
from retinue.types.specs import TeamSpec
from retinue.types.values import storable


async def open_execution(tx: Transaction, runtime: Runtime, run_id: str, request: OpenRun) -> TaskRow | RetinueError:
    """Gives the execution's root. A refusal is returned and not raised, so that its record is committed."""
    temporal_run_id = activity.info().workflow_run_id or ""
    if root_id := await queries.runs.root_of_execution(tx, temporal_run_id):
        return await tx.task(root_id)
    run = await queries.runs.get(tx, run_id)
    if run and run.root_id == request.start.root_id and not await queries.runs.execution_of(tx, run.root_id):
        root = await tx.task(run.root_id)  # Retinue's client has put it on record
    else:
        if request.input_snapshot:
            request.input = await tx.snapshot_value(request.input_snapshot)
        if run:
            await _check_is_current(run_id, temporal_run_id)
            # Temporal allows one open workflow an id, so the one before has ended.
            reason = "Its workflow was terminated or reset in Temporal."
            await close_execution(tx, CloseRun(root_id=run.root_id, status="cancelled", error=reason))
        try:
            async with tx.connection.transaction():
                root = await _add_execution(tx, runtime, run_id, request)
        except RetinueError as error:
            await _record_refused_start(tx, run_id, request, error)
            return error
    await queries.runs.add_execution(tx, temporal_run_id, root.task_id, run_id)
    if root.status == "pending":
        about = {"temporal_run_id": temporal_run_id, "warning": runtime.project.staleness() or None}
        await tx.apply(tx.change(root).set_status("running", "run_started", **about))
    return root


async def _check_is_current(run_id: str, temporal_run_id: str) -> None:
    """A worker that wakes from a freeze may still be opening a workflow whose id has since gone to a rerun."""
    current = await activity.client().get_workflow_handle(run_id).describe(rpc_timeout=timedelta(seconds=5))
    if current.run_id != temporal_run_id:
        raise RetinueError("This workflow has been replaced by another with the same id.")


async def _add_execution(tx: Transaction, runtime: Runtime, run_id: str, request: OpenRun) -> TaskRow:
    start = request.start
    bodies = await tx.snapshot_bytes(start.files.values())
    launch = Launch(
        run_id=run_id, team=request.team, input=request.input, options=start.options, schedule=start.schedule
    )
    launch.thread = start.thread
    launch.options.labels = _given_labels(request)
    launch.artifacts = {name: bodies[content] for name, content in start.files.items()}
    new = await prepare(tx, runtime.project, runtime.settings, launch)
    new.task_queue = activity.info().task_queue
    return await add_execution(tx, new, runtime.settings.config.max_open_runs)


def _given_labels(request: OpenRun) -> dict[str, str]:
    return checked_labels({} if request.labels is None else request.labels) | checked_labels(
        request.start.options.labels
    )


async def _record_refused_start(tx: Transaction, run_id: str, request: OpenRun, error: RetinueError) -> None:
    run = await queries.runs.get(tx, run_id)
    if run and run.error_type != NOT_STARTED:
        await record_refusal(tx, await tx.task(run.root_id), "start", str(error))
        return
    team, queue = TeamSpec(name=storable(request.team)), activity.info().task_queue
    new = NewExecution(run_id=run_id, team=team, input=request.input, options=RunOptions(), task_queue=queue)
    new.schedule = request.start.schedule
    with suppress(RetinueError):  # the labels may be what was refused
        new.labels = {name: value for name, value in _given_labels(request).items() if value}
    root = await add_execution(tx, new, max_open_runs=2**62)
    await close_execution(tx, CloseRun(root_id=root.task_id, status="failed", error_type=NOT_STARTED, error=str(error)))

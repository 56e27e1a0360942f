"""Clean-up that needs Temporal: deleting a forgotten run's histories, and releasing abandoned snapshots."""

import json
from contextlib import suppress

from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.workflowservice.v1 import DeleteWorkflowExecutionRequest
from temporalio.client import Client, WorkflowExecutionStatus

from retinue.integrity.temporal_requests import RPC_TIMEOUT, Connect, describe_workflow, list_workflows, none_if_missing
from retinue.storage import queries
from retinue.storage.queries.histories import HistoryId
from retinue.storage.rows import RunRow
from retinue.storage.runs import SCHEDULE_PREFIX
from retinue.storage.store import Reader, Store
from retinue.types.errors import RetinueError
from retinue.types.messages import SHARD_MARK


async def delete_histories(temporal: Client, reader: Reader, run: RunRow) -> int:
    """Asks Temporal to delete all of a run's histories, and returns how many there were.

    That includes those that the database never listed: of refused starts, and of shards that were stopped at once.
    """
    histories = set(await queries.histories.of_run(reader, run.run_id))
    candidates = await list_workflows(temporal, f"WorkflowId = {_quoted(run.run_id)}")
    candidates += await list_workflows(temporal, f"WorkflowId STARTS_WITH {_quoted(run.run_id + SHARD_MARK)}")
    for workflow in filter(None, [*candidates, await describe_workflow(temporal, run.run_id)]):
        is_ours = workflow.id.partition(SHARD_MARK)[0] == run.run_id and workflow.task_queue == run.task_queue
        if is_ours and (workflow.close_time is None or workflow.close_time >= run.created_at):
            histories.add(HistoryId(workflow.id, workflow.run_id))
    deleted = 0
    for history in histories:
        request = DeleteWorkflowExecutionRequest(
            namespace=temporal.namespace,
            workflow_execution=WorkflowExecution(workflow_id=history.workflow_id, run_id=history.temporal_run_id),
        )
        deletion = temporal.workflow_service.delete_workflow_execution(request, retry=True, timeout=RPC_TIMEOUT)
        deleted += await none_if_missing(deletion) is not None
    return deleted


async def release_abandoned_snapshots(connect: Connect, store: Store) -> None:
    """Releases the snapshots of schedules that were removed, and of workflows that ended without becoming a run."""
    for holder in await _abandoned_holders(connect, store):
        await queries.erasures.release_snapshots(store, holder, [])


async def _abandoned_holders(connect: Connect, reader: Reader) -> list[str]:
    holders = await queries.erasures.holders_without_run(reader)
    if not holders or (newest := await queries.histories.newest(reader)) is None:
        return []
    with suppress(RetinueError):  # Temporal cannot be reached, so leave them to a later call
        temporal = await connect()
        # On the wrong server or namespace every schedule would seem removed, so first look for a workflow of ours.
        if await describe_workflow(temporal, newest.workflow_id, newest.temporal_run_id):
            return [holder for holder in holders if not await _is_in_use(temporal, holder)]
    return []


async def _is_in_use(temporal: Client, holder: str) -> bool:
    if not holder.startswith(SCHEDULE_PREFIX):
        workflow = await describe_workflow(temporal, holder)
        return bool(workflow and workflow.status == WorkflowExecutionStatus.RUNNING)
    name = holder.removeprefix(SCHEDULE_PREFIX)
    if await none_if_missing(temporal.get_schedule_handle(name).describe(rpc_timeout=RPC_TIMEOUT)):
        return True
    # A workflow that the schedule started before it was removed may still wait for a worker, and will need the files.
    query = f"TemporalScheduledById = {_quoted(name)} AND ExecutionStatus = 'Running'"
    return bool(await list_workflows(temporal, query))


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)

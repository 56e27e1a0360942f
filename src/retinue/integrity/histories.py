"""A run's histories in Temporal: what they witness, and deleting them."""

import json
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from datetime import timedelta
from typing import Any, TypeVar

from temporalio.api.common.v1 import Payload, WorkflowExecution
from temporalio.api.history.v1 import HistoryEvent
from temporalio.api.workflowservice.v1 import DeleteWorkflowExecutionRequest
from temporalio.client import Client, WorkflowExecutionStatus
from temporalio.service import RPCError, RPCStatusCode

from retinue.integrity.verdict import Testimony
from retinue.storage.rows import RunRow
from retinue.storage.store import Reader
from retinue.types.errors import RetinueError
from retinue.types.messages import SHARD_MARK
from retinue.types.values import Json, decode

T = TypeVar("T")

SCHEDULE_MARK = "schedule:"
"""A schedule's files are held under this mark and its name."""

_PATIENCE = timedelta(seconds=15)


async def _if_found(request: Awaitable[T]) -> T | None:
    try:
        return await request
    except RPCError as error:
        if error.status in (RPCStatusCode.NOT_FOUND, RPCStatusCode.INVALID_ARGUMENT):
            return None
        raise RetinueError(f"Temporal did not answer: {error.message[:200]}.") from None


async def _describe(temporal: Client, workflow_id: str, execution: str | None = None) -> Any:
    handle = temporal.get_workflow_handle(workflow_id, run_id=execution)
    return await _if_found(handle.describe(rpc_timeout=_PATIENCE))


async def _listed(temporal: Client, query: str) -> list[Any]:
    async def listing() -> list[Any]:
        return [found async for found in temporal.list_workflows(query, rpc_timeout=_PATIENCE)]

    return await _if_found(listing()) or []


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


class _History:
    """The heads in one workflow's history."""

    def __init__(self, temporal: Client) -> None:
        self.root_id: str | None = None
        self.heads: list[tuple[str, str]] = []
        self.children: list[tuple[str, str]] = []
        self.unreadable = 0
        self._temporal = temporal
        self._tasks: dict[int, str] = {}

    async def read(self, workflow_id: str, execution: str) -> bool:
        handle = self._temporal.get_workflow_handle(workflow_id, run_id=execution)
        async for event in handle.fetch_history_events(rpc_timeout=_PATIENCE):
            await self._note(event)
        return True

    async def _value(self, payloads: Sequence[Payload]) -> dict[str, Json]:
        codec = self._temporal.data_converter.payload_codec
        assert codec
        try:
            value = decode((await codec.decode(payloads[:1]))[0].data) if payloads else {}
        except (RetinueError, ValueError):
            self.unreadable += 1
            return {}
        return value if isinstance(value, dict) else {}

    async def _note(self, event: HistoryEvent) -> None:
        kind = event.WhichOneof("attributes") or ""
        about = getattr(event, kind, None)
        match kind.removesuffix("_event_attributes"), about:
            case "activity_task_scheduled", scheduled if scheduled:
                self._tasks[event.event_id] = (await self._value(scheduled.input.payloads)).get("task_id", "")
            case "activity_task_started", started if started:
                await self._head(started, started.last_failure.application_failure_info.details.payloads)
            case "activity_task_failed", failed if failed:
                await self._head(failed, failed.failure.application_failure_info.details.payloads)
            case "activity_task_completed", completed if completed:
                await self._head(completed, completed.result.payloads)
            case "child_workflow_execution_started", child if child:
                if SHARD_MARK in child.workflow_execution.workflow_id:
                    self.children.append((child.workflow_execution.workflow_id, child.workflow_execution.run_id))
            case "marker_recorded", marker if marker and marker.marker_name == "core_local_activity":
                name = decode(marker.details["data"].payloads[0].data)["activity_type"]
                if name == "retinue.open":
                    self.root_id = (await self._value(marker.details["result"].payloads)).get("root_id")
                elif name == "retinue.close":
                    seal = (await self._value(marker.details["result"].payloads)).get("seal")
                    self.heads += [(self.root_id, seal)] if seal and self.root_id else []

    async def _head(self, about: Any, payloads: Sequence[Payload]) -> None:
        if (task_id := self._tasks.get(about.scheduled_event_id)) and (
            head := (await self._value(payloads)).get("head")
        ):
            self.heads.append((task_id, head))


async def testimony_of(connect: Callable[[], Awaitable[Client]], reader: Reader, run: RunRow) -> Testimony:
    """Read this before the rows: whatever Temporal knows by then, the database must have."""
    testimony = Testimony()
    try:
        await _hear(await connect(), reader, run, testimony)
    except RetinueError as error:
        testimony.gaps.append(str(error))
    return testimony


async def _hear(temporal: Client, reader: Reader, run: RunRow, testimony: Testimony) -> None:
    # The database's list of executions is not trusted to be whole: Temporal is asked for the latest, and for shards.
    run_id = run.run_id
    latest = await _describe(temporal, run_id)
    listed = dict.fromkeys(await _executions(reader, run_id))
    queue = list(listed | ({(run_id, latest.run_id): None} if latest else {}))
    queued, gone, unreadable = set(queue), 0, 0
    for execution in queue:
        history = _History(temporal)
        if not await _if_found(history.read(*execution)):
            gone += 1
            continue
        if execution not in listed and execution[0] == run_id:
            known = history.root_id and await reader.tasks("tasks.get", [history.root_id])
            if not known:  # it was refused, or is an older run of the same id, or was removed from the record
                if history.root_id and latest.start_time > run.created_at and latest.task_queue == run.task_queue:
                    testimony.lacking.append(latest.run_id)
                continue
        testimony.heads += history.heads
        unreadable += history.unreadable
        queue += [child for child in history.children if child not in queued]
        queued.update(history.children)
    if gone:
        testimony.gaps.append(f"Temporal no longer has {gone} of this run's {max(len(listed), gone)} histories.")
    if unreadable:
        testimony.gaps.append(f"{unreadable:,} values in Temporal's history could not be read.")


async def _executions(reader: Reader, run_id: str) -> list[tuple[str, str]]:
    return [(row["workflow_id"], row["temporal_run_id"]) for row in await reader.fetch("keeping.executions", run_id)]


async def delete_histories(temporal: Client, reader: Reader, run: RunRow) -> int:
    """Those on record, and those that never got there: refused starts, and shards that were stopped at once."""
    run_id = run.run_id
    doomed = set(await _executions(reader, run_id))
    found = await _listed(temporal, f"WorkflowId = {_quoted(run_id)}")
    found += await _listed(temporal, f"WorkflowId STARTS_WITH {_quoted(run_id + SHARD_MARK)}")
    for one in filter(None, [*found, await _describe(temporal, run_id)]):
        ours = one.id.partition(SHARD_MARK)[0] == run_id and one.task_queue == run.task_queue
        if ours and (one.close_time is None or one.close_time >= run.created_at):
            doomed.add((one.id, one.run_id))
    deleted = 0
    for workflow_id, execution in doomed:
        request = DeleteWorkflowExecutionRequest(
            namespace=temporal.namespace,
            workflow_execution=WorkflowExecution(workflow_id=workflow_id, run_id=execution),
        )
        deleting = temporal.workflow_service.delete_workflow_execution(request, retry=True, timeout=_PATIENCE)
        deleted += await _if_found(deleting) is not None
    return deleted


async def abandoned(connect: Callable[[], Awaitable[Client]], reader: Reader) -> list[str]:
    """Holders of snapshots that will never use them: removed schedules, and workflows that never became a run."""
    holders = [run_id for (run_id,) in await reader.fetch("erasing.ownerless")]
    newest = await reader.one("erasing.newest_execution") if holders else None
    with suppress(RetinueError):  # Temporal is away, and a later call finds them
        # To the wrong server, or the wrong namespace, every schedule would seem removed.
        if newest and await _describe(temporal := await connect(), newest["workflow_id"], newest["temporal_run_id"]):
            return [holder for holder in holders if not await _in_use(temporal, holder)]
    return []


async def _in_use(temporal: Client, holder: str) -> bool:
    if not holder.startswith(SCHEDULE_MARK):
        workflow = await _describe(temporal, holder)
        return bool(workflow and workflow.status == WorkflowExecutionStatus.RUNNING)
    name = holder.removeprefix(SCHEDULE_MARK)
    if await _if_found(temporal.get_schedule_handle(name).describe(rpc_timeout=_PATIENCE)):
        return True
    # A firing that no worker has taken up still needs the files.
    return bool(await _listed(temporal, f"TemporalScheduledById = {_quoted(name)} AND ExecutionStatus = 'Running'"))

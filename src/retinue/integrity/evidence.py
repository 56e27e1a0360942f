"""Reads the hashes that a run's activities returned to Temporal, which `verify` compares with the database."""

from collections.abc import Sequence

from temporalio.api.common.v1 import Payload
from temporalio.api.history.v1 import HistoryEvent
from temporalio.client import Client

from retinue.integrity.temporal_requests import RPC_TIMEOUT, Connect, describe_workflow, none_if_missing
from retinue.integrity.verification import HistoryEvidence
from retinue.storage import queries
from retinue.storage.queries.histories import HistoryId
from retinue.storage.rows import RunRow
from retinue.storage.store import Reader
from retinue.types.errors import RetinueError
from retinue.types.messages import SHARD_MARK
from retinue.types.values import Json, decode


class _History:
    """Collects the heads of hash chains, and the shards, from one workflow's history."""

    def __init__(self, temporal: Client) -> None:
        self.root_id: str | None = None
        self.heads: list[tuple[str, str]] = []
        self.shards: list[HistoryId] = []
        self.unreadable = 0
        self._temporal = temporal
        self._task_ids: dict[int, str] = {}
        """By the id of the history event that scheduled the task's activity."""

    async def read(self, history_id: HistoryId) -> bool:
        handle = self._temporal.get_workflow_handle(history_id.workflow_id, run_id=history_id.temporal_run_id)
        async for event in handle.fetch_history_events(rpc_timeout=RPC_TIMEOUT):
            await self._read_event(event)
        return True

    async def _decode(self, payloads: Sequence[Payload]) -> dict[str, Json]:
        codec = self._temporal.data_converter.payload_codec
        assert codec
        try:
            value = decode((await codec.decode(payloads[:1]))[0].data) if payloads else {}
        except (RetinueError, ValueError):
            self.unreadable += 1
            return {}
        return value if isinstance(value, dict) else {}

    async def _read_event(self, event: HistoryEvent) -> None:
        kind = event.WhichOneof("attributes") or ""
        attributes = getattr(event, kind, None)
        match kind.removesuffix("_event_attributes"), attributes:
            case "activity_task_scheduled", scheduled if scheduled:
                self._task_ids[event.event_id] = (await self._decode(scheduled.input.payloads)).get("task_id", "")
            case "activity_task_started", started if started:
                await self._add_head(
                    started.scheduled_event_id, started.last_failure.application_failure_info.details.payloads
                )
            case "activity_task_failed", failed if failed:
                await self._add_head(
                    failed.scheduled_event_id, failed.failure.application_failure_info.details.payloads
                )
            case "activity_task_completed", completed if completed:
                await self._add_head(completed.scheduled_event_id, completed.result.payloads)
            case "child_workflow_execution_started", child if child:
                if SHARD_MARK in child.workflow_execution.workflow_id:
                    self.shards.append(HistoryId(child.workflow_execution.workflow_id, child.workflow_execution.run_id))
            case "marker_recorded", marker if marker and marker.marker_name == "core_local_activity":
                name = decode(marker.details["data"].payloads[0].data)["activity_type"]
                if name == "retinue.open":
                    self.root_id = (await self._decode(marker.details["result"].payloads)).get("root_id")
                elif name == "retinue.close":
                    seal = (await self._decode(marker.details["result"].payloads)).get("seal")
                    self.heads += [(self.root_id, seal)] if seal and self.root_id else []

    async def _add_head(self, scheduled_event_id: int, payloads: Sequence[Payload]) -> None:
        if (task_id := self._task_ids.get(scheduled_event_id)) and (head := (await self._decode(payloads)).get("head")):
            self.heads.append((task_id, head))


async def read_evidence(connect: Connect, reader: Reader, run: RunRow) -> HistoryEvidence:
    """Gathers what Temporal's histories hold about a run. If Temporal cannot be reached, the result says so.

    Call this before reading the rows: whatever Temporal knows by then, the database must already have.
    """
    evidence = HistoryEvidence()
    try:
        await _read_histories(await connect(), reader, run, evidence)
    except RetinueError as error:
        evidence.gaps.append(str(error))
    return evidence


async def _read_histories(temporal: Client, reader: Reader, run: RunRow, evidence: HistoryEvidence) -> None:
    # Someone may have removed executions from the database's list. So Temporal is also asked for the latest one, and
    # each history is searched for its shards.
    latest = await describe_workflow(temporal, run.run_id)
    listed = dict.fromkeys(await queries.histories.of_run(reader, run.run_id))
    queue = list(listed | ({HistoryId(run.run_id, latest.run_id): None} if latest else {}))
    queued, expired, unreadable = set(queue), 0, 0
    for history_id in queue:
        history = _History(temporal)
        if not await none_if_missing(history.read(history_id)):
            expired += 1
            continue
        is_unlisted = history_id not in listed and history_id.workflow_id == run.run_id
        if is_unlisted and not (history.root_id and await queries.tasks.get(reader, [history.root_id])):
            # Its start was refused, or it is of an older run with the same id, or its rows were removed.
            if (
                history.root_id
                and latest
                and latest.start_time > run.created_at
                and latest.task_queue == run.task_queue
            ):
                evidence.unlisted_executions.append(latest.run_id)
            continue
        evidence.heads += history.heads
        unreadable += history.unreadable
        queue += [shard for shard in history.shards if shard not in queued]
        queued.update(history.shards)
    if expired:
        evidence.gaps.append(f"Temporal no longer has {expired} of this run's {max(len(listed), expired)} histories.")
    if unreadable:
        evidence.gaps.append(f"{unreadable:,} values in Temporal's history could not be read.")

"""The workflow of every team. It is dynamic, so its type is the team's name and a new team file needs no restart."""

import asyncio
from collections.abc import Sequence
from typing import Any

from pydantic import ValidationError
from temporalio import workflow
from temporalio.common import RawValue
from temporalio.exceptions import ApplicationError, FailureError
from temporalio.workflow import HandlerUnfinishedPolicy

from retinue.orchestration.dispatcher import WorkflowDispatcher
from retinue.orchestration.fan_out import REPORT_SIGNAL, FanOutRunner
from retinue.orchestration.groups import outcome_of, run_body, run_group
from retinue.orchestration.local_activity import LocalQueue, run_local_activity
from retinue.types.labels import MEMO_KEY
from retinue.types.messages import (
    NOTICE_SIGNAL,
    REFUSED,
    SNAPSHOT_METADATA,
    ClosedRun,
    CloseRun,
    ControlRequest,
    Decided,
    Notice,
    OpenRun,
    Plan,
    Progress,
    ShardReport,
    StartArguments,
    TaskResult,
)
from retinue.types.status import Status
from retinue.types.values import Json
from retinue.types.waits import WAIT_ID_PREFIX

_UNREADABLE = "a payload that is not JSON"


def _decode(raw: RawValue, type_hint: Any = None) -> Any:
    """Decodes a payload that any Temporal client may have sent.

    A bad one raises `ValueError`, which callers handle. Any other error would fail the workflow task, again and again.
    """
    try:
        return workflow.payload_converter().from_payload(raw.payload, type_hint)
    except (RuntimeError, KeyError, RecursionError, ValidationError):
        raise ValueError(_UNREADABLE) from None


def _memo_labels() -> Json:
    """The labels that a plain Temporal client has put into the memo. What is not JSON is passed on to be refused."""
    raw = workflow.info().raw_memo.get(MEMO_KEY)
    try:
        return None if raw is None else _decode(RawValue(raw))
    except ValueError:
        return _UNREADABLE


@workflow.defn(dynamic=True)
class TeamWorkflow:
    """Opens the run in Postgres, runs the team, closes the run, and meanwhile serves signals, updates and queries."""

    def __init__(self) -> None:
        self.local_queue: LocalQueue | None = None
        self._dispatcher: WorkflowDispatcher | None = None
        self._final_status: Status | None = None
        self._cancelled = False
        self._control_lock = asyncio.Lock()
        self._message_count = 0
        self._thread_moved = False

    @workflow.run
    async def run(self, args: Sequence[RawValue]) -> Any:
        """Takes the team's input and optional `StartArguments`, and returns the team's output."""
        snapshot = args[0].payload.metadata.get(SNAPSHOT_METADATA) if args else None
        try:
            team_input = None if snapshot else _decode(args[0]) if args else {}
            start = _decode(args[1], StartArguments) if len(args) > 1 else StartArguments()
        except ValueError:
            raise ApplicationError("A team takes one argument: its input, as JSON.", type=REFUSED) from None
        open_run = OpenRun(team=start.source or workflow.info().workflow_type, input=team_input, start=start)
        open_run.input_snapshot = snapshot.decode(errors="replace") if snapshot else None
        if not (start.root_id or start.schedule):  # Retinue's own starts have only a masked copy in the memo
            open_run.labels = _memo_labels()
        try:
            plan = await self._shielded(run_local_activity("open", open_run, Plan))
        except ApplicationError:
            self._final_status = "failed"
            raise
        self.local_queue = LocalQueue() if plan.has_groups else None
        runner = FanOutRunner(
            plan.root_id,
            slots=plan.concurrency,
            concurrency=plan.concurrency,
            heartbeat=plan.heartbeat,
            paused=plan.paused,
            run_group=run_group,
        )
        dispatcher = self._dispatcher = WorkflowDispatcher(plan.root_id, runner, runner.slots)
        if snapshot and plan.function:  # a team file's steps read a large input from Postgres, so only code needs it
            team_input = _decode(args[0])

        close_run = await self._run_team(dispatcher, plan, team_input, open_run)
        closed = None if dispatcher.superseded else await self._shielded(self._close(dispatcher, close_run))
        if closed is None:  # reset in Temporal: start over as a rerun, which reuses what is done
            workflow.continue_as_new(args=[_decode(args[0]) if snapshot else team_input, start])
        self._final_status = closed.status
        await workflow.wait_condition(workflow.all_handlers_finished)
        if closed.status == "succeeded":
            return close_run.output
        if closed.status == "cancelled":
            if workflow.cancellation_reason() is None:
                # A workflow can end as cancelled only after Temporal was asked to cancel it. That request is in the
                # outbox of notices, and will interrupt this sleep.
                await workflow.sleep(10)
            raise asyncio.CancelledError
        details = [closed.traceback] if closed.traceback else []
        raise ApplicationError(closed.error or "", *details, type=closed.error_type, non_retryable=True)

    async def _shielded(self, write: Any) -> Any:
        """Awaits a write to Postgres to its end. A cancel that arrives meanwhile only sets `_cancelled`."""
        task = asyncio.ensure_future(write)
        while True:
            try:
                return await asyncio.shield(task)
            except asyncio.CancelledError:
                if task.cancelled():
                    raise
                self._cancelled = True

    async def _run_team(
        self, dispatcher: WorkflowDispatcher, plan: Plan, team_input: Json, open_run: OpenRun
    ) -> CloseRun:
        """Runs the team until it and its started tasks end, or it is cancelled. Returns how to close the run."""

        async def run_in_turn(plan: Plan) -> TaskResult:
            while plan.is_queued:  # needs no `workflow.patched`, since no plan in an older history has it
                await workflow.wait_condition(lambda: self._thread_moved)
                self._thread_moved = False
                plan = await dispatcher.run_local_activity("open", open_run, Plan)
            return await run_body(workflow.info().workflow_id, dispatcher, plan, team_input)

        # The team runs in an asyncio task of its own, so that its code cannot swallow a cancel.
        team = asyncio.create_task(run_in_turn(plan))
        try:
            await workflow.wait_condition(lambda: team.done() or self._cancelled or dispatcher.superseded)
            dispatcher.stop()
            await workflow.wait_condition(
                lambda: not dispatcher.active_fan_outs or self._cancelled or dispatcher.superseded
            )
        except asyncio.CancelledError:
            self._cancelled = True
        dispatcher.closing = True
        if self._cancelled or dispatcher.superseded or team.cancelled():
            team.cancel()
            return CloseRun(root_id=plan.root_id, status="cancelled", error="Cancelled in Temporal.")
        result, trace = outcome_of(team)
        return CloseRun(
            root_id=plan.root_id,
            status=result.status,
            output=result.output,
            error_type=result.error_type,
            error=result.error,
            traceback=trace,
        )

    async def _close(self, dispatcher: WorkflowDispatcher, close_run: CloseRun) -> ClosedRun | None:
        try:
            return await dispatcher.run_local_activity("close", close_run, ClosedRun)
        except ApplicationError:
            if dispatcher.superseded:
                return None
            raise

    async def _wait_until_open(self) -> WorkflowDispatcher:
        await workflow.wait_condition(lambda: self._dispatcher is not None)
        assert self._dispatcher
        return self._dispatcher

    def _apply_notice(self, dispatcher: WorkflowDispatcher, notice: Notice) -> None:
        dispatcher.runner.apply_notice(notice)
        self._cancelled |= notice.run_cancelled
        self._thread_moved |= notice.thread_moved

    async def _apply_control(self, name: str, payload: Json, channel: Any) -> Notice:
        dispatcher = await self._wait_until_open()
        request_id = workflow.uuid4().hex
        if name == "message":  # a count is the same after any crash, so a message with no id of its own counts once
            self._message_count += 1
            request_id = f"signal-{dispatcher.root_id[:8]}-{self._message_count}"
        request = ControlRequest(
            root_id=dispatcher.root_id, name=name, payload=payload, channel=channel, request_id=request_id
        )
        async with self._control_lock:
            try:
                notice = await dispatcher.run_local_activity("command", request, Notice)
            except FailureError as error:
                notice = Notice(refusal=error.message)
        self._apply_notice(dispatcher, notice)
        return notice

    @workflow.signal(dynamic=True, unfinished_policy=HandlerUnfinishedPolicy.ABANDON)
    async def signal(self, name: str, args: Sequence[RawValue]) -> None:
        """Handles `pause`, `resume`, `review`, `cancel`, `message` and Retinue's own. Others are refused on record."""
        try:
            if name == NOTICE_SIGNAL and args:
                return self._apply_notice(await self._wait_until_open(), _decode(args[0], Notice))
            if name == REPORT_SIGNAL and args:
                return (await self._wait_until_open()).runner.apply_report(_decode(args[0], ShardReport))
            values = [_decode(raw) for raw in args]
        except ValueError:
            name, values = f"{name} with {_UNREADABLE}", []
        await self._apply_control(name, values[0] if len(values) == 1 else values or None, "signal")
        return None

    @workflow.update(unfinished_policy=HandlerUnfinishedPolicy.ABANDON)
    async def decide(self, answer: Any = None) -> Decided:
        """Decides a review as the `review` signal does, and tells the caller whether the decision was accepted."""
        if refusal := (await self._apply_control("review", answer, "update")).refusal:
            raise ApplicationError(refusal, type=REFUSED, non_retryable=True)
        return Decided(review_id=answer["review_id"], decision=answer["decision"].strip().lower())

    @workflow.query
    def status(self) -> Progress:
        """Returns the run's status, its count of tasks by status, and the ids of its open reviews."""
        if self._dispatcher is None:
            return Progress(status=self._final_status or "pending", tasks={}, open_reviews=[])
        runner = self._dispatcher.runner
        awaited = [] if self._final_status else runner.open_reviews()
        reviews = [name for name in awaited if not name.startswith(WAIT_ID_PREFIX)]
        status: Status = "paused" if runner.task_runner.paused else "needs_review" if reviews else "running"
        return Progress(status=self._final_status or status, tasks=runner.counts(), open_reviews=reviews)

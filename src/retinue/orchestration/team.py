"""The workflow of every team. It is dynamic, so its type is the team's name and a new team file needs no restart."""

import asyncio
import importlib
import traceback
from collections.abc import Sequence
from typing import Any, NoReturn

from pydantic import ValidationError
from temporalio import workflow
from temporalio.common import RawValue
from temporalio.exceptions import ApplicationError, FailureError
from temporalio.workflow import HandlerUnfinishedPolicy, SandboxImportNotificationPolicy

from retinue.definitions.tools import ROUTE, Tool
from retinue.orchestration.bookkeeping import book
from retinue.orchestration.dispatcher import WorkflowDispatcher
from retinue.orchestration.engine import REPORT_SIGNAL
from retinue.orchestration.run import Run
from retinue.orchestration.steps import run_steps
from retinue.types.errors import RetinueError, TaskFailed
from retinue.types.messages import (
    NOTICE_SIGNAL,
    REFUSED,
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
)
from retinue.types.status import Status
from retinue.types.values import Json, to_json

_UNREADABLE = "a payload that is not JSON"


async def run_team(run: Run, plan: Plan, given: Json) -> Json:
    if not (plan.module and plan.function):
        return await run_steps(run, plan)
    # Which module it is, only the plan tells, so it cannot be imported before the workflow starts.
    with workflow.unsafe.sandbox_import_notification_policy(SandboxImportNotificationPolicy.SILENT):
        team = getattr(importlib.import_module(plan.module), plan.function)
    ROUTE.set(_refuse_tool)
    return to_json(await team._signature.call_with_input(run, given, f"The input of team {team.name}")())


def _refuse_tool(tool: Tool, arguments: dict[str, Json]) -> NoReturn:
    raise RetinueError(
        f"A team's own code is replayed, so it cannot call {tool.name} directly. "
        f"Write `await run.call({tool.name}, {{...}})`, with the arguments by name."
    )


def _read(raw: RawValue, hint: Any = None) -> Any:
    """Raises `ValueError` for whatever a stranger's client may send; any other error would stall the workflow."""
    try:
        return workflow.payload_converter().from_payload(raw.payload, hint)
    except (RuntimeError, KeyError, RecursionError, ValidationError):
        raise ValueError(_UNREADABLE) from None


@workflow.defn(dynamic=True)
class TeamWorkflow:
    def __init__(self) -> None:
        self._dispatcher: WorkflowDispatcher | None = None
        self._ended: Status | None = None
        self._cancelled = False
        self._in_order = asyncio.Lock()

    @workflow.run
    async def run(self, args: Sequence[RawValue]) -> Any:
        try:
            given = _read(args[0]) if args else {}
            start = _read(args[1], StartArguments) if len(args) > 1 else StartArguments()
        except ValueError:
            raise ApplicationError("A team takes one argument: its input, as JSON.", type=REFUSED) from None
        opening = OpenRun(team=start.source or workflow.info().workflow_type, input=given, start=start)
        try:
            plan = await self._uncancelled(book("open", opening, Plan))
        except ApplicationError:
            self._ended = "failed"
            raise
        dispatcher = self._dispatcher = WorkflowDispatcher(plan)

        close = await self._work(dispatcher, plan, given)
        closed = None if dispatcher.superseded else await self._uncancelled(self._close(dispatcher, close))
        if closed is None:  # reset in Temporal: start over as a rerun, which reuses what is done
            workflow.continue_as_new(args=[given, start])
        self._ended = closed.status
        await workflow.wait_condition(workflow.all_handlers_finished)
        if closed.status == "succeeded":
            return close.output
        if closed.status == "cancelled":
            if workflow.cancellation_reason() is None:
                # Only after Temporal's own request does a workflow end as cancelled. That is in the outbox.
                await workflow.sleep(10)
            raise asyncio.CancelledError
        details = [closed.traceback] if closed.traceback else []
        raise ApplicationError(closed.error or "", *details, type=closed.error_type, non_retryable=True)

    async def _uncancelled(self, write: Any) -> Any:
        """Lets a write to the record finish, and notes a cancel that arrives meanwhile."""
        task = asyncio.ensure_future(write)
        while True:
            try:
                return await asyncio.shield(task)
            except asyncio.CancelledError:
                if task.cancelled():
                    raise
                self._cancelled = True

    async def _work(self, dispatcher: WorkflowDispatcher, plan: Plan, given: Json) -> CloseRun:
        # In a task of its own, so that a team's code cannot swallow a cancel.
        team = asyncio.create_task(run_team(Run(workflow.info().workflow_id, dispatcher), plan, given))
        try:
            await workflow.wait_condition(lambda: team.done() or self._cancelled or dispatcher.superseded)
            dispatcher.engine.stop()
            await workflow.wait_condition(lambda: not dispatcher.active or self._cancelled or dispatcher.superseded)
        except asyncio.CancelledError:
            self._cancelled = True
        dispatcher.closing = True
        if self._cancelled or dispatcher.superseded or team.cancelled():
            team.cancel()
            return CloseRun(root_id=plan.root_id, status="cancelled", error="Cancelled in Temporal.")
        if (error := team.exception()) is None:
            return CloseRun(root_id=plan.root_id, status="succeeded", output=team.result())
        return _failed(plan.root_id, error)

    async def _close(self, dispatcher: WorkflowDispatcher, close: CloseRun) -> ClosedRun | None:
        try:
            return await dispatcher.book("close", close, ClosedRun)
        except ApplicationError:
            if dispatcher.superseded:
                return None
            raise

    async def _opened(self) -> WorkflowDispatcher:
        await workflow.wait_condition(lambda: self._dispatcher is not None)
        assert self._dispatcher
        return self._dispatcher

    def _hear(self, dispatcher: WorkflowDispatcher, notice: Notice) -> None:
        dispatcher.engine.hear(notice)
        self._cancelled |= notice.run_cancelled

    async def _command(self, name: str, payload: Json, channel: Any) -> Notice:
        dispatcher = await self._opened()
        request_id = workflow.uuid4().hex
        command = ControlRequest(
            root_id=dispatcher.root_id, name=name, payload=payload, channel=channel, request_id=request_id
        )
        async with self._in_order:
            try:
                notice = await dispatcher.book("command", command, Notice)
            except FailureError as error:
                notice = Notice(refusal=error.message)
        self._hear(dispatcher, notice)
        return notice

    @workflow.signal(dynamic=True, unfinished_policy=HandlerUnfinishedPolicy.ABANDON)
    async def signal(self, name: str, args: Sequence[RawValue]) -> None:
        """`pause`, `resume`, `review` and `cancel`. Anything else is refused, on record."""
        try:
            if name == NOTICE_SIGNAL and args:
                return self._hear(await self._opened(), _read(args[0], Notice))
            if name == REPORT_SIGNAL and args:
                return (await self._opened()).engine.hear_report(_read(args[0], ShardReport))
            values = [_read(raw) for raw in args]
        except ValueError:
            name, values = f"{name} with {_UNREADABLE}", []
        await self._command(name, values[0] if len(values) == 1 else values or None, "signal")
        return None

    @workflow.update(unfinished_policy=HandlerUnfinishedPolicy.ABANDON)
    async def decide(self, answer: Any = None) -> Decided:
        """Takes what the `review` signal takes, and answers or refuses."""
        if refusal := (await self._command("review", answer, "update")).refusal:
            raise ApplicationError(refusal, type=REFUSED, non_retryable=True)
        return Decided(review_id=answer["review_id"], decision=answer["decision"].strip().lower())

    @workflow.query
    def status(self) -> Progress:
        """The run's status, its tasks by status, and the ids of its open reviews."""
        if self._dispatcher is None:
            return Progress(status=self._ended or "pending", tasks={}, open_reviews=[])
        engine = self._dispatcher.engine
        reviews = [] if self._ended else engine.open_reviews()
        status: Status = "paused" if engine.tasks.paused else "needs_review" if reviews else "running"
        return Progress(status=self._ended or status, tasks=engine.counts(), open_reviews=reviews)


def _failed(root_id: str, error: BaseException) -> CloseRun:
    """An error that Retinue raised speaks for itself. A bug in the team's code needs its traceback."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    trace: str | None = None
    if isinstance(error, TaskFailed):
        kind, message = "task_failed", str(error)
    elif isinstance(error, ApplicationError) and error.type == REFUSED:
        kind, message = "invalid_team", error.message
    else:
        kind = type(error).__name__
        message = str(error) if isinstance(error, RetinueError) else f"{kind}: {error}"
        with workflow.unsafe.sandbox_unrestricted():  # it reads the source lines
            trace = "".join(traceback.format_exception(error))
    return CloseRun(root_id=root_id, status="failed", error_type=kind, error=message, traceback=trace)

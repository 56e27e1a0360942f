"""The local activities through which workflows keep the record. Each is safe to repeat."""

import functools
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from retinue.settings import Settings
from retinue.storage import control, reviews
from retinue.storage.change import TooLarge
from retinue.storage.results import ERROR_CHARS
from retinue.storage.rows import TaskRow
from retinue.storage.runs import NewExecution, add_execution, check_run_id, close_execution, drop_tasks
from retinue.storage.store import Transaction
from retinue.tasks.creation import TaskCreator
from retinue.tasks.evaluate import evaluate
from retinue.tasks.launch import NOT_STARTED, Launch, check_new_budget, plan_of, prepare
from retinue.tasks.runtime import RunConfig, Runtime
from retinue.types import messages as m
from retinue.types.errors import RetinueError, field_errors
from retinue.types.options import Budget
from retinue.types.specs import TeamSpec
from retinue.types.status import OPEN
from retinue.types.values import storable

F = TypeVar("F", bound=Callable[..., Awaitable[Any]])


class _Control(BaseModel):
    """What the `pause`, `resume` and `cancel` signals may carry."""

    model_config = ConfigDict(extra="forbid")

    key: str | None = None
    by: str | None = Field(default=None, max_length=200)
    reason: str | None = Field(default=None, max_length=100_000)
    budget: Budget | None = None


def _final(message: str, kind: str) -> ApplicationError:
    return ApplicationError(message, type=kind, non_retryable=True, category=ApplicationErrorCategory.BENIGN)


def _local(method: F) -> F:
    @functools.wraps(method)
    async def refusing(self: "Bookkeeper", argument: Any) -> Any:
        try:
            return await method(self, argument)
        except RetinueError as error:
            raise _final(storable(self._store.masker.text(str(error)[:ERROR_CHARS])), m.REFUSED) from None

    return activity.defn(name=f"retinue.{method.__name__}")(refusing)  # type: ignore[return-value]


class Bookkeeper:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._store = runtime.store

    def activities(self) -> list[Callable[..., Any]]:
        return [self.open, self.dispatch, self.evaluate, self.drop, self.close, self.command, self.enlist]

    @_local
    async def open(self, opening: m.OpenRun) -> m.Plan:
        info, settings = activity.info(), self._runtime.settings
        run_id, execution = info.workflow_id or "", info.workflow_run_id

        async def take_up(tx: Transaction) -> TaskRow | RetinueError:
            if known := await tx.one("runs.root_of_execution", execution):
                return await tx.task(known["root_id"])
            run = await tx.one("runs.get", run_id)
            if (
                run
                and run["root_id"] == opening.start.root_id
                and not await tx.one("runs.execution_of", run["root_id"])
            ):
                root = await tx.task(run["root_id"])
            else:
                if run:  # Temporal allows one open workflow an id, so the one before has ended
                    reason = "Its workflow was terminated or reset in Temporal."
                    await close_execution(tx, m.CloseRun(root_id=run["root_id"], status="cancelled", error=reason))
                try:
                    async with tx.connection.transaction():
                        root = await self._launch(tx, run_id, opening)
                except RetinueError as error:
                    await self._refuse_start(tx, run_id, opening, error)
                    return error
            await tx.fetch("runs.add_execution", execution, root.task_id, run_id)
            if root.status == "pending":
                about = {"temporal_run_id": execution, "warning": self._runtime.project.staleness() or None}
                await tx.apply(tx.change(root).set_status("running", "run_started", **about))
            return root

        check_run_id(run_id)
        root = await self._store.transact(run_id, take_up)
        if isinstance(root, RetinueError):
            raise root
        team = (await self._runtime.frozen(root.task_id)).team
        return plan_of(team, root.task_id, settings.config.heartbeat_timeout, root.status == "paused")

    async def _launch(self, tx: Transaction, run_id: str, opening: m.OpenRun) -> TaskRow:
        runtime, start = self._runtime, opening.start
        bodies = await tx.snapshot_bytes(start.files.values())
        launch = Launch(
            run_id=run_id, team=opening.team, input=opening.input, options=start.options, schedule=start.schedule
        )
        launch.artifacts = {name: bodies[content] for name, content in start.files.items()}
        new = await prepare(tx, runtime.project, runtime.settings, launch)
        new.task_queue = activity.info().task_queue
        return await add_execution(tx, new, runtime.settings.config.max_open_runs)

    async def _refuse_start(self, tx: Transaction, run_id: str, opening: m.OpenRun, error: RetinueError) -> None:
        run = await tx.one("runs.get", run_id)
        if run and run["error_type"] != NOT_STARTED:
            await _note_refusal(tx, await tx.task(run["root_id"]), "start", str(error))
            return
        team, queue = TeamSpec(name=storable(opening.team)), activity.info().task_queue
        new = NewExecution(run_id=run_id, team=team, input=opening.input, options=m.RunOptions(), task_queue=queue)
        new.schedule = opening.start.schedule
        root = await add_execution(tx, new, max_open_runs=2**62)
        await close_execution(
            tx, m.CloseRun(root_id=root.task_id, status="failed", error_type=NOT_STARTED, error=str(error))
        )

    async def _current(self, root_id: str) -> RunConfig:
        frozen, info = await self._runtime.frozen(root_id), activity.info()
        if info.workflow_id == frozen.root.run_id and await self._runtime.execution(root_id) != info.workflow_run_id:
            raise _final("The workflow was reset.", m.SUPERSEDED)
        return frozen

    @_local
    async def dispatch(self, dispatch: m.CreateTasks) -> m.CreatedTasks:
        frozen = await self._current(dispatch.root_id)

        async def enrol(tx: Transaction) -> m.CreatedTasks:
            if (await tx.task(dispatch.root_id)).status not in OPEN:
                raise RetinueError("The run has ended.")
            enroller = TaskCreator(tx, self._runtime.project, frozen)
            return m.CreatedTasks(tickets=await enroller.enrol(frozen.root, dispatch.requests))

        return await self._store.transact(frozen.root.run_id, enrol)

    @_local
    async def evaluate(self, what: m.EvaluateStep) -> m.EvaluatedStep:
        return await evaluate(self._store, await self._current(what.root_id), what)

    @_local
    async def drop(self, drop: m.EndTasks) -> bool:
        async def end(tx: Transaction) -> None:
            await drop_tasks(tx, await tx.tasks("tasks.subtrees", drop.task_ids), drop.status, drop.error)

        await self._store.transact((activity.info().workflow_id or "").partition(m.SHARD_MARK)[0], end)
        return True

    @_local
    async def enlist(self, shard: m.ShardInput) -> bool:
        info = activity.info()
        await self._store.fetch("runs.add_execution", info.workflow_run_id, shard.root_id, info.workflow_id)
        return True

    @_local
    async def close(self, close: m.CloseRun) -> m.ClosedRun:
        run_id, masker = (await self._current(close.root_id)).root.run_id, self._store.masker
        try:
            root = await self._store.transact(run_id, lambda tx: close_execution(tx, close))
        except TooLarge as error:
            failed = m.CloseRun(root_id=close.root_id, status="failed", error_type="TooLarge", error=str(error))
            root = await self._store.transact(run_id, lambda tx: close_execution(tx, failed))
        closed = m.ClosedRun(status=root.status, seal=root.head, error_type=root.error_type)
        if error_value := await self._store.snapshot_value(root.error):
            closed.error = storable(masker.text(error_value["message"][:ERROR_CHARS]))
            closed.traceback = error_value["traceback"] and storable(masker.text(error_value["traceback"][-8000:]))
        return closed

    @_local
    async def command(self, command: m.ControlRequest) -> m.Notice:
        """A refusal is an answer here, not an error, so that it is on record."""
        run_id = (await self._current(command.root_id)).root.run_id

        async def obey(tx: Transaction) -> m.Notice:
            root = await tx.task(command.root_id)
            try:
                async with tx.connection.transaction():
                    notice = await _obey(tx, self._runtime.settings, root, command)
            except (RetinueError, ValidationError) as error:
                why = str(error) if isinstance(error, RetinueError) else f"It is not valid: {field_errors(error)}"
                if command.channel == "deadline":  # a person was quicker, and the workflow has yet to hear
                    return m.Notice()
                await _note_refusal(tx, root, command.name, why, command.payload)
                return m.Notice(refusal=storable(tx.masker.text(why[:ERROR_CHARS])))
            if not notice.run_cancelled:  # that one is still to reach Temporal, as a request to cancel
                await tx.fetch("notices.delivered", notice.number)
            return notice

        return await self._store.transact(run_id, obey)


async def _obey(tx: Transaction, settings: Settings, root: TaskRow, command: m.ControlRequest) -> m.Notice:
    if command.name == "review":
        decision = reviews.Decision.model_validate(command.payload)
        return await reviews.decide(tx, root.run_id, decision, command.channel, command.request_id)
    if command.name not in ("pause", "resume", "cancel"):
        raise RetinueError(f"There is no signal {command.name[:80]!r}. A run takes pause, resume, review and cancel.")
    given = _Control.model_validate({} if command.payload is None else command.payload)
    actor = control.Actor(given.by, command.channel, given.reason)
    if command.name == "resume":
        await check_new_budget(tx, settings, root, given.budget)
        return await control.resume(tx, root, given.key, actor, given.budget)
    return await (control.pause if command.name == "pause" else control.cancel)(tx, root, given.key, actor)


async def _note_refusal(tx: Transaction, root: TaskRow, request: str, why: str, payload: Any = None) -> None:
    change = tx.change(root)
    sent = None if payload is None else change.snapshot_ref(payload)
    await tx.apply(
        change.event(
            "request_refused", request=change.summary(request, 80), error=change.error_ref("refused", why), sent=sent
        )
    )

"""The local activities through which workflows keep the record. Each is safe to repeat."""

import functools
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar, cast, get_type_hints

from pydantic import BaseModel
from temporalio import activity
from temporalio.exceptions import ApplicationError

from retinue.evals.steps import eval_step
from retinue.journal.context import RunConfig
from retinue.storage import queries, threads
from retinue.storage.change import TooLarge
from retinue.storage.merging import MergeConflict
from retinue.storage.results import ERROR_CHARS
from retinue.storage.runs import check_run_id, close_execution, end_tasks
from retinue.storage.store import Transaction
from retinue.tasks.control_requests import apply_request
from retinue.tasks.creation import TaskCreator
from retinue.tasks.evaluate import evaluate
from retinue.tasks.groups import end_group, start_group
from retinue.tasks.launch import plan_of
from retinue.tasks.opening import open_execution
from retinue.tasks.outcomes import activity_error
from retinue.tasks.run_files import files_within, merge_left
from retinue.tasks.runtime import Runtime
from retinue.tasks.stored_inputs import load_inputs, store_inputs
from retinue.types import messages as m
from retinue.types.errors import RetinueError
from retinue.types.status import OPEN
from retinue.types.values import storable

F = TypeVar("F", bound=Callable[..., Awaitable[Any]])

_BY_NAME: dict[str, tuple[Callable[..., Awaitable[Any]], type[BaseModel]]] = {}
"""Each local activity, with the type of its argument."""


def _local_activity(name: str) -> Callable[[F], F]:
    """`name` is in workflows' histories, so it never changes. A `RetinueError` reaches the workflow as a refusal."""

    def decorate(method: F) -> F:
        @functools.wraps(method)
        async def run(self: "LocalActivities", argument: Any) -> Any:
            try:
                return await method(self, argument)
            except RetinueError as error:
                raise activity_error(self._masked(str(error)[:ERROR_CHARS]), m.REFUSED) from None

        _BY_NAME[name] = run, next(iter(get_type_hints(method).values()))
        return cast(F, activity.defn(name=name)(run))

    return decorate


class LocalActivities:
    """All that a team's workflow asks of Postgres."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._store = runtime.store

    def all(self) -> list[Callable[..., Any]]:
        """The activities, for a worker to register."""
        return [getattr(self, run.__name__) for run, _ in _BY_NAME.values()]

    @_local_activity("retinue.open")
    async def open_run(self, request: m.OpenRun) -> m.Plan:
        """Marks the run as started, and gives the order of its steps. A run that is queued in its thread asks again."""
        runtime, run_id = self._runtime, activity.info().workflow_id or ""
        check_run_id(run_id)
        root = await self._store.transact(run_id, lambda tx: open_execution(tx, runtime, run_id, request))
        if isinstance(root, RetinueError):
            raise root
        run = await runtime.run_config(root.task_id)
        plan = plan_of(run.team, root.task_id, runtime.settings.config.heartbeat_timeout, root.status == "paused")
        if plan.function:
            plan.labels = run.labels
        if run.thread:
            plan.is_queued = not await self._store.transact(run_id, lambda tx: threads.take_turn(tx, root.task_id))
        if (run.thread or run.forked_from) and not plan.is_queued:
            plan.previous = await threads.previous_output(self._store, run.root)
        return plan

    @_local_activity("retinue.dispatch")
    async def create_tasks(self, request: m.CreateTasks) -> m.CreatedTasks:
        """Puts tasks on record, before the workflow schedules their activities."""
        run = await self._run_config(request.root_id)
        await load_inputs(self._store, request.requests)

        async def create(tx: Transaction) -> m.CreatedTasks:
            if (await tx.task(request.root_id)).status not in OPEN:
                raise RetinueError("The run has ended.")
            parent = await start_group(tx, request.parent_id) if request.parent_id else run.root
            config = (await self._runtime.in_trial(run, request.parent_id and parent.options, tx)).within(request.team)
            creator = TaskCreator(tx, self._runtime.project, self._runtime.settings.config, config)
            return m.CreatedTasks(tickets=await creator.create(parent, request.requests))

        return await self._store.transact(run.root.run_id, create)

    @_local_activity("retinue.evaluate")
    async def evaluate_step(self, request: m.EvaluateStep) -> m.EvaluatedStep:
        """Evaluates the expressions of a step, or of the team's output."""
        run = await self._run_config(request.root_id)
        if run.evaluation and request.scope is None:
            step = await eval_step(self._store, run, request)
        else:
            run = await self._runtime.in_trial(run, request.scope.trial if request.scope else None, self._store)
            step = await evaluate(self._store, run, request, self._runtime.shared_values)
        await store_inputs(self._store, run.root, step)
        return step

    @_local_activity("retinue.merge")
    async def merge_files(self, request: m.MergeFiles) -> str:
        """Gives the version of the files that a task starts from, when it has waited for several."""
        try:
            return await merge_left(self._store, (await self._run_config(request.root_id)).root, request.versions)
        except MergeConflict as conflict:
            raise activity_error(self._masked(str(conflict)[:ERROR_CHARS]), m.MERGE_CONFLICT) from None

    @_local_activity("retinue.drop")
    async def end_tasks(self, request: m.EndTasks) -> bool:
        """Ends tasks, and all below them, that the workflow will not wait for."""

        async def end(tx: Transaction) -> None:
            await end_tasks(tx, await queries.tasks.subtrees(tx, request.task_ids), request.status, request.error)

        await self._store.transact((activity.info().workflow_id or "").partition(m.SHARD_MARK)[0], end)
        return True

    @_local_activity("retinue.end_group")
    async def end_group(self, request: m.EndGroup) -> m.TaskResult:
        """Ends a sub-team, a group or a loop."""
        run = await self._run_config(request.root_id)
        if run.evaluation:
            run = await self._runtime.in_trial(run, (await self._store.task(request.task_id)).options, self._store)
        return await self._store.transact(run.root.run_id, lambda tx: end_group(tx, run, request))

    @_local_activity("retinue.batch")
    async def run_batch(self, batch: m.LocalCalls) -> m.LocalAnswers:
        """Runs others of these activities in turn. A refusal is the answer to its own call, and stops no other."""
        answers = []
        for call in batch.calls:
            run, argument_type = _BY_NAME[f"retinue.{call.name}"]
            try:
                result = await run(self, argument_type.model_validate(call.value))
            except ApplicationError as error:
                answers.append(m.LocalCall(error_type=error.type, error=error.message))
            else:
                plain = result.model_dump(exclude_defaults=True) if isinstance(result, BaseModel) else result
                answers.append(m.LocalCall(value=plain))
        return m.LocalAnswers(answers=answers)

    @_local_activity("retinue.enlist")
    async def register_shard(self, shard: m.ShardInput) -> bool:
        """Notes that a child workflow works for the execution."""
        info = activity.info()
        await queries.runs.add_execution(self._store, info.workflow_run_id or "", shard.root_id, info.workflow_id or "")
        return True

    @_local_activity("retinue.close")
    async def close_run(self, request: m.CloseRun) -> m.ClosedRun:
        """Ends the execution and seals its record."""
        run = await self._run_config(request.root_id)
        run_id = run.root.run_id
        try:
            version = await files_within(self._store, run, run.root) if request.status == "succeeded" else None
            files = version and {"snapshot": version}
            root = await self._store.transact(run_id, lambda tx: close_execution(tx, request, files=files))
        except (TooLarge, MergeConflict) as error:
            error_type = type(error).__name__
            failed = m.CloseRun(root_id=request.root_id, status="failed", error_type=error_type, error=str(error))
            root = await self._store.transact(run_id, lambda tx: close_execution(tx, failed))
        closed = m.ClosedRun(status=root.status, seal=root.head, error_type=root.error_type)
        if error_value := await self._store.snapshot_value(root.error):
            closed.error = self._masked(error_value["message"][:ERROR_CHARS])
            closed.traceback = error_value["traceback"] and self._masked(error_value["traceback"][-8000:])
        return closed

    @_local_activity("retinue.command")
    async def control(self, request: m.ControlRequest) -> m.Notice:
        """Carries out a signal or an update."""
        run_id = (await self._run_config(request.root_id)).root.run_id
        return await self._store.transact(run_id, lambda tx: apply_request(tx, self._runtime.settings, request))

    async def _run_config(self, root_id: str) -> RunConfig:
        """Refuses a workflow that Temporal has reset, which must open an execution of its own."""
        run, info = await self._runtime.run_config(root_id), activity.info()
        is_team = info.workflow_id == run.root.run_id
        if is_team and await self._runtime.first_temporal_run(root_id) != info.workflow_run_id:
            raise activity_error("The workflow was reset.", m.SUPERSEDED)
        return run

    def _masked(self, text: str) -> str:
        return storable(self._store.masker.text(text))

"""How workflow code reads and writes Postgres. The activities themselves are in `tasks/local_activities.py`.

They are local activities because each then adds only one event to the history, and needs no free activity slot.
"""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar, cast

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError, ApplicationError

from retinue.types.messages import CreateTasks, LocalAnswers, LocalCall, LocalCalls, WorkflowMessage
from retinue.types.values import fingerprint, from_json

T = TypeVar("T")

_BATCH_SIZE = 200
"""The calls in a batch. One that creates tasks counts once for each of them."""

_CLOSE = "close"
"""It never joins a batch, since `verify` looks for the seal under this activity's name. It may take long."""


async def run_local_activity(name: str, argument: WorkflowMessage, result_type: type[T]) -> T:
    """Runs the local activity `retinue.NAME`, and returns its result.

    Raises `ApplicationError` if the activity refuses the request. It retries through an outage of Postgres or of the
    worker.
    """
    if queue := local_queue():
        return cast(T, from_json(result_type, await queue.call(name, argument)))
    return await _execute(name, argument, result_type, _requested([argument]))


def local_queue() -> "LocalQueue | None":
    """The queue of the current workflow. It has one if its run may have sub-teams, groups or loops."""
    queue: LocalQueue | None = workflow.instance().local_queue
    return queue


def when_idle(action: Callable[[], None]) -> None:
    """Does that once no local activity is under way or due. It is for workflows that have a queue."""
    queue = local_queue()
    assert queue
    queue.when_idle(action)


def _requested(arguments: Sequence[WorkflowMessage]) -> list[tuple[str, str]]:
    return [(one.key, one.agent) for given in arguments if isinstance(given, CreateTasks) for one in given.requests]


async def _execute(name: str, argument: WorkflowMessage, result_type: type[T], tasks: list[tuple[str, str]]) -> T:
    # A replay compares activities' ids, and not their arguments. So the id is made from the requests: otherwise, after
    # a team's code has changed, a new call would be handed the task that was created for an old one.
    try:
        result = await workflow.execute_local_activity(
            f"retinue.{name}",
            argument,
            activity_id=fingerprint(tasks)[:16] if tasks else None,
            result_type=result_type,
            start_to_close_timeout=timedelta(minutes=30 if name == _CLOSE else 2),
            retry_policy=RetryPolicy(maximum_interval=timedelta(seconds=5)),
        )
    except ActivityError as error:
        if isinstance(error.cause, ApplicationError):
            raise error.cause from None
        raise
    return cast(T, result)


@dataclass(frozen=True)
class _QueuedCall:
    name: str
    argument: WorkflowMessage
    answer: "asyncio.Future[Any]"


class LocalQueue:
    """Runs a workflow's local activities one batch at a time. All that are due together share one event of its history.

    Local activities that run side by side end in any order, and a replay may deliver their results grouped otherwise.
    With one at a time, many groups that go each at its own pace replay exactly.
    """

    def __init__(self) -> None:
        self._calls: deque[_QueuedCall] = deque()
        self._idle_actions: list[Callable[[], None]] = []
        self._worker: asyncio.Task[None] | None = None

    async def call(self, name: str, argument: WorkflowMessage) -> Any:
        """Returns the activity's result as JSON data, or raises its refusal."""
        call = _QueuedCall(name, argument, asyncio.Future())
        self._calls.append(call)
        self._wake()
        return await call.answer

    def when_idle(self, action: Callable[[], None]) -> None:
        """Does that once the queue is empty."""
        self._idle_actions.append(action)
        self._wake()

    def _wake(self) -> None:
        if self._worker is None:
            self._worker = asyncio.create_task(self._work())

    async def _work(self) -> None:
        while True:
            await _all_others_blocked()
            if self._calls:
                await self._send(self._next_batch() or [self._calls.popleft()])
            elif self._idle_actions:
                actions, self._idle_actions = self._idle_actions, []
                for action in actions:
                    action()
            else:
                self._worker = None
                return

    def _next_batch(self) -> list[_QueuedCall]:
        batch, size = [], 0
        while self._calls and size < _BATCH_SIZE and self._calls[0].name != _CLOSE:
            batch.append(self._calls.popleft())
            size += len(_requested([batch[-1].argument])) or 1
        return batch

    async def _send(self, batch: list[_QueuedCall]) -> None:
        try:
            answers = await _answers(batch)
        except Exception as error:  # nobody awaits this task, so the callers must get it
            failure = error if isinstance(error, ApplicationError) else ApplicationError(str(error))
            answers = [LocalCall(error_type=failure.type or type(error).__name__, error=failure.message)] * len(batch)
        await _all_others_blocked()  # what happened during a long batch comes first, in a replay too
        for call, answer in zip(batch, answers, strict=True):
            if call.answer.cancelled():
                continue
            if answer.error_type:
                call.answer.set_exception(ApplicationError(answer.error, type=answer.error_type, non_retryable=True))
            else:
                call.answer.set_result(answer.value)


async def _answers(batch: list[_QueuedCall]) -> list[LocalCall]:
    if batch[0].name == _CLOSE:
        return [LocalCall(value=await _execute(_CLOSE, batch[0].argument, dict, []))]
    calls = [LocalCall(name=call.name, value=call.argument.model_dump(exclude_defaults=True)) for call in batch]
    tasks = _requested([call.argument for call in batch])
    return (await _execute("batch", LocalCalls(calls=calls), LocalAnswers, tasks)).answers


async def _all_others_blocked() -> None:
    """A workflow checks its conditions only once nothing else in it can run."""
    await workflow.wait_condition(lambda: True)

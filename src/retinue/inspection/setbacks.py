"""The part of `explain` that reports failed calls and retried attempts.

One error may fail a call, then its attempt, and in the end its task. It is reported once, for the last of these that
it reached.
"""

from collections import Counter
from collections.abc import AsyncIterator
from typing import NamedTuple

from retinue.inspection.answers import Finding, Topic
from retinue.inspection.execution import ExecutionReader
from retinue.inspection.findings import FAILED, finding, how_often
from retinue.storage import queries
from retinue.storage.queries.questions import FailedCall, RetriedAttempt
from retinue.storage.queries.views import ShownAttempt, TaskOutline


class _Fault(NamedTuple):
    """What failures that are alike have in common. Their messages may differ, as by a request's id."""

    agent: str
    error_type: str | None


async def setbacks(execution: ExecutionReader) -> AsyncIterator[Finding]:
    """The calls and attempts that failed, except those that the failure of a task accounts for."""
    reader, root_id = execution.reader, execution.root.task_id
    retries = await queries.questions.retried_attempts(reader, root_id)
    retried = [await _fault_of_attempt(execution, retry) for retry in retries]
    failed = [task for task in execution.tasks if task.status in FAILED]
    reported = {*retried, *map(_fault_of_task, failed)}
    culprits: dict[_Fault | None, str] = {}
    for call in await queries.questions.failed_calls(reader, root_id):
        task = execution.by_id[call.task_id]
        topic: Topic = "model" if call.kind == "model" else "tool"
        subject = f"Delegating to {call.name}" if call.kind == "delegate" else f"The {topic} {call.name}"
        if (fault := await _fault_of_call(execution, call)) in reported:
            culprits[fault] = f" {subject} had failed."
        else:
            message = f"{subject} failed {how_often(call.times, task)}."
            yield finding(execution, topic, task, message, await execution.error_message(call.result))

    in_vain = await _retries_in_vain(execution, [task for task in failed if _fault_of_task(task) in retried])
    for fault, retry in zip(retried, retries, strict=True):
        if retry.times > in_vain[fault]:
            task = execution.by_id[retry.task_id]
            ending = {"interrupted": "lost its worker", "timed_out": "timed out"}.get(retry.status, "failed")
            message = f"An attempt {ending} and was retried {how_often(retry.times, task)}.{culprits.get(fault, '')}"
            yield finding(execution, "retries", task, message, await execution.error_message(retry.error))


def _fault_of_task(task: TaskOutline) -> _Fault:
    """That of the attempts which make a task fail as this one did."""
    return _Fault(task.agent, "interrupted" if task.error_type == "worker_lost" else task.error_type)


async def _fault_of_attempt(execution: ExecutionReader, attempt: RetriedAttempt | ShownAttempt) -> _Fault:
    return _Fault(execution.by_id[attempt.task_id].agent, (await execution.unmasked(attempt.error) or {}).get("type"))


async def _fault_of_call(execution: ExecutionReader, call: FailedCall) -> _Fault | None:
    """That of its attempt, if the attempt ended with the call's error."""
    message = await execution.error_message(call.result)
    for attempt in await queries.views.attempts(execution.reader, [call.task_id]):
        if message and attempt.number == call.attempt and message == await execution.error_message(attempt.error):
            return await _fault_of_attempt(execution, attempt)
    return None


async def _retries_in_vain(execution: ExecutionReader, failed: list[TaskOutline]) -> Counter[_Fault]:
    """Counts the retries of those tasks, by how the tasks failed in the end."""
    return Counter(
        _fault_of_task(task)
        for attempt in await queries.views.attempts(execution.reader, [task.task_id for task in failed])
        if attempt.number < (task := execution.by_id[attempt.task_id]).attempt
        if attempt.status in (*FAILED, "interrupted")
    )

"""The workflow's own writes to the record.

They are local activities: they add one event to the history, and full activity slots cannot hold them up.
"""

from datetime import timedelta
from typing import TypeVar, cast

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError, ApplicationError

from retinue.types.messages import CreateTasks, WorkflowMessage
from retinue.types.values import fingerprint

T = TypeVar("T")


async def book(name: str, argument: WorkflowMessage, result: type[T]) -> T:
    """Raises `ApplicationError` for a refusal. Outages of Postgres or of the worker are waited out."""
    # A replay compares ids, not arguments. Without this, a changed team's new call would get an old call's ticket.
    calls = (
        [(request.key, request.agent) for request in argument.requests] if isinstance(argument, CreateTasks) else None
    )
    try:
        answer = await workflow.execute_local_activity(
            f"retinue.{name}",
            argument,
            activity_id=fingerprint(calls)[:16] if calls else None,
            result_type=result,
            start_to_close_timeout=timedelta(minutes=2),
            retry_policy=RetryPolicy(maximum_interval=timedelta(seconds=5)),
        )
    except ActivityError as error:
        if isinstance(error.cause, ApplicationError):
            raise error.cause from None
        raise
    return cast(T, answer)

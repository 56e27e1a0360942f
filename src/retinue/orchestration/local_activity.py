"""How workflow code reads and writes Postgres. The activities themselves are in `tasks/local_activities.py`.

They are local activities because each then adds only one event to the history, and needs no free activity slot.
"""

from datetime import timedelta
from typing import TypeVar, cast

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError, ApplicationError

from retinue.types.messages import CreateTasks, WorkflowMessage
from retinue.types.values import fingerprint

T = TypeVar("T")


async def run_local_activity(name: str, argument: WorkflowMessage, result_type: type[T]) -> T:
    """Runs the local activity `retinue.NAME`, and returns its result.

    Raises `ApplicationError` if the activity refuses the request. It retries through an outage of Postgres or of the
    worker.
    """
    # A replay compares activities' ids, and not their arguments. So the id is made from the requests: otherwise, after
    # a team's code has changed, a new call would be handed the task that was created for an old one.
    tasks = (
        [(request.key, request.agent) for request in argument.requests] if isinstance(argument, CreateTasks) else None
    )
    try:
        result = await workflow.execute_local_activity(
            f"retinue.{name}",
            argument,
            activity_id=fingerprint(tasks)[:16] if tasks else None,
            result_type=result_type,
            start_to_close_timeout=timedelta(minutes=2),
            retry_policy=RetryPolicy(maximum_interval=timedelta(seconds=5)),
        )
    except ActivityError as error:
        if isinstance(error.cause, ApplicationError):
            raise error.cause from None
        raise
    return cast(T, result)

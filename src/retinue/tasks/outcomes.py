"""What Temporal is told when an activity does not end with a result of its own."""

from datetime import timedelta

from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from retinue.storage.results import task_results
from retinue.storage.store import Store
from retinue.types.errors import NotFound
from retinue.types.messages import AttemptOutcome
from retinue.types.status import OPEN


def activity_error(
    message: str, error_type: str | None, *details: object, retry_in: float | None = None
) -> ApplicationError:
    """An error that is final, unless `retry_in` is given. It is benign, or the SDK would log a useless traceback."""
    return ApplicationError(
        message,
        *details,
        type=error_type,
        non_retryable=retry_in is None,
        next_retry_delay=None if retry_in is None else timedelta(seconds=retry_in),
        category=ApplicationErrorCategory.BENIGN,
    )


def retry_at_once(why: str) -> ApplicationError:
    """An error that has Temporal offer the task again, to any worker."""
    return activity_error(why, "interrupted", retry_in=0.01)


async def recorded_outcome(store: Store, task_id: str) -> AttemptOutcome:
    """The task's outcome as Postgres has it. A failure is raised, and so is a retry if the task is still open."""
    try:
        task = await store.task(task_id)
    except NotFound as error:
        raise activity_error(str(error), "NotFound") from None
    if task.status in OPEN:
        raise retry_at_once("The attempt was superseded.")
    [result] = await task_results(store, [task])
    outcome = AttemptOutcome(**dict(result), head=task.head)
    if task.status in ("failed", "timed_out"):
        raise activity_error(outcome.error or "", outcome.error_type, outcome)
    return outcome

"""Sorts what ends an attempt: worth another or not, and what to tell the user."""

import sys
import traceback

from pydantic import ValidationError
from temporalio.exceptions import ApplicationError

from retinue.agents.gateway.errors import ProviderError
from retinue.journal.errors import Failure, Rejected
from retinue.types.errors import RetinueError, TaskFailed, ToolError


def diagnose(error: BaseException) -> Failure:
    """An exception as it goes on record, with whether and when to try again."""
    trace = "".join(traceback.format_exception(error))
    if isinstance(error, BaseExceptionGroup):  # of fallback models, or of a task group
        each = [diagnose(inner) for inner in error.exceptions]
        return Failure(
            each[0].type,
            "\n".join(one.message for one in each),
            trace,
            final=all(one.final for one in each),
            retry_after=min((one.retry_after for one in each if one.retry_after), default=None),
            is_outage=any(one.is_outage for one in each),
            bad_answer=any(one.bad_answer for one in each),
        )
    name, text = type(error).__name__, str(error)
    if isinstance(error, Rejected):
        return Failure("rejected", text, final=True)
    if isinstance(error, ProviderError):
        return error.failure()
    if isinstance(error, RetinueError | TaskFailed):
        return Failure(name, text, trace, final=True)
    if isinstance(error, ApplicationError):
        delay = error.next_retry_delay.total_seconds() if error.next_retry_delay else None
        return Failure(error.type or name, error.message, trace, final=error.non_retryable, retry_after=delay)
    if "pydantic_ai" in sys.modules:  # it is slow to import, and a worker may never need it
        from retinue.agents.pydantic_ai.model_failures import model_failure

        if failure := model_failure(error, trace):
            return failure
    message = text if isinstance(error, ToolError) else f"{name}: {text}"
    return Failure(name, message, trace, bad_answer=isinstance(error, ValidationError))

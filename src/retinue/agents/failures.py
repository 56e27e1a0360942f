"""Sorts what ends an attempt: worth another or not, and what to tell the user."""

import sys
import traceback

from pydantic import ValidationError
from temporalio.exceptions import ApplicationError

from retinue.journal.errors import Failure, Rejected
from retinue.types.errors import RetinueError, TaskFailed, ToolError

_LONGEST_RETRY_AFTER = 3600

_FIXES = {
    400: "The provider refused the request. If the context is too long, give the subagent less, or use a larger model.",
    401: "Check the provider's API key in the worker's environment.",
    402: "Check the billing of the provider's account.",
    403: "The provider's API key may not use this model.",
    404: "Check the model's name, and the provider's base URL.",
    413: "The request is too large. Give the subagent less.",
}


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
            bad_answer=any(one.bad_answer for one in each),
        )
    name, text = type(error).__name__, str(error)
    if isinstance(error, Rejected):
        return Failure("rejected", text, final=True)
    if isinstance(error, RetinueError | TaskFailed):
        return Failure(name, text, trace, final=True)
    if isinstance(error, ApplicationError):
        delay = error.next_retry_delay.total_seconds() if error.next_retry_delay else None
        return Failure(error.type or name, error.message, trace, final=error.non_retryable, retry_after=delay)
    if "pydantic_ai" in sys.modules and (failure := _model_failure(error, trace)):
        return failure
    message = text if isinstance(error, ToolError) else f"{name}: {text}"
    return Failure(name, message, trace, bad_answer=isinstance(error, ValidationError))


def _model_failure(error: BaseException, trace: str) -> Failure | None:
    import pydantic_ai as ai
    from pydantic_ai.durable_exec import model_error_retry_after

    name, text = type(error).__name__, str(error)
    if isinstance(error, ai.UsageLimitExceeded):
        return Failure("max_turns", "The subagent did not finish within its `max_turns`. Raise it.", trace, final=True)
    if isinstance(error, ai.UserError):
        return Failure(name, text, trace, final=True)
    if isinstance(error, ai.UnexpectedModelBehavior | ai.ModelRetry):
        cause = f" The last problem: {error.__cause__}" if error.__cause__ else ""
        return Failure(name, text + cause, trace, bad_answer=True)
    status = error.status_code if isinstance(error, ai.ModelHTTPError) else None
    if status and status < 500 and status not in (408, 409, 429):
        return Failure(name, f"{text}\n{_FIXES.get(status, _FIXES[400])}", trace, final=True, maybe_billed=False)
    if isinstance(error, ai.ModelAPIError):
        retry_after = model_error_retry_after(error, maximum=_LONGEST_RETRY_AFTER)
        return Failure(name, text, trace, retry_after=retry_after, maybe_billed=not status)
    return None

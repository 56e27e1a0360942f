"""Sorts what ends an attempt: worth another or not, and what to tell the user."""

import sys
import traceback
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError
from temporalio.exceptions import ApplicationError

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


class Rejected(ToolError):
    """A reviewer said no."""

    @classmethod
    def of(cls, what: str, answer: dict[str, Any]) -> "Rejected":
        reason = f": {answer['reason']}" if answer["reason"] else "."
        return cls(f"{what} was rejected by {answer['by'] or 'a reviewer'}{reason}")


@dataclass(frozen=True)
class Failure:
    type: str
    message: str
    traceback: str | None = None
    final: bool = False
    delay: float | None = None
    """What the provider asked for."""
    unsound: bool = False
    """The model's last answers are to blame, so the next attempt must not replay them."""


def diagnose(error: BaseException) -> Failure:
    trace = "".join(traceback.format_exception(error))
    if isinstance(error, BaseExceptionGroup):  # of fallback models, or of a task group
        each = [diagnose(inner) for inner in error.exceptions]
        return Failure(
            each[0].type,
            "\n".join(one.message for one in each),
            trace,
            final=all(one.final for one in each),
            delay=min((one.delay for one in each if one.delay), default=None),
            unsound=any(one.unsound for one in each),
        )
    name, text = type(error).__name__, str(error)
    if isinstance(error, Rejected):
        return Failure("rejected", text, final=True)
    if isinstance(error, RetinueError | TaskFailed):
        return Failure(name, text, trace, final=True)
    if isinstance(error, ApplicationError):
        delay = error.next_retry_delay.total_seconds() if error.next_retry_delay else None
        return Failure(error.type or name, error.message, trace, final=error.non_retryable, delay=delay)
    if "pydantic_ai" in sys.modules and (failure := _of_model(error, trace)):
        return failure
    message = text if isinstance(error, ToolError) else f"{name}: {text}"
    return Failure(name, message, trace, unsound=isinstance(error, ValidationError))


def _of_model(error: BaseException, trace: str) -> Failure | None:
    import pydantic_ai as ai
    from pydantic_ai.durable_exec import model_error_retry_after

    name, text = type(error).__name__, str(error)
    if isinstance(error, ai.UsageLimitExceeded):
        return Failure("max_turns", "The subagent did not finish within its `max_turns`. Raise it.", trace, final=True)
    if isinstance(error, ai.UserError):
        return Failure(name, text, trace, final=True)
    if isinstance(error, ai.UnexpectedModelBehavior | ai.ModelRetry):
        cause = f" The last problem: {error.__cause__}" if error.__cause__ else ""
        return Failure(name, text + cause, trace, unsound=True)
    if isinstance(error, ai.ModelHTTPError) and error.status_code < 500 and error.status_code not in (408, 409, 429):
        return Failure(name, f"{text}\n{_FIXES.get(error.status_code, _FIXES[400])}", trace, final=True)
    if isinstance(error, ai.ModelAPIError):
        return Failure(name, text, trace, delay=model_error_retry_after(error, maximum=_LONGEST_RETRY_AFTER))
    return None

"""Decides for each of pydantic-ai's errors whether to wait for the provider, try again, or stop and say the fix."""

import ssl

import pydantic_ai as ai

from retinue.agents.pydantic_ai.causes import ADDRESS_FIX, causes_of
from retinue.journal.errors import LONGEST_RETRY_AFTER, Failure

_FINAL_FIXES: dict[type[ai.ModelAPIError], str] = {
    ai.ModelQuotaExceededError: "The provider's account has no credit or quota left. Check its billing, then rerun.",
    ai.ModelContextWindowExceededError: "The context is too long. Give the subagent less, or use a larger model.",
    ai.ModelAuthenticationError: (
        "Check the provider's API key in the worker's environment, and that it may use this model. "
        "A model with a `base_url` in retinue.yaml gets only the key that its `api_key_env` names."
    ),
    ai.ModelNotFoundError: "Check the model's name, and the provider's base URL.",
    ai.ModelRequestRejectedError: "The provider refused the request. Check the subagent's `settings`, tools and input.",
}
"""Errors that the same request would meet again. The first match counts."""
_TOO_LARGE_FIX = (
    "One request is more than the provider allows this account, so waiting cannot help. "
    "Give the subagent less, or a lower `max_tokens` in its `settings`."
)
_NOT_BILLED = (ai.ModelHTTPError, ai.ModelRateLimitError, ai.ModelUnavailableError)
_PASSING = (
    ai.ModelRateLimitError,
    ai.ModelUnavailableError,
    ai.ModelServerError,
    ai.ModelConnectionError,
    ai.ModelRequestTimeout,
    ai.ModelEmptyResponseError,
)


class UnusableAnswer(ai.ModelAPIError):
    """An answer is empty, refused or cut off. As a `ModelAPIError`, it moves on to a fallback model."""

    is_refusal = False


def stopped_answer(model: str, response: ai.ModelResponse) -> ai.ModelAPIError | None:
    """The error for an answer that stopped for a cause that a higher `max_tokens` would not cure."""
    details = response.provider_details or {}
    if response.state == "incomplete":
        return ai.ModelConnectionError(model, "The provider's stream ended before the answer did.", phase="read")
    if details.get("finish_reason") == "model_context_window_exceeded":
        return ai.ModelContextWindowExceededError(model, "The model's context filled up in the middle of its answer.")
    if response.finish_reason == "content_filter":
        said = f": {details['refusal']}" if details.get("refusal") else "."
        error = UnusableAnswer(model, f"The model refused, or the provider's content filter stopped the answer{said}")
        error.is_refusal = True
        return error
    return None


def model_failure(error: BaseException, trace: str) -> Failure | None:
    """The failure for an error of pydantic-ai's, or None for any other."""
    name, text = type(error).__name__, str(error)
    if isinstance(error, ai.UsageLimitExceeded):
        return Failure("max_turns", "The subagent did not finish within its `max_turns`. Raise it.", trace, final=True)
    if isinstance(error, ai.UserError):
        return Failure(name, text, trace, final=True)
    if isinstance(error, ai.ModelAPIError):
        return _provider_failure(error, trace)
    if isinstance(error, ai.UnexpectedModelBehavior | ai.ModelRetry):
        cause = f" The last problem: {error.__cause__}" if error.__cause__ else ""
        return Failure(name, text + cause, trace, bad_answer=True)
    return None


def _provider_failure(error: ai.ModelAPIError, trace: str) -> Failure:
    name, text, status = type(error).__name__, str(error), getattr(error, "status_code", None)
    if isinstance(error, UnusableAnswer) and error.is_refusal:
        return Failure(name, f"{text}\nReword the request, or use another model.", trace, final=True)
    if fix := _final_fix(error, status):
        return Failure(name, f"{text}\n{fix}", trace, final=True, maybe_billed=False)
    is_outage, maybe_billed = isinstance(error, _PASSING) or status == 409, not isinstance(error, _NOT_BILLED)
    if isinstance(error, ai.ModelConnectionError) and not status:
        causes = list(causes_of(error))
        text = f"{text.rstrip('.')} ({error.model_name}): {causes[-1]!r}" if causes[1:] else text
        if error.phase in ("pool", "connect"):  # nothing was sent
            text, maybe_billed = f"{text}\nIf that lasts: {ADDRESS_FIX}", False
            is_outage = not any(isinstance(cause, ssl.SSLCertVerificationError) for cause in causes)
    retry_after = error.retry_after and min(error.retry_after, LONGEST_RETRY_AFTER)
    return Failure(name, text, trace, retry_after=retry_after, maybe_billed=maybe_billed, is_outage=is_outage)


def _final_fix(error: ai.ModelAPIError, status: int | None) -> str | None:
    # OpenAI sends a 429 for a request that alone is over the limit of a whole minute.
    if status == 413 or (isinstance(error, ai.ModelRateLimitError) and "Request too large" in error.message):
        return _TOO_LARGE_FIX
    is_refused = status and status < 500 and status != 409 and not isinstance(error, _PASSING)
    fixes = (fix for cause, fix in _FINAL_FIXES.items() if isinstance(error, cause))
    return next(fixes, _FINAL_FIXES[ai.ModelRequestRejectedError] if is_refused else None)

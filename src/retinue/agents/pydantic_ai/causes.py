"""Gives each error of a provider the class of its cause, whatever status or protocol it came with.

pydantic-ai does that for the errors that the large providers send with an error status. This adds those that arrive
inside a 200, and the wordings of other servers.
"""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import httpx2
import pydantic_ai as ai

from retinue.types.values import Json, as_text

ADDRESS_FIX = "Check the provider's address: `base_url` in retinue.yaml, or its variable."

_OVERLONG = re.compile(
    "|".join(
        [
            "context_length_exceeded|exceeds the context window",  # OpenAI
            "prompt is too long|exceed context limit",  # Anthropic
            "maximum (context|prompt) length",  # DeepSeek, vLLM, Mistral, OpenRouter and xAI
            "exceeded model token limit",  # Kimi
            "exceeds the available context size",  # llama.cpp, whose older versions send it as a 500
            "(longer|greater) than the (model's )?context length",  # SGLang, Together and LM Studio
        ]
    ),
    re.IGNORECASE,
)
_NO_CREDIT = re.compile(
    "insufficient[ _](quota|balance)|exceeded_current_quota|credit balance is too low|billing_error", re.IGNORECASE
)
_BY_CODE: dict[str, type[ai.ModelAPIError]] = {
    "402": ai.ModelQuotaExceededError,
    "429|.*rate_limit.*|too_many_requests": ai.ModelRateLimitError,
    "529|.*overloaded.*": ai.ModelOverloadedError,
    "503|.*unavailable.*": ai.ModelUnavailableError,
    r"5\d\d|408|server_error|api_error|timeout_error": ai.ModelServerError,
    "40[13]|authentication_error|permission_error|invalid_api_key": ai.ModelAuthenticationError,
    "404|.*not_found.*": ai.ModelNotFoundError,
    r"4\d\d|invalid_.*|request_too_large|content_filter|.*_policy.*": ai.ModelRequestRejectedError,
}
"""For an error that has no status, by a pattern for its code or its type. The first match counts."""

_MODEL_PATHS = ("/chat/completions", "/responses", "/messages")
_MAY_HOLD_ERROR = re.compile(rb'"error"\s*:\s*[{"]')


class _ErrorInBody(ai.ModelAPIError):
    """A provider answered 200, with an error in place of an answer."""


def notice_errors_in_bodies(sdk_client: object) -> None:
    """Has an SDK's HTTP client raise for an error inside a 200. The SDK would drop the message, or crash on it."""
    # The SDKs of OpenAI, Anthropic and Groq take an HTTP client, but have no public way to give it back.
    http = getattr(sdk_client, "_client", None)
    if isinstance(http, httpx2.AsyncClient) and _raise_error_in_body not in http.event_hooks["response"]:
        http.event_hooks["response"].append(_raise_error_in_body)


@contextmanager
def sorted_by_cause(name: str) -> Iterator[None]:
    """Within this, an error of the model of that name is raised as the class of its cause."""
    try:
        yield
    except ai.ModelAPIError as raised:
        # Anthropic's SDK takes whatever the HTTP client raises for a failed connection.
        error = next((inner for inner in causes_of(raised) if isinstance(inner, _ErrorInBody)), raised)
        cause = _cause(error)
        if cause is None and not isinstance(error, _ErrorInBody):
            raise
        raise (cause or ai.ModelAPIError)(
            name,
            error.message,
            body=error.body,
            provider_error_code=error.provider_error_code,
            provider_error_type=error.provider_error_type,
            retry_after=error.retry_after,
        ) from error


def causes_of(error: BaseException | None) -> Iterator[BaseException]:
    """The error, the one that it was raised from, and so on."""
    while error:
        yield error
        error = error.__cause__


def _cause(error: ai.ModelAPIError) -> type[ai.ModelAPIError] | None:
    """The class that an error should have, or None if it has it or nothing more is known."""
    if isinstance(error, ai.UnexpectedModelBehavior):  # its text may quote what the model said
        return None
    codes = [code for code in (error.provider_error_code, error.provider_error_type) if code]
    said = " ".join([*codes, error.message])
    cause: type[ai.ModelAPIError] | None = None
    if _NO_CREDIT.search(said):
        cause = ai.ModelQuotaExceededError
    elif _OVERLONG.search(said) and not isinstance(error, ai.ModelRateLimitError):
        cause = ai.ModelContextWindowExceededError
    elif type(error) in (ai.ModelAPIError, _ErrorInBody):
        fitting = (found for code in codes for pattern, found in _BY_CODE.items() if re.fullmatch(pattern, code))
        cause = next(fitting, None)
    return None if cause is None or isinstance(error, cause) else cause


async def _raise_error_in_body(response: httpx2.Response) -> None:
    media_type = response.headers.get("content-type", "")
    if response.status_code != 200 or not response.request.url.path.endswith(_MODEL_PATHS):
        return
    if "html" in media_type:
        page = (await response.aread())[:500].decode(errors="replace")
        raise _ErrorInBody("", f"The provider answered 200, with a web page: {page}\n{ADDRESS_FIX}")
    if "json" in media_type and (error := _error_in(await response.aread())):
        fields = error if isinstance(error, dict) else {}
        raise _ErrorInBody(
            "",
            f"The provider answered 200, with the error: {as_text(error)}",
            body=error,
            provider_error_code=str(fields.get("code") or "") or None,
            provider_error_type=str(fields.get("type") or "") or None,
        )


def _error_in(content: bytes) -> Json:
    """OpenRouter puts an error that came part way through an answer into that answer's choice."""
    if not _MAY_HOLD_ERROR.search(content):  # which spares parsing every answer twice
        return None
    with suppress(ValueError, LookupError, TypeError, AttributeError):
        body = json.loads(content)
        return body.get("error") or body["choices"][0]["error"]
    return None

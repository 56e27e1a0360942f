"""How long a model's answer can be, and how its server is told to keep to less when a budget can pay for no more."""

import re
from dataclasses import dataclass, replace
from typing import Any, Self, cast
from urllib.parse import urlsplit

from pydantic_ai import (
    ModelContextWindowExceededError,
    ModelQuotaExceededError,
    ModelRateLimitError,
    ModelRequestRejectedError,
)
from pydantic_ai.models import Model
from pydantic_ai.profiles.anthropic import ANTHROPIC_THINKING_BUDGET_MAP
from pydantic_ai.settings import ModelSettings

from retinue.journal.budgets import MOST_OUTPUT_TOKENS, USUAL_OUTPUT_TOKENS, RequestSize

_TOO_LARGE = re.compile(r"max_?\w*tokens|request too large", re.IGNORECASE)
_NUMBER = re.compile(r"\b\d{4,6}\b")
_WRONG_FIELD = re.compile(r"max_tokens\W+is not supported", re.IGNORECASE)


@dataclass
class ServerLimits:
    """What a model's server takes as a limit on an answer, as far as its refusals have shown."""

    old_field: bool
    """Whether a limit goes out as `max_tokens`. Many Chat Completions servers ignore `max_completion_tokens`."""
    largest_limit: int = MOST_OUTPUT_TOKENS

    @classmethod
    def of(cls, model: Model) -> Self:
        """What is assumed at first. pydantic-ai knows the field of each named provider, but not of a bare address."""
        if model.system != "openai" or urlsplit(model.base_url or "").hostname == "api.openai.com":
            return cls(old_field=False)
        from pydantic_ai.models.openai import OpenAIChatModel

        return cls(old_field=isinstance(model, OpenAIChatModel))


class AnswerLength:
    """The limit on the answer to one request. It adds none while the budget can pay for the longest answer."""

    def __init__(self, model: Model, server: ServerLimits, settings: ModelSettings | None, window: int | None) -> None:
        """`window` is the size of the model's context, if that is known."""
        self._known, self._tried = server, server
        self._model, self._settings = model, settings
        self._merged: dict[str, Any] = {**(model.settings or {}), **(settings or {})}
        self._own_limit: int | None = self._merged.get("max_tokens")
        longest = cast(int | None, model.profile.get("anthropic_max_output_tokens")) or MOST_OUTPUT_TOKENS
        self._longest = self._own_limit or min(longest, window or longest)
        self._sent_limit: int | None = None

    def size(self, input_tokens: int) -> RequestSize:
        """What a budget must know of the request."""
        return RequestSize(input_tokens, self._longest, self._thinking_budget(), has_own_limit=bool(self._own_limit))

    def settings(self, reserved: int | None) -> ModelSettings | None:
        """The request's settings, for an answer of at most `reserved` tokens. With None, no budget applies."""
        self._sent_limit = None
        if reserved is None or (reserved >= self._longest and not self._own_limit):
            return self._settings
        self._sent_limit = limit = reserved if self._own_limit else min(reserved, self._tried.largest_limit)
        settings: ModelSettings = {**(self._settings or {}), "max_tokens": limit}
        if self._tried.old_field:
            from openai import omit

            fields = {"max_tokens": limit, "max_completion_tokens": omit}  # OpenAI refuses a request that has both
            settings["extra_body"] = {**(self._merged.get("extra_body") or {}), **fields}
        return settings

    def confirm(self) -> None:
        """Is called when the server has taken the request. Later requests then begin with what this one has learnt."""
        self._known.old_field &= self._tried.old_field
        self._known.largest_limit = min(self._known.largest_limit, self._tried.largest_limit)
        self._sent_limit = None

    def learn_from(self, error: Exception) -> bool:
        """Whether the server refused only the limit that was added. The next `settings` then avoid that.

        Some providers hold the limit against a rate limit or the account's credit, and refuse it in those terms.
        """
        limit, text = self._sent_limit, str(error)
        if not (limit and isinstance(error, ModelRequestRejectedError | ModelRateLimitError | ModelQuotaExceededError)):
            return False
        if isinstance(error, ModelRateLimitError) and "Request too large" not in text:
            return False  # waiting cures that, and shortens no answer
        if isinstance(error, ModelQuotaExceededError):
            self._known = replace(self._known)  # credit comes and goes, so later requests learn nothing from this one
        if self._tried.old_field and _WRONG_FIELD.search(text):
            self._tried = replace(self._tried, old_field=False)
        elif self._own_limit:
            return False
        elif isinstance(error, ModelContextWindowExceededError):
            self._longest = limit  # the context has no room for that much, so it is limit enough
        elif _TOO_LARGE.search(text) and limit > USUAL_OUTPUT_TOKENS:
            # Servers word this in many ways, but nearly all of them name their maximum.
            named = [number for number in map(int, _NUMBER.findall(text)) if USUAL_OUTPUT_TOKENS <= number < limit]
            self._tried = replace(self._tried, largest_limit=max(named, default=limit // 2))
        else:
            return False
        return True

    def _thinking_budget(self) -> int:
        """The tokens that a Claude model is given to think in. Anthropic refuses a `max_tokens` that is no larger."""
        settings, profile = self._merged, self._model.profile
        for holder in ("extra_body", "bedrock_additional_model_requests_fields"):
            if isinstance(thinking := (settings.get(holder) or {}).get("thinking"), dict):
                return int(thinking.get("budget_tokens", 0))
        if thinking := settings.get("anthropic_thinking"):
            return int(thinking.get("budget_tokens", 0))
        if profile.get("anthropic_supports_adaptive_thinking") is False:
            return ANTHROPIC_THINKING_BUDGET_MAP.get(settings.get("thinking", False), 0)
        return 0

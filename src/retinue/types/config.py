"""`retinue.yaml`: what all teams of a project share."""

import re
from typing import Annotated

from pydantic import AfterValidator, Field

from retinue.types.options import Seconds, Strict


def _compiles(pattern: str) -> str:
    try:
        re.compile(pattern)
    except re.error as error:
        raise ValueError(f"not a regular expression: {error}") from None
    return pattern


class Price(Strict):
    input: float = Field(ge=0)
    output: float = Field(ge=0)
    cached_input: float | None = Field(default=None, ge=0)


class ModelConfig(Strict):
    """Limits hold across all runs and workers."""

    concurrent: int | None = Field(default=None, ge=1)
    requests_per_minute: int | None = Field(default=None, ge=1)
    tokens_per_minute: int | None = Field(default=None, ge=1)
    usd_per_million: Price | None = None

    @property
    def limited(self) -> bool:
        return bool(self.concurrent or self.requests_per_minute or self.tokens_per_minute)


class MaskConfig(Strict):
    enabled: bool = True
    patterns: list[Annotated[str, AfterValidator(_compiles)]] = []
    fields: list[str] = []
    before_model: bool = False


class ProjectConfig(Strict):
    models: dict[str, ModelConfig] = {}
    mask: MaskConfig = MaskConfig()
    review_webhook: str | None = None
    max_open_runs: int = Field(default=10_000, ge=1)
    heartbeat_timeout: Seconds = 30
    """How long a silent worker keeps its attempts."""
    drain_timeout: Seconds = 20
    """How long a stopping worker lets calls in flight finish."""

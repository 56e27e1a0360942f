"""Who is told of what: an entry under `notifications` in `retinue.yaml`."""

from typing import Literal, Self, TypeAlias, get_args

from pydantic import Field, field_validator, model_validator

from retinue.types.errors import RetinueError
from retinue.types.labels import checked_labels
from retinue.types.options import Seconds, Strict

NotificationType: TypeAlias = Literal["failed", "partial", "budget", "review", "deadline"]
"""A run failed or timed out, succeeded with failed tasks, or ran out of budget. A review opened, or is soon due."""


class ReceiverConfig(Strict):
    """Where notifications go, and which."""

    webhook: str | None = None
    """An address that gets JSON."""
    secret: str | None = None
    """Signs what the webhook gets. Several, with commas, each add a signature."""
    apprise: str | None = None
    """A chat or mail service, as one of Apprise's URLs."""
    on: list[NotificationType] = Field(default=list(get_args(NotificationType)), min_length=1)
    teams: list[str] = []
    """By default all."""
    labels: dict[str, str] = {}
    """Those that a run must have."""
    before_deadline: Seconds | None = None
    """How long before a review's deadline `deadline` is sent. By default with a quarter of its time left."""

    @field_validator("on", "teams", mode="before")
    @classmethod
    def _one_is_a_list(cls, value: object) -> object:
        return [value] if isinstance(value, str) else value

    @field_validator("labels", mode="before")
    @classmethod
    def _as_runs_have_them(cls, value: object) -> dict[str, str]:
        try:
            return checked_labels(value)
        except RetinueError as error:
            raise ValueError(str(error)) from None

    @model_validator(mode="after")
    def _has_one_address(self) -> Self:
        if (self.webhook is None) == (self.apprise is None):
            raise ValueError("give either `webhook`, an address that gets JSON, or `apprise`, a URL for chat or mail")
        if self.secret is not None and self.webhook is None:
            raise ValueError("only a `webhook` is signed. Leave `secret` out")
        return self

    def follows(self, team: str, labels: dict[str, str]) -> bool:
        """Whether it wants to hear of a run of that team, with those labels."""
        has_labels = all(labels.get(name, "") == value for name, value in self.labels.items())
        return has_labels and (not self.teams or team in self.teams)

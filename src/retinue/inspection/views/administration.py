"""Views of what outlasts a run: schedules and tokens."""

from datetime import datetime

from retinue.inspection.views.base import View
from retinue.inspection.views.runs import RunSummary
from retinue.storage.queries.tokens import Role


class ScheduleView(View):
    """A schedule that starts a team."""

    schedule_id: str
    team: str
    cron: str
    timezone: str
    overlap: str
    paused: bool
    next_at: datetime | None
    labels: dict[str, str] = {}
    """Those that its runs get, masked."""
    last_run: RunSummary | None = None
    """The newest of its runs that a worker has taken up."""
    warning: str | None = None
    """Is set if the schedule does not fire when cron would, because an earlier release made it."""


class FiringsView(View):
    """When a schedule will fire."""

    times: list[datetime]
    """The next few, in the schedule's time zone."""
    warnings: list[str]
    """Where it may not do what its line seems to say, as at a change of the clocks in the coming year."""


class TokenView(View):
    """A token for the console, without its secret."""

    name: str
    role: Role
    created_at: datetime
    teams: list[str] | None = None
    """The only teams whose runs it reaches. None means all."""
    expires_at: datetime | None = None
    expired: bool = False

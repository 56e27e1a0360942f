"""Parses the filters that narrow a list of runs or tasks."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Self, TypeAlias, get_args

from retinue.inspection.matching import Needle
from retinue.types.errors import RetinueError, suggest
from retinue.types.options import seconds
from retinue.types.status import OPEN, Status
from retinue.types.values import storable

Moment: TypeAlias = datetime | timedelta | str | None
"""A time, or how long ago: `"2025-03-01"`, `"2025-03-01T14:30"`, `"90m"`, `"7d"`. With no zone, local time."""


def _moment(given: Moment, name: str) -> datetime | None:
    if given is None or given == "":
        return None
    try:
        if isinstance(given, timedelta) or (isinstance(given, str) and given.strip().lower().endswith(tuple("smhd"))):
            return datetime.now(UTC) - timedelta(seconds=float(str(seconds(given))))
        return (datetime.fromisoformat(given.strip()) if isinstance(given, str) else given).astimezone(UTC)
    except (ValueError, OverflowError):
        raise RetinueError(
            f"{name}: {str(given)[:60]!r} is not a time. Write it like 2025-03-01, 2025-03-01T14:30, 90m or 7d."
        ) from None


def _statuses(given: str | None) -> list[str] | None:
    statuses: list[str] = []
    known = (*get_args(Status), "open")
    for word in (given or "").lower().replace(",", " ").split():
        if word not in known:
            raise RetinueError(f"status: there is no status {word[:60]!r}.{suggest(word, known)}")
        statuses += OPEN if word == "open" else [word]
    return statuses or None


def check_page(limit: int, offset: int = 0) -> None:
    """Raises `RetinueError` unless both are counts that Postgres takes."""
    if not (0 <= limit < 2**62 and 0 <= offset < 2**62):
        raise RetinueError(f"limit and offset must be counts from 0 up, not {limit} and {offset}.")


@dataclass(frozen=True)
class ListFilters:
    """Checked filters, and the page to return. A filter that is None lets everything through."""

    team: str | None
    agent: str | None
    statuses: list[str] | None
    since: datetime | None
    until: datetime | None
    needle: Needle | None
    limit: int
    offset: int

    @property
    def columns(self) -> tuple[str | None, str | None, list[str] | None, datetime | None, datetime | None]:
        """The filters that Postgres applies, in the order in which the list queries take them."""
        return self.team, self.agent, self.statuses, self.since, self.until

    @classmethod
    def parse(
        cls,
        team: str | None = None,
        agent: str | None = None,
        status: str | None = None,
        since: Moment = None,
        until: Moment = None,
        text: str | None = None,
        limit: int = 0,
        offset: int = 0,
    ) -> Self:
        """Checks what a caller gave. An empty value filters nothing.

        `status` may list several with commas, and `open` stands for all in which a run or a task has not ended.
        """
        check_page(limit, offset)
        start, end = _moment(since, "since"), _moment(until, "until")
        if start and end and start > end:
            raise RetinueError("since is later than until, so nothing lies between them. Swap the two.")
        needle = Needle(text, whole_words=False) if text and text.strip() else None
        names = (storable(team) if team else None, storable(agent) if agent else None)
        return cls(*names, _statuses(status), start, end, needle, limit, offset)

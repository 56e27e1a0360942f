"""Parses the filters that narrow a list of runs or tasks."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import Any, Self, TypeAlias, get_args

from retinue.inspection.search import SearchText
from retinue.types.errors import RetinueError, suggest
from retinue.types.labels import label_name, label_value
from retinue.types.options import seconds
from retinue.types.status import OPEN, Status
from retinue.types.values import storable

Moment: TypeAlias = datetime | timedelta | str | None
"""A time, or how long ago: `"2025-03-01"`, `"2025-03-01T14:30"`, `"90m"`, `"7d"`. With no zone, local time."""

LabelFilter: TypeAlias = Mapping[str, str | Sequence[str]]
"""The labels that a run must all have, like `{"customer": "acme"}`. Of a list of values, it must have one."""

PARTIAL = "partial"
"""In a filter, this status stands for the runs that have succeeded although tasks of theirs failed."""

_VERSIONED_AGENT = re.compile(r"(.+)@([0-9a-fA-F]{4,64})")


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


def _labels(given: LabelFilter) -> dict[str, list[str]]:
    labels = {}
    for typed_name, values in given.items():
        name = label_name(typed_name)
        listed = values if isinstance(values, list | tuple) else [values]
        labels[name] = [label_value(name, value) for value in listed]
        if not (listed and all(labels[name])):  # as from a shell variable that is not set
            raise RetinueError(f"The filter on the label {name} has no value. Write it like {name}=VALUE.")
    return labels


def _statuses(given: str | None, *, of_runs: bool) -> list[str] | None:
    statuses: list[str] = []
    known = (*get_args(Status), "open", *[PARTIAL] * of_runs)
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

    teams: Sequence[str] | None
    agent: str | None
    statuses: list[str] | None
    since: datetime | None
    until: datetime | None
    search: SearchText | None
    limit: int
    offset: int
    version: str | None
    """The start of the digest of the definition of `agent`."""
    labels: dict[str, list[str]]
    thread: str | None
    step: str | None

    def columns(self) -> dict[str, Any]:
        """The filters that the queries for both runs and tasks take as they are."""
        return {name: getattr(self, name) for name in ("teams", "agent", "version", "statuses", "since", "until")}

    def within(self, teams: Sequence[str] | None) -> Self:
        """These filters, letting no other teams through than those. None stands for all."""
        if teams is None:
            return self
        return replace(self, teams=[team for team in teams if self.teams is None or team in self.teams])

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
        *,
        labels: LabelFilter | None = None,
        thread: str | None = None,
        step: str | None = None,
        of_runs: bool = False,
    ) -> Self:
        """Checks what a caller gave. An empty value filters nothing.

        `status` may list several with commas, and `open` stands for all in which a run or a task has not ended.
        `agent` may be `NAME@VERSION`.
        """
        check_page(limit, offset)
        start, end = _moment(since, "since"), _moment(until, "until")
        if start and end and start > end:
            raise RetinueError("since is later than until, so nothing lies between them. Swap the two.")
        search = SearchText(text) if text and text.strip() else None
        version = None
        if versioned := _VERSIONED_AGENT.fullmatch(agent or ""):
            agent, version = versioned[1], versioned[2].lower()
        team, agent, thread, step = (storable(name) if name else None for name in (team, agent, thread, step))
        teams, statuses = [team] if team else None, _statuses(status, of_runs=of_runs)
        return cls(
            teams, agent, statuses, start, end, search, limit, offset, version, _labels(labels or {}), thread, step
        )

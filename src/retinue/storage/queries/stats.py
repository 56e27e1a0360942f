"""Sums over the runs that were created from `since` to `until`. A filter that is None lets everything through."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from retinue.storage.query import Executor, query


@dataclass(kw_only=True)
class GroupTotals:
    """The sums of one group: a team, an agent, a version, a tool, a model, or the runs or tasks of one period."""

    scope: str
    """`team`, `agent`, `version`, `tool`, `model` or `label`; for a period `runs` or `tasks`."""
    name: str
    """For a period, its index."""
    team: str
    version: str
    count: int
    ended: int
    failed: int
    partial: int
    retried: int
    retries: int
    input_tokens: int
    cached_tokens: int
    output_tokens: int
    usd: float
    first_at: datetime
    last_at: datetime
    percentiles: list[float] | None
    """The 50th and the 95th, of the durations in seconds."""


@dataclass(kw_only=True)
class CauseCount:
    """How often a team, or a version of an agent, failed with one type of error."""

    scope: str
    name: str
    team: str
    version: str
    cause: str | None
    count: int


@dataclass(kw_only=True)
class CallErrorCount:
    """How often a tool or a model failed with one error. The error's type is inside the snapshot `error`."""

    scope: str
    name: str
    error: str | None
    count: int


@dataclass(kw_only=True)
class LabelledRuns:
    """One stored label, and the runs that have it."""

    entry: str
    run_ids: list[str]


@query
async def labelled(
    db: Executor,
    teams: Sequence[str] | None,
    since: datetime | None,
    until: datetime | None,
    labels: Sequence[str] | None,
    names: Sequence[str],
) -> list[LabelledRuns]:
    """The runs' labels of those names, in the order of their first use."""


@query
async def label_names(
    db: Executor,
    teams: Sequence[str] | None,
    since: datetime | None,
    until: datetime | None,
    labels: Sequence[str] | None,
) -> list[str]:
    """The names of the runs' labels, in order."""


@query
async def first_run_at(
    db: Executor,
    teams: Sequence[str] | None,
    since: datetime | None,
    until: datetime | None,
    labels: Sequence[str] | None,
) -> datetime | None:
    """When the first of the runs was created."""


@query
async def groups(
    db: Executor,
    teams: Sequence[str] | None,
    agent: str | None,
    since: datetime | None,
    until: datetime | None,
    labels: Sequence[str] | None,
    label_runs: Sequence[str] | None,
    label_values: Sequence[str] | None,
    step_seconds: int,
    start: datetime,
) -> list[GroupTotals]:
    """A row for each team, agent, version, tool and model, and two for each period of `step_seconds` from `start`.

    `label_values` gives a value for each of `label_runs`. Each value then has a row too, and so has "" for other runs.
    """


@query
async def causes(
    db: Executor,
    teams: Sequence[str] | None,
    agent: str | None,
    since: datetime | None,
    until: datetime | None,
    labels: Sequence[str] | None,
    label_runs: Sequence[str] | None,
    label_values: Sequence[str] | None,
) -> list[CauseCount]:
    """The types of error of failed runs, failed attempts, and tasks that were marked as wrong."""


@query
async def call_errors(
    db: Executor,
    teams: Sequence[str] | None,
    agent: str | None,
    since: datetime | None,
    until: datetime | None,
    labels: Sequence[str] | None,
) -> list[CallErrorCount]:
    """The 1,000 commonest errors of tools and models."""

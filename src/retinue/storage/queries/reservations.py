"""Reservations against budgets and model limits. Their table is `permits`."""

from dataclasses import dataclass

from retinue.storage.query import Executor, query


@dataclass(frozen=True, kw_only=True)
class ReservationRequest:
    """Asks to reserve the most that a model request can cost. The last three are the model's limits."""

    permit_id: str
    run_id: str
    task_id: str
    sub_teams: list[str]
    """The ids of the sub-teams' tasks above it that have budgets."""
    attempt: int
    model: str
    tokens: int
    usd: float
    """These two are what it is likely to cost."""
    most_tokens: int
    most_usd: float
    concurrent: int | None
    requests_per_minute: int | None
    tokens_per_minute: int | None


@dataclass(frozen=True, kw_only=True)
class ReservationAnswer:
    """Whether a request was granted. If it was not, and there is no `scope`, it must wait for its model's limits."""

    granted: bool
    scope: str | None
    """Whose budget has too little left: `run`, `task` or one of `sub_teams`. The other fields are that budget's."""
    crowded: bool
    """Whether it would have enough if no other request were in flight."""
    budget_tokens: int | None
    budget_usd: float | None
    spent_tokens: int
    spent_usd: float


@query
async def reserve(db: Executor, requests: str) -> list[ReservationAnswer]:
    """Answers each of a JSON list of `ReservationRequest`s, in order. Asking again with the same id is harmless."""


@query
async def sweep(db: Executor) -> None:
    """Deletes the reservations that no longer count against anything."""

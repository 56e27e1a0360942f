"""Reviews: opening and deciding them."""

from collections.abc import Sequence
from dataclasses import dataclass

from retinue.storage.query import Executor, query
from retinue.storage.rows import ReviewRow


@dataclass(kw_only=True)
class TimedReview(ReviewRow):
    """A review with the time to its deadline, by the database's clock."""

    seconds_left: float | None


@query
async def open(
    db: Executor,
    review_id: str,
    run_id: str,
    task_id: str,
    position: str,
    kind: str,
    subject: str,
    decisions: Sequence[str],
    otherwise: str,
    seconds: float | None,
) -> None:
    """Adds a review whose deadline is in `seconds`, unless it exists."""


@query
async def get(db: Executor, review_id: str) -> ReviewRow | None:
    """The review with that id."""


@query
async def of_task(db: Executor, task_id: str, known: Sequence[str] = ()) -> list[TimedReview]:
    """A task's reviews, open and decided, except those whose ids are `known`."""


@query
async def of_tasks(db: Executor, task_ids: Sequence[str]) -> list[ReviewRow]:
    """The reviews of those tasks, unless their run was forgotten, in no order."""


@query
async def decide(db: Executor, review_id: str, decision: str, answer: str, request_id: str) -> None:
    """Stores the decision. `answer` is a snapshot."""


@query
async def withdraw(db: Executor, task_ids: Sequence[str]) -> None:
    """Closes the open reviews of tasks that have ended."""

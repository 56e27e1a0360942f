"""An attempt's questions for a person: approvals, unknown outcomes, and reviews of its output."""

from typing import NoReturn

from retinue.journal.tracker import CallTracker
from retinue.storage.reviews import Question
from retinue.storage.rows import ReviewRow
from retinue.storage.store import Store
from retinue.types.values import Json


class Reviews:
    """The answers that a task has had, and the questions that this attempt ends on."""

    def __init__(self, store: Store, tracker: CallTracker, recorded: dict[str, ReviewRow]) -> None:
        self.recorded = recorded
        """The task's reviews when the attempt began, by key."""
        self.pending: dict[str, Question] = {}
        """What suspended calls wait to hear, by key. These reviews are opened when the attempt ends."""
        self._store, self._tracker = store, tracker

    async def answer(self, key: str) -> dict[str, Json] | None:
        """The reviewer's answer to the question with that key, or None if there is none yet."""
        review = self.recorded.get(key)
        return dict(await self._store.snapshot_value(review.answer)) if review and review.answer else None

    async def subject(self, key: str) -> dict[str, Json]:
        """What the recorded review with that key showed: the fields of its `Question`."""
        return dict(await self._store.snapshot_value(self.recorded[key].subject))

    async def ask(self, question: Question) -> NoReturn:
        """Suspends the caller. The next attempt begins once a person has answered."""
        self.pending[question.position] = question
        await self._tracker.suspend()

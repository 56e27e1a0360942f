"""Decides how long a task waits for a provider that is down, overloaded or limiting it, and when it gives up.

Such a failure uses up no retry. What counts is how long the outage has lasted since a model last answered the task.
Each `task_retrying` event carries that count on to the next attempt.
"""

import random
from dataclasses import dataclass
from datetime import UTC, datetime

from temporalio import activity

from retinue.journal.errors import Failure
from retinue.journal.prices import is_local
from retinue.storage import queries
from retinue.tasks.attempts import Attempt
from retinue.types.specs import MODEL_LED_KINDS

_LONG_WAIT_SECONDS = 10
"""The workflow takes over a wait this long, which frees the task's slot in its team. Shorter ones are Temporal's."""

_MOST_TEMPORAL_ATTEMPTS = 50
"""Temporal limits an activity's attempts. After this many the workflow waits, and then schedules a new activity."""


@dataclass(frozen=True)
class Outage:
    """The provider's failures since a task last got further."""

    failures: int
    seconds: float
    """Spent in those attempts and in the waits between them. A pause, or a wait for a slot or a worker, adds none."""
    answers: int
    """How many answers of models the task had by then."""

    def delay(self, attempt: Attempt, failure: Failure) -> float:
        """The seconds until the next attempt. They vary, so that tasks that failed together do not return together."""
        backoff = attempt.context.definition.backoff.delay(self.failures) * random.uniform(0.5, 1)
        return round(max(backoff, (failure.retry_after or 0) * random.uniform(1, 1.25), 0.001), 3)

    def is_too_long(self, attempt: Attempt) -> bool:
        """Whether to give up. A single long `Retry-After` does not cut the task's usual number of attempts."""
        spec = attempt.context.definition
        return self.seconds >= (spec.max_outage or 0) and self.failures > spec.max_retries

    def last_words(self) -> str:
        """What the error of a task that gives up adds to the provider's own."""
        return (
            f"The provider failed {self.failures} times in a row, over {self.seconds:.0f} s. "
            "Rerun once it is back, raise `max_outage`, or name a fallback model."
        )


async def current_outage(attempt: Attempt, failure: Failure) -> Outage | None:
    """The outage that this failure is part of, or None if it counts against `max_retries` like any other."""
    store, task = attempt.fence.store, attempt.context.task
    # The embedded model has nobody to repair it meanwhile.
    if not (failure.is_outage and attempt.context.definition.max_outage) or is_local(task.model):
        return None
    answers, event = _answers(attempt), await queries.tasks.last_retry(store, task.task_id)
    payload = store.event_body(event)[1] if event else {}
    if "outage" not in payload or answers > (before := Outage(**payload["outage"])).answers:
        return Outage(1, 0, answers)
    took = max((datetime.now(UTC) - activity.info().started_time).total_seconds(), 0)
    return Outage(before.failures + 1, round(before.seconds + payload["delay"] + took, 3), before.answers)


def workflow_waits(delay: float, may_free_slot: bool) -> bool:
    """Whether the activity ends, and leaves the wait to its workflow."""
    return (may_free_slot and delay >= _LONG_WAIT_SECONDS) or activity.info().attempt >= _MOST_TEMPORAL_ATTEMPTS


def _answers(attempt: Attempt) -> int:
    if attempt.context.definition.kind in MODEL_LED_KINDS:
        return sum(entry.row.kind == "model" for entry in attempt.calls.journal.entries.values())
    # A function that puts the time into a prompt adds to its journal in every attempt, and yet gets no further.
    return attempt.calls.models.answered

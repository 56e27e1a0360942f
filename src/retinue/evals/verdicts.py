"""What people have said of recorded outputs, by their reviews and by `retinue fail`."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from retinue.storage import queries
from retinue.storage.control import MARKED_WRONG
from retinue.storage.rows import ReviewRow, TaskRow
from retinue.storage.store import Reader
from retinue.types.evals import same_value
from retinue.types.options import SAMPLE_QUESTION
from retinue.types.values import Json

ABSENT: Json = object()
"""Stands for no output, since null is one."""


@dataclass
class Verdicts:
    """What is known of one task's output."""

    first: Json = ABSENT
    """What it gave before any feedback."""
    confidence: float | None = None
    """That of `first`."""
    expected: Json = ABSENT
    avoid: list[Json] = field(default_factory=list)
    was_sampled: bool = False
    """Whether `review: {sample}` had a person decide on `first`."""
    reviews: list[ReviewRow] = field(default_factory=list)

    @property
    def was_right(self) -> bool | None:
        """Whether `first` was right, or None if no person has said."""
        if any(same_value(self.first, wrong) for wrong in self.avoid):
            return False
        return None if self.expected is ABSENT else same_value(self.first, self.expected)


async def read_verdicts(reader: Reader, tasks: Sequence[TaskRow]) -> dict[str, Verdicts]:
    """By task id. A reused task has the reviews of the one that did the work. A deadline's decision is no verdict."""
    reviews = defaultdict(list)
    for review in await queries.reviews.of_tasks(reader, [task.reused_from or task.task_id for task in tasks]):
        if review.kind == "output":
            reviews[review.task_id].append(review)
    names = [name for rows in reviews.values() for row in rows for name in (row.subject, row.answer)]
    values = await reader.snapshot_values([*names, *(name for task in tasks for name in (task.output, task.review))])
    found = {}
    for task in tasks:
        rows = sorted(reviews[task.reused_from or task.task_id], key=lambda row: row.opened_at)
        output, last_answer = values.get(task.output, ABSENT), values.get(task.review)
        decided = [(values[row.subject], values.get(row.answer)) for row in rows]
        if not decided and last_answer:  # a fork was given this output, or the reviewed run has been archived
            proposal = ABSENT if last_answer["edited"] else output
            decided = [({"proposal": proposal, "confidence": task.confidence, "question": ""}, last_answer)]
        verdicts = found[task.task_id] = _from_reviews(decided) if decided else Verdicts(output, task.confidence)
        verdicts.reviews = [row for row in rows if row.answer]
        if task.error_type == MARKED_WRONG and output is not ABSENT:
            verdicts.expected = ABSENT
            verdicts.avoid.append(output)
    return found


def _from_reviews(decided: list[tuple[Json, Json]]) -> Verdicts:
    first, first_answer = decided[0]
    verdicts = Verdicts(first["proposal"], first["confidence"])
    verdicts.was_sampled = first["question"] == SAMPLE_QUESTION and _is_a_persons(first_answer)
    for subject, answer in decided:
        if _is_a_persons(answer) and answer["decision"] == "approve":
            verdicts.expected = answer["output"] if answer["edited"] else subject["proposal"]
        elif _is_a_persons(answer) and subject["proposal"] is not ABSENT:
            verdicts.avoid.append(subject["proposal"])
    verdicts.avoid = [wrong for wrong in verdicts.avoid if not same_value(wrong, verdicts.expected)]
    return verdicts


def _is_a_persons(answer: Json) -> bool:
    return bool(answer) and answer["channel"] != "deadline"

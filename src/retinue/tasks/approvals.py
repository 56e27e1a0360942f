"""A task that runs again keeps its predecessor's approvals. Asked the same, its review gets the same answer at once."""

from collections.abc import Iterable

from retinue.storage import queries
from retinue.storage.change import Change
from retinue.storage.reviews import Question, review_id
from retinue.storage.rows import ReviewRow
from retinue.storage.store import Transaction
from retinue.tasks.inheritance import Inheritance
from retinue.types.values import Json, fingerprint


def answer_stands(answer: dict[str, Json], deadline: float | None, otherwise: str) -> bool:
    """A person's answer stands. One that a deadline gave does so only while a deadline would give it again."""
    return bool(answer["channel"] != "deadline" or (deadline and answer["decision"] == otherwise))


async def answer_as_before(
    tx: Transaction, change: Change, opened: list[Question], recorded: Iterable[ReviewRow]
) -> None:
    """Decides those of the reviews that `change` has just opened which the task's predecessor had an answer to.

    An answer is used once, so it is left out if one of the task's `recorded` reviews has it.
    """
    spent = {review.answer for review in recorded}
    approvals = [
        approval
        for approval in (await Inheritance.read(tx, change.task.task_id)).approvals
        if approval.answer not in spent
    ]
    values = await tx.snapshot_values(name for approval in approvals for name in (approval.subject, approval.answer))
    for asked in opened:
        for approval in reversed(approvals):  # of two answers about the same output, the later one counts
            subject, answer = values[approval.subject], values[approval.answer]
            if _is_same_question(asked, subject) and answer_stands(answer, asked.deadline, asked.otherwise):
                approvals.remove(approval)
                name = review_id(change.task.task_id, asked.position)
                await queries.reviews.decide(tx, name, answer["decision"], approval.answer, name)
                change.event(
                    "review_decided",
                    reasoning=answer["reason"],
                    review_id=name,
                    decision=answer["decision"],
                    answer={"snapshot": approval.answer},
                    output=change.snapshot_ref(answer["output"]) if answer["edited"] else None,
                    reused_from=answer["review_id"],
                    by=answer["by"],
                    channel=answer["channel"],
                )
                break


def _is_same_question(asked: Question, subject: dict[str, Json]) -> bool:
    """The wording counts for a tool, since "May it run?" and "Did it take effect?" show the same arguments."""
    if asked.tool != subject["tool"] or (asked.tool and asked.question != subject["question"]):
        return False
    return fingerprint(asked.proposal, asked.files) == fingerprint(subject["proposal"], subject.get("files"))

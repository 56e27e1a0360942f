"""Questions for a person, and their answers."""

from dataclasses import dataclass, field

from pydantic import BaseModel, ConfigDict, Field

from retinue.definitions.schemas import schema_errors
from retinue.storage import attested, queries
from retinue.storage.change import Change
from retinue.storage.control import Actor
from retinue.storage.notices import queue_notice
from retinue.storage.notifications import queue_notification
from retinue.storage.rows import ReviewRow
from retinue.storage.store import Transaction
from retinue.types.errors import Conflict, NotFound, RetinueError
from retinue.types.messages import Notice
from retinue.types.status import ReviewKind
from retinue.types.values import Json, fingerprint, storable

DECISIONS: dict[ReviewKind, tuple[str, ...]] = {
    "output": ("approve", "revise", "reject"),
    "tool": ("approve", "happened", "reject"),
    "unknown_effect": ("happened", "retry", "reject"),
    "question": ("answer", "reject"),
}


@dataclass(frozen=True, kw_only=True)
class Question:
    """What a review is to ask."""

    position: str
    """Its key among the task's reviews."""
    kind: ReviewKind
    question: str
    proposal: Json
    """The output, or the tool's arguments."""
    tool: str | None = None
    reasoning: str | None = None
    confidence: float | None = None
    schema: dict[str, Json] | None = None
    """What an edit must fit."""
    revisable: bool = True
    deadline: float | None = None
    otherwise: str = "reject"
    earlier: list[dict[str, Json]] = field(default_factory=list)
    """Acts that the call may repeat, as `EffectRow.reference` describes them. `happened` says that it is the first."""
    earlier_count: int = 0
    doubted_since: float = 0
    """The time of the newest cause for the question. The answer does not cover a later one."""
    files: str | None = None
    """With an output, the version of the files that the task would leave, if it has changed any."""


class Decision(BaseModel):
    """What the `review` signal and the `decide` update take."""

    model_config = ConfigDict(extra="forbid", defer_build=True)

    review_id: str = Field(max_length=200)
    decision: str = Field(max_length=200)
    by: str | None = Field(default=None, max_length=200)
    reason: str | None = Field(default=None, max_length=100_000)
    output: Json = None


def review_id(task_id: str, position: str) -> str:
    """The id of a task's review with that key."""
    return "r" + fingerprint(task_id, position)[:15]


async def open_review(tx: Transaction, change: Change, asked: Question) -> None:
    """Adds a review of the task of `change`, and its event to `change`."""
    task, name = change.task, review_id(change.task.task_id, asked.position)
    shown: tuple[str, ...] = ("question", "proposal", "tool", "reasoning", "confidence", "schema")
    shown += ("earlier", "earlier_count", "doubted_since") if asked.tool else ()
    shown += ("files",) if asked.files else ()
    subject = change.store_snapshot({name: getattr(asked, name) for name in shown})
    change.retain_snapshots(*(act[part] for act in asked.earlier for part in ("arguments", "result")))
    offered = {"revise": asked.revisable, "happened": asked.kind != "tool" or bool(asked.earlier)}
    decisions = [word for word in DECISIONS[asked.kind] if offered.get(word, True)]
    await queries.reviews.open(
        tx,
        name,
        task.run_id,
        task.task_id,
        asked.position,
        asked.kind,
        subject,
        decisions,
        asked.otherwise,
        asked.deadline,
    )
    await queue_notification(tx, task.run_id, "review", review_id=name)
    change.event(
        "review_requested",
        reasoning=asked.reasoning,
        review_id=name,
        kind=asked.kind,
        tool=asked.tool,
        question=change.summary(asked.question),
        subject={
            "snapshot": subject,
            "summary": change.summary(asked.question if asked.kind == "question" else asked.proposal),
        },
        confidence=asked.confidence,
        terms=attested.review_terms(vars(await queries.reviews.get(tx, name))),
    )


async def decide(tx: Transaction, run_id: str, given: Decision, channel: str, request_id: str) -> Notice:
    """The first decision wins. Repeating the winning request, known by `request_id`, is harmless."""
    review = await queries.reviews.get(tx, storable(given.review_id))
    if review is None or review.run_id != run_id:
        raise NotFound(f"Run {run_id} has no review {given.review_id!r}. `retinue reviews` lists the open ones.")
    if review.decision is None:
        await _record(tx, review, given, channel, request_id)
    elif review.decision == "cancelled":
        raise Conflict(f"Review {given.review_id} was withdrawn, because its task has ended.")
    elif review.request_id != request_id:
        when = f"{review.decided_at:%Y-%m-%d %H:%M:%S} UTC"
        first = await tx.snapshot_value(review.answer) or {}
        who = f" by {first['by']}" if first.get("by") else " by its deadline" * (first.get("channel") == "deadline")
        raise Conflict(f"Review {given.review_id} was already decided ({review.decision}{who}, {when}).")
    return await queue_notice(tx, run_id, Notice(decided=[given.review_id]))


async def _record(tx: Transaction, review: ReviewRow, given: Decision, channel: str, request_id: str) -> None:
    decision = given.decision.strip().lower()
    edited = given.output is not None
    if decision not in review.decisions:
        unclear = "'approve' is ambiguous here: did the call take effect? " if decision == "approve" else ""
        unclear = "It is a question. " if review.kind == "question" else unclear
        raise RetinueError(f"{unclear}Review {given.review_id} takes one of: {', '.join(review.decisions)}.")
    if decision == "revise" and not (given.reason or "").strip():
        raise RetinueError("'revise' needs a reason, which the subagent gets as feedback.")
    if decision == "answer" and (not edited or (isinstance(given.output, str) and not given.output.strip())):
        raise RetinueError("The answer is empty. Give one, or reject the question.")
    if edited and decision not in ("approve", "happened", "answer"):
        raise RetinueError(f"'{decision}' takes no output. Leave it out.")
    if edited and (review.kind, decision) == ("tool", "approve") and not isinstance(given.output, dict):
        raise RetinueError("The edit does not fit: a tool's arguments are a JSON object, with each under its name.")
    schema = (await tx.snapshot_value(review.subject))["schema"] if edited and decision != "happened" else None
    if schema and (problems := schema_errors(schema, given.output)):
        raise RetinueError(f"The {'answer' if decision == 'answer' else 'edit'} does not fit: {problems}")

    change = tx.change(await tx.task(review.task_id))
    answer = change.store_snapshot({**given.model_dump(), "decision": decision, "channel": channel, "edited": edited})
    await queries.reviews.decide(tx, given.review_id, decision, answer, request_id)
    change.event(
        "review_decided",
        reasoning=given.reason,
        review_id=given.review_id,
        decision=decision,
        answer={"snapshot": answer},
        output=change.snapshot_ref(given.output) if edited else None,
        **Actor(given.by, channel).fields(),
    )
    await tx.apply(change)

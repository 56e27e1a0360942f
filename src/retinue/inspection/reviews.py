"""Reviews, as a reviewer sees them."""

from collections.abc import Sequence

from retinue.inspection.changes import describe
from retinue.inspection.runs import copied_fields
from retinue.inspection.snapshots import SnapshotReader
from retinue.inspection.views import EarlierCall, ReviewDetail, ReviewRound, ReviewView
from retinue.storage import queries
from retinue.storage.queries.views import ShownReview
from retinue.storage.versions import read_version
from retinue.types.values import Json

_SUBJECT_FIELDS = ("question", "proposal", "tool", "reasoning", "confidence")


async def review_views(snapshots: SnapshotReader, rows: Sequence[ShownReview]) -> list[ReviewView]:
    """The reviews with their questions, proposals and answers."""
    await snapshots.load(digest for row in rows for digest in (row.subject, row.answer, row.input))
    acts = [act for row in rows for act in (snapshots.unmasked(row.subject) or {}).get("earlier", ())]
    await snapshots.load(act[part] for act in acts for part in ("arguments", "result"))
    views = [_review_view(snapshots, row) for row in rows]
    versions = {i: name for i, row in enumerate(rows) if (name := (snapshots.unmasked(row.subject) or {}).get("files"))}
    changes = [(await read_version(snapshots.reader, name)).changes for name in versions.values()]
    for index, described in zip(versions, await describe(snapshots, changes), strict=True):
        views[index].changes = described
    for view, row in zip(views, rows, strict=True):
        if row.kind == "output" and not row.position.endswith(".0"):
            view.rounds = await _rounds_before(snapshots, row)
    return views


async def _rounds_before(snapshots: SnapshotReader, review: ShownReview) -> list[ReviewRound]:
    of_task = await queries.views.task_reviews(snapshots.reader, review.task_id)
    rows = [row for row in of_task if row.decision == "revise" and row.opened_at < review.opened_at]
    await snapshots.load(digest for row in rows for digest in (row.subject, row.answer))
    views = [_review_view(snapshots, row) for row in rows]
    return [
        ReviewRound(proposal=one.proposal, feedback=one.reason, by=one.by, decided_at=one.decided_at) for one in views
    ]


async def review_detail(snapshots: SnapshotReader, row: ShownReview) -> ReviewDetail:
    """One review, with the schema that an edit must fit."""
    [view] = await review_views(snapshots, [row])
    schema = view.answer_schema or (snapshots.unmasked(row.subject) or {}).get("schema")
    return ReviewDetail(**dict(view), edit_schema=schema)


def earlier_call(snapshots: SnapshotReader, act: dict[str, Json]) -> EarlierCall:
    """Shows an act that a review or an event refers to. Its snapshots must be loaded."""
    return EarlierCall(**act | {part: snapshots.shown(act[part]) for part in ("arguments", "result")})


def _review_view(snapshots: SnapshotReader, row: ShownReview) -> ReviewView:
    subject, answer = snapshots.shown(row.subject) or {"question": ""}, snapshots.unmasked(row.answer) or {}
    asks = row.kind == "question" and subject["question"]
    fields = copied_fields(
        ReviewView,
        row,
        **{name: subject.get(name) for name in _SUBJECT_FIELDS},
        # The input of a task that is only a review would repeat the question.
        input=None if row.task_kind == "review" else snapshots.shown(row.input),
        output=snapshots.mask(answer.get("output")),
        by=answer.get("by"),  # not masked: it is often an e-mail address, and the record exists to name it
        reason=snapshots.mask(answer.get("reason")),
        channel=answer.get("channel"),
        reused_from=None if answer.get("review_id") == row.review_id else answer.get("review_id"),
        earlier=[earlier_call(snapshots, act) for act in (snapshots.unmasked(row.subject) or {}).get("earlier", ())],
        answer_schema=_shown_schema(snapshots, snapshots.unmasked(row.subject)["schema"]) if asks else None,
        earlier_count=subject.get("earlier_count", 0),
        changes=None,
        rounds=[],
        tries=_tries(row),
    )
    return ReviewView(**fields)


def _tries(row: ShownReview) -> int | None:
    _, is_unknown, count = row.position.rpartition(":unknown:")
    return int(count) if is_unknown and count.isdigit() else None


def _shown_schema(snapshots: SnapshotReader, schema: Json) -> Json:
    """A model wrote it, so its texts are masked. Its keys are not taken for the names of sensitive fields."""
    if isinstance(schema, dict):
        return {key: _shown_schema(snapshots, part) for key, part in schema.items()}
    return [_shown_schema(snapshots, part) for part in schema] if isinstance(schema, list) else snapshots.mask(schema)

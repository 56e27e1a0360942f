"""Reviews, as a reviewer sees them."""

from collections.abc import Sequence

from retinue.inspection.runs import copied_fields
from retinue.inspection.snapshots import SnapshotReader
from retinue.inspection.views import ReviewDetail, ReviewView
from retinue.storage.queries.views import ShownReview

_SUBJECT_FIELDS = ("question", "proposal", "tool", "reasoning", "confidence")


async def review_views(snapshots: SnapshotReader, rows: Sequence[ShownReview]) -> list[ReviewView]:
    """The reviews with their questions, proposals and answers."""
    await snapshots.load(digest for row in rows for digest in (row.subject, row.answer, row.input))
    return [_review_view(snapshots, row) for row in rows]


async def review_detail(snapshots: SnapshotReader, row: ShownReview) -> ReviewDetail:
    """One review, with the schema that an edit must fit."""
    [view] = await review_views(snapshots, [row])
    return ReviewDetail(**dict(view), edit_schema=(snapshots.unmasked(row.subject) or {}).get("schema"))


def _review_view(snapshots: SnapshotReader, row: ShownReview) -> ReviewView:
    subject, answer = snapshots.shown(row.subject) or {"question": ""}, snapshots.unmasked(row.answer) or {}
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
    )
    return ReviewView(**fields)

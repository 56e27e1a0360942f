"""Reviews, as a reviewer sees them."""

from collections.abc import Sequence
from typing import Any, cast

from retinue.inspection.snapshots import SnapshotReader
from retinue.inspection.views import ReviewView

_OF_SUBJECT = ("question", "proposal", "tool", "reasoning", "confidence")
_OF_ANSWER = ("by", "reason", "channel")


async def review_views(lens: SnapshotReader, rows: Sequence[Any]) -> list[ReviewView]:
    await lens.load(row[name] for row in rows for name in ("subject", "answer", "input"))
    plain = ReviewView.model_fields.keys() - {*_OF_SUBJECT, *_OF_ANSWER, "input"}
    views = []
    for row in rows:
        subject, answer = lens(row["subject"]) or {"question": ""}, lens.true(row["answer"]) or {}
        views.append(
            ReviewView(
                **{name: row[name] for name in plain},
                **cast(Any, {name: subject.get(name) for name in _OF_SUBJECT}),
                input=None if row["task_kind"] == "review" else lens(row["input"]),  # that is only the question again
                by=answer.get("by"),  # often an e-mail address, and the record exists to name it
                reason=lens.mask(answer.get("reason")),
                channel=answer.get("channel"),
            )
        )
    return views

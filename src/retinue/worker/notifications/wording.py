"""What a notification says. It names a run and links to it, and holds none of its content."""

import re
from dataclasses import dataclass
from urllib.parse import quote

from retinue.inspection.links import DEFAULT_ADDRESS, console_address
from retinue.settings import Settings
from retinue.storage.queries.notifications import NotificationRow
from retinue.storage.rows import ReviewRow, now
from retinue.types.values import Json


@dataclass(frozen=True)
class Notification:
    """One notification, ready to be sent."""

    id: str
    """The same in each try."""
    title: str
    text: str
    fields: dict[str, Json]
    """What a webhook gets."""


def about_run(settings: Settings, row: NotificationRow, details: dict[str, Json]) -> Notification:
    """Tells of a run that has failed, has succeeded in part, or is out of budget."""
    if row.type == "budget":
        what = "is paused, because a budget has run out"
    elif row.type == "partial":
        what = f"succeeded, but {details['failed_tasks']:,} of its tasks failed"
    else:
        what = "timed out" if details["status"] == "timed_out" else f"failed ({_inert(details['error_type'])})"
    return _compose(settings, row, f"Run {_inert(row.run_id)} {what}", f"/runs/{quote(row.run_id, safe='')}", details)


def about_review(settings: Settings, row: NotificationRow, details: dict[str, Json], review: ReviewRow) -> Notification:
    """Tells of a review that has opened, or whose deadline is near."""
    details = details | {
        "review_id": review.review_id,
        "kind": review.kind,
        "decisions": review.decisions,
        "deadline": review.deadline_at and review.deadline_at.isoformat(),
    }
    title = f"Review {review.review_id} {'is waiting' if row.type == 'review' else 'is near its deadline'}"
    lines = [f"Run: {_inert(row.run_id)}", f"Task: {_inert(details['task_key'])}"]
    if review.deadline_at:
        lines.append(f"Deadline: {review.deadline_at:%Y-%m-%d %H:%M:%S} UTC, then: {review.otherwise}")
    return _compose(settings, row, title, f"/reviews/{review.review_id}", details, *lines)


def trial(settings: Settings) -> Notification:
    """What `retinue notifications test` sends."""
    title, link, time = "This is a test of Retinue's notifications", _console(settings), now()
    text = f"{title}.\n{link}"
    fields = {"type": "test", "timestamp": time.isoformat(), "link": link, "text": text}
    return Notification(f"test-{time:%s%f}", title, text, fields)


def _compose(
    settings: Settings, row: NotificationRow, title: str, path: str, details: dict[str, Json], *lines: str
) -> Notification:
    link = _console(settings) + path
    labels = ", ".join(f"{name}={value}" for name, value in details["labels"].items())
    facts = {"Team": details["team"], "Schedule": details.get("schedule"), "Labels": labels}
    text = "\n".join([f"{title}.", *lines, *(f"{name}: {_inert(fact)}" for name, fact in facts.items() if fact), link])
    fields = {"type": row.type, "timestamp": row.created_at.isoformat(), "run_id": row.run_id, **details}
    return Notification(row.notification_id, title, text, fields | {"link": link, "text": text})


def _console(settings: Settings) -> str:
    return console_address(settings) or DEFAULT_ADDRESS


def _inert(name: str) -> str:
    """Percent-encodes what a chat service would take for a mention, a link or markup, such as `<!channel>`."""
    return re.sub(r"[^\w .,:/=+()'#-]|(?<=:)/", lambda found: quote(found[0], safe=""), name)

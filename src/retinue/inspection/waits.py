"""What tasks wait for from outside: a message, or a time."""

from collections import defaultdict
from collections.abc import Sequence

from retinue.inspection.snapshots import SnapshotReader
from retinue.inspection.views import WaitView
from retinue.storage import queries


async def waits_by_task(snapshots: SnapshotReader, open_task_ids: Sequence[str]) -> dict[str, list[WaitView]]:
    """The waits of those tasks, by their ids. A task that has none gives an empty list."""
    rows = await queries.mailbox.waits_of_tasks(snapshots.reader, open_task_ids) if open_task_ids else []
    await snapshots.load(row.subject for row in rows)
    found = defaultdict(list)
    for row in rows:
        subject = snapshots.unmasked(row.subject) or {}
        found[row.task_id].append(
            WaitView(
                message=snapshots.mask(subject.get("name")),
                json_schema=subject.get("schema"),
                since=row.opened_at,
                until=row.deadline_at,
            )
        )
    return found


def describe_wait(wait: WaitView) -> str:
    """Like `waits for the message 'reply' until 2030-01-31 09:30:00 UTC`."""
    until = f" until {wait.until.astimezone():%Y-%m-%d %H:%M:%S %Z}" if wait.until else ""
    return f"waits for the message {wait.message!r}{until}" if wait.message else f"sleeps{until}"

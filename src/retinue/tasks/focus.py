"""`rerun RUN KEY`: does one task again, and leaves the run's other failures as they are."""

from retinue.storage.change import Change
from retinue.storage.control import find_task
from retinue.storage.rows import TaskRow
from retinue.storage.store import Reader
from retinue.types.messages import RerunFocus
from retinue.types.status import Status
from retinue.types.values import Json


async def focus_on(reader: Reader, root_id: str, key: str) -> RerunFocus:
    """The focus for a rerun of that execution's task `key`.

    If a group above the task has failed, or the run itself, all that failed in there must be done again too. Otherwise
    another failure could stop it before the task's turn.
    """
    root = await reader.task(root_id)
    task = scope = above = await find_task(reader, root, key)
    while above.parent_id:
        above = await reader.task(above.parent_id)
        scope = scope if above.status == "succeeded" else above
    return RerunFocus(scope=scope.key or None, afresh=task.key if task.status == "succeeded" else None)


def is_afresh(focus: RerunFocus | None, key: str) -> bool:
    """Whether that task is to take nothing over from its predecessor."""
    return bool(focus and focus.afresh and _is_within(key, focus.afresh))


def leads_to_afresh(focus: RerunFocus | None, key: str) -> bool:
    """Whether that task must run because it, or one below it, is to be done afresh."""
    return bool(focus and focus.afresh and (_is_within(key, focus.afresh) or _is_within(focus.afresh, key)))


def is_left(focus: RerunFocus | None, key: str, before: TaskRow) -> bool:
    """Whether that task is to end as its predecessor did, without an attempt."""
    return bool(focus and focus.scope and before.error and not _is_within(key, focus.scope))


async def leave_as_it_was(reader: Reader, change: Change, before: TaskRow, inherited: Json) -> None:
    """Ends a new task with its predecessor's error."""
    error = await reader.snapshot_value(before.error)
    status: Status = "failed" if before.status == "timed_out" else before.status  # only a running task can time out
    reference = change.error_ref(error["type"], error["message"], error.get("traceback"))
    change.fail(status, reference, left_from=before.task_id, inherited=inherited)


def _is_within(key: str, top: str) -> bool:
    return key == top or key.startswith(f"{top}/")

"""Builds the findings of `explain`."""

import shlex
from collections.abc import Sequence
from datetime import datetime

from retinue.inspection.answers import Finding, Topic
from retinue.inspection.execution import ExecutionReader
from retinue.storage.queries.views import TaskOutline
from retinue.types.values import Json, as_text

FAILED = ("failed", "timed_out")
"""The statuses of a task or an attempt that failed."""
_DETAIL_CHARS = 1500


def finding(
    execution: ExecutionReader,
    topic: Topic,
    task: TaskOutline,
    message: str,
    detail: Json = None,
    commands: Sequence[str] = (),
    *,
    other_run: str | None = None,
    until: datetime | None = None,
) -> Finding:
    """A finding about a task or the root, with `detail` masked and shortened.

    `{run}`, `{key}` and `{agent}` are filled in in each command. For a task, the first command is `show`.
    """
    names = {"run": execution.run.run_id, "key": task.key, "agent": task.agent}
    quoted = {name: shlex.quote(text) for name, text in names.items()}
    text = None if detail is None else as_text(execution.snapshots.mask(detail))
    templates = ["show {run} {key}", *commands] if task.key else commands
    return Finding(
        topic=topic,
        task_key=task.key or None,
        message=message,
        detail=text and text[:_DETAIL_CHARS] + "…" * (len(text) > _DETAIL_CHARS),
        commands=[f"retinue {template.format(**quoted)}" for template in templates],
        other_run=other_run,
        until=until,
    )


def how_often(times: int, first: TaskOutline) -> str:
    """Like `3 times, first in classify.0`."""
    return f"{times:,} times, first in {first.key}" if times > 1 else f"in {first.key}"


def name_tasks(tasks: Sequence[TaskOutline]) -> str:
    """Names the first task and counts the others, like `classify.0 and 3 more`."""
    return tasks[0].key + f" and {len(tasks) - 1:,} more" * (len(tasks) > 1)

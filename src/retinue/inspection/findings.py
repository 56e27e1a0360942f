"""Words a finding of `explain`."""

import shlex
from collections.abc import Sequence
from typing import Any

from retinue.inspection.answers import Finding, Topic
from retinue.inspection.execution import Execution
from retinue.types.values import Json, as_text

_DETAIL_CHARS = 1500


def finding(
    execution: Execution, topic: Topic, task: Any, message: str, detail: Json = None, commands: Sequence[str] = ()
) -> Finding:
    """Masks `detail`. Each command may have `{run}`, `{key}` and `{agent}`; one for a task begins with `show`."""
    names = {"run": execution.run["run_id"], "key": task["key"], "agent": task["agent"]}
    quoted = {name: shlex.quote(text) for name, text in names.items()}
    text = None if detail is None else as_text(execution.lens.mask(detail))
    return Finding(
        topic=topic,
        task_key=task["key"] or None,
        message=message,
        detail=text and text[:_DETAIL_CHARS] + "…" * (len(text) > _DETAIL_CHARS),
        commands=[f"retinue {one.format(**quoted)}" for one in ["show {run} {key}"] * bool(task["key"]) + [*commands]],
    )


def naming(tasks: Sequence[Any]) -> str:
    return str(tasks[0]["key"]) + f" and {len(tasks) - 1:,} more" * (len(tasks) > 1)

"""A finished task's result, from its row."""

from collections.abc import Sequence

from retinue.storage.rows import TaskRow
from retinue.storage.store import Reader
from retinue.storage.versions import END, versions_at
from retinue.types.messages import TaskResult
from retinue.types.values import storable

ERROR_CHARS = 2000


async def task_results(reader: Reader, tasks: Sequence[TaskRow], *, masked: bool = True) -> list[TaskResult]:
    """The result of each task. With `masked`, errors are fit for Temporal's failures, which end up in logs."""
    values = await reader.snapshot_values(name for task in tasks for name in (task.output, task.error, task.review))
    files = await versions_at(reader, END, [task.task_id for task in tasks if task.status == "succeeded"])
    results = []
    for task in tasks:
        result = TaskResult(status=task.status, confidence=task.confidence, review=values.get(task.review))
        if task.status == "succeeded":
            result.output, result.files = values.get(task.output), files.get(task.task_id)
        elif error := values.get(task.error):
            text = reader.masker.summary(error["message"], ERROR_CHARS) if masked else error["message"][:ERROR_CHARS]
            result.error_type, result.error = task.error_type, storable(text)
        results.append(result)
    return results

"""What an open run waits for."""

from collections import defaultdict
from typing import Any

from retinue.inspection.answers import Finding
from retinue.inspection.execution import Execution
from retinue.inspection.findings import finding, naming
from retinue.inspection.runs import pause_reason

_MOST_REVIEWS = 10

NOT_TAKEN_UP = "If that lasts, read the workers' logs: they need your RETINUE_KEY and Temporal namespace."


async def waiting(execution: Execution) -> list[Finding]:
    """What needs a person comes first."""
    run, root, reader = execution.run, execution.root, execution.lens.reader
    tasks: dict[str, list[Any]] = defaultdict(list)
    for task in execution.tasks:
        tasks[task["status"]].append(task)
    found = []

    if root["status"] == "paused":
        by_budget, reason = await pause_reason(reader, run)
        if by_budget:
            found.append(
                finding(execution, "budget", root, "A budget is used up.", reason, ["resume {run} --budget AMOUNT"])
            )
        else:
            found.append(finding(execution, "pause", root, "It was paused.", reason, ["resume {run}"]))
    elif held := [task for task in execution.tasks if task["pause_requested"] and not task["ended_at"]]:
        found.append(finding(execution, "pause", held[0], f"Paused: {naming(held)}.", None, ["resume {run} {key}"]))

    reviews = await reader.fetch("views.reviews", run["run_id"], False, None, _MOST_REVIEWS + 1, 0)
    for review in reviews[:_MOST_REVIEWS]:
        task, subject = execution.by_id[review["task_id"]], await execution.value(review["subject"]) or {}
        commands = [
            f"decide {review['review_id']} {word}" + " --reason TEXT" * (word == "revise")
            for word in review["decisions"]
        ]
        found.append(
            finding(execution, "review", task, f"{task['key']} waits for a review.", subject.get("question"), commands)
        )
    if reviews[_MOST_REVIEWS:]:
        found.append(finding(execution, "review", root, "More reviews are open.", None, ["reviews {run}"]))

    if not (await reader.one("workers.alive", run["task_queue"]))["count"]:
        message = f"No worker is alive on the task queue {run['task_queue']}."
        return [*found, finding(execution, "worker", root, message, None, ["worker", "wait {run} --serve"])]

    queued = set()
    for row in await reader.fetch("questions.queued", run["run_id"]):
        first = [execution.by_id[task_id] for task_id in row["task_ids"] if task_id in execution.by_id]
        queued |= set(row["task_ids"])
        if first:
            message = f"Calls of {row['model']} wait for its limit. Raise that under `models` in retinue.yaml, or wait."
            found.append(finding(execution, "limit", first[0], message))
    if retrying := tasks["retrying"]:
        found.append(finding(execution, "retries", retrying[0], f"Waiting for the next attempt: {naming(retrying)}."))
    busy = [
        task
        for task in sorted(tasks["running"], key=lambda task: task["started_at"])
        if task["task_id"] not in queued and all(child["ended_at"] for child in execution.children[task["task_id"]])
    ]
    if busy:
        message = f"At work, the longest first: {naming(busy)}."
        found.append(finding(execution, "work", busy[0], message, None, ["wait {run}", "cancel {run} {key}"]))
    elif not found and root["status"] == "pending":
        found.append(
            finding(execution, "work", root, f"No worker has taken it up. {NOT_TAKEN_UP}", None, ["wait {run}"])
        )
    elif not found:
        what = (
            f"{naming(tasks['pending'])} must wait for a free slot" if tasks["pending"] else "It is between two steps"
        )
        found.append(
            finding(execution, "work", root, f"{what}. If that lasts, read the worker's log.", None, ["wait {run}"])
        )
    return found

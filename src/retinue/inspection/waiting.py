"""The part of `explain` that says what an open run waits for."""

import shlex
from collections import defaultdict

from retinue.inspection.answers import Finding, Topic
from retinue.inspection.execution import ExecutionReader
from retinue.inspection.findings import finding, name_tasks
from retinue.inspection.formatting import NOT_TAKEN_UP
from retinue.inspection.views import WaitView
from retinue.inspection.waits import describe_wait, waits_by_task
from retinue.storage import queries
from retinue.storage.control import last_pause
from retinue.storage.queries.views import TaskOutline
from retinue.storage.threads import run_ahead
from retinue.types.specs import WRAP_QUEUE_PREFIX

_MAX_REVIEWS = 10


async def waiting_for(execution: ExecutionReader) -> list[Finding]:
    """Everything that holds the run up. What needs a person comes first."""
    run, root = execution.run, execution.root
    waits = await waits_by_task(execution.snapshots, [task.task_id for task in execution.tasks if not task.ended_at])
    findings = [*await _pauses(execution), *await _open_reviews(execution), *_open_waits(execution, waits)]
    if ahead := await run_ahead(execution.reader, run):
        message = f"It waits for run {ahead.run_id} of its thread to end."
        commands = [f"explain {_word(ahead.run_id)}"]
        findings.append(finding(execution, "thread", root, message, None, commands, other_run=ahead.run_id))
    if not await queries.workers.alive(execution.reader, run.task_queue):
        message, commands = f"No worker is alive on the task queue {run.task_queue}.", ["worker", "wait {run} --serve"]
        if run.task_queue.startswith(WRAP_QUEUE_PREFIX):
            message, commands = "Nothing runs its command. Repeat its line.", ["wrap --id {run} -- COMMAND"]
        return [*findings, finding(execution, "worker", root, message, None, commands)]

    by_status: dict[str, list[TaskOutline]] = defaultdict(list)
    for task in execution.tasks:
        by_status[task.status].append(task)
    rate_limited = set()
    for row in await queries.questions.rate_limited(execution.reader, run.run_id):
        rate_limited |= set(row.task_ids)
        if tasks := [execution.by_id[task_id] for task_id in row.task_ids if task_id in execution.by_id]:
            message = f"Calls of {row.model} wait for its limit. Raise that under `models` in retinue.yaml, or wait."
            findings.append(finding(execution, "limit", tasks[0], message))
    if retrying := by_status["retrying"]:
        message = f"Waiting for the next attempt: {name_tasks(retrying)}."
        errors = [row.error for row in await queries.views.attempts(execution.reader, [retrying[0].task_id])]
        last_error = await execution.error_message(errors[-1])
        findings.append(finding(execution, "retries", retrying[0], message, last_error))
    busy = [
        task
        for task in sorted(by_status["running"], key=lambda task: task.started_at or task.created_at)
        if task.task_id not in rate_limited and task.task_id not in waits
        if all(child.ended_at for child in execution.children[task.task_id])
    ]
    if busy:
        message = f"At work, the longest first: {name_tasks(busy)}."
        findings.append(finding(execution, "work", busy[0], message, None, ["wait {run}", "cancel {run} {key}"]))
    return findings or [finding(execution, "work", root, _why_idle(root, by_status["pending"]), None, ["wait {run}"])]


async def _pauses(execution: ExecutionReader) -> list[Finding]:
    """The pause of the run, and those of single tasks."""
    root, findings = execution.root, []
    held = [task for task in execution.tasks if task.pause_requested and not task.ended_at]
    for tasks in filter(None, [[root] * (root.status == "paused"), held]):
        task, pause = tasks[0], await last_pause(execution.reader, tasks[0].task_id)
        by, reason = f" by {pause.by}" if pause and pause.by else "", pause.reason if pause else None
        if pause and pause.channel == "budget":
            commands = ["resume {run} --budget AMOUNT"]
            findings.append(finding(execution, "budget", root, "A budget is used up.", reason, commands))
        elif task is root:
            findings.append(finding(execution, "pause", root, f"It was paused{by}.", reason, ["resume {run}"]))
        else:
            message = f"Paused{by}: {name_tasks(held)}."
            findings.append(finding(execution, "pause", task, message, reason, ["resume {run} {key}"]))
    return findings


async def _open_reviews(execution: ExecutionReader) -> list[Finding]:
    findings = []
    reviews = await queries.views.reviews(execution.reader, execution.run.run_id, limit=_MAX_REVIEWS + 1)
    for review in reviews[:_MAX_REVIEWS]:
        task = execution.by_id[review.task_id]
        question = (await execution.unmasked(review.subject) or {}).get("question")
        commands = [
            f"decide {review.review_id} {decision}" + " --reason TEXT" * (decision == "revise")
            for decision in review.decisions
        ]
        message = f"{task.key} waits for a review."
        if review.kind == "question":
            message, commands = f"{task.key} asks a question.", [f"answer {review.review_id} ANSWER"]
        findings.append(finding(execution, "review", task, message, question, commands))
    if reviews[_MAX_REVIEWS:]:
        findings.append(finding(execution, "review", execution.root, "More reviews are open.", None, ["reviews {run}"]))
    return findings


def _open_waits(execution: ExecutionReader, waits: dict[str, list[WaitView]]) -> list[Finding]:
    """One finding for each name that is waited for, and one for all that sleep."""
    alike: dict[str | None, list[tuple[TaskOutline, WaitView]]] = defaultdict(list)
    for task_id, of_task in waits.items():
        for wait in of_task:
            alike[wait.message].append((execution.by_id[task_id], wait))
    findings = []
    for name, ((task, wait), *others) in list(alike.items())[:_MAX_REVIEWS]:
        topic: Topic = "message" if name else "sleep"
        message = f"{task.key} {describe_wait(wait)}{f', as do {len(others):,} more' * bool(others)}."
        commands = [f"send {{run}} {_word(name)} JSON"] if name else []
        findings.append(finding(execution, topic, task, message, None, commands, until=wait.until))
    return findings


def _word(text: str) -> str:
    """Text as one word in the template of a command."""
    return shlex.quote(text).replace("{", "{{").replace("}", "}}")


def _why_idle(root: TaskOutline, pending: list[TaskOutline]) -> str:
    if root.status == "pending":
        return f"No worker has taken it up. {NOT_TAKEN_UP}"
    state = f"{name_tasks(pending)} must wait for a free slot" if pending else "It is between two steps"
    return f"{state}. If that lasts, read the worker's log."

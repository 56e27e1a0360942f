"""`explain`: finds what went wrong first in a run, and tells it from what failed as a result."""

import re
from collections import defaultdict
from datetime import datetime

from retinue.inspection.answers import Explanation, Finding, Topic
from retinue.inspection.bodies import body_of
from retinue.inspection.execution import ExecutionReader
from retinue.inspection.findings import FAILED, finding
from retinue.inspection.formatting import own_frames
from retinue.inspection.waiting import waiting_for
from retinue.inspection.warnings import find_warnings
from retinue.storage import queries
from retinue.storage.control import MARKED_WRONG
from retinue.storage.queries.views import TaskOutline
from retinue.storage.rows import RunRow
from retinue.types.specs import GROUP_KINDS

_ORDER: list[Topic] = ["input", "tool", "output", "retries", "model", "code", "person", "worker"]
_RELAYED = ("task_failed", "TaskFailed")
"""The types of error with which a run or a parent fails because one of its tasks did."""

_LATEST = "rerun {run} --latest"
_REPLACE = "fork {run} --output {key}=JSON"
_OTHER_MODEL = "rerun {run} --model {agent}=MODEL"
_REMEDIES: dict[str, tuple[Topic, str, list[str]]] = {
    "BadInput": ("input", "Its input does not fit what it takes.", ["fork {run} -i FIELD=VALUE", _LATEST]),
    "ToolError": ("tool", "A tool failed. Put right what it needs, then rerun.", ["rerun {run}"]),
    "CommandFailed": ("tool", "Its command failed. Put that right, then rerun.", ["rerun {run}"]),
    "ValidationError": ("output", "A value did not have the type declared for it.", [_LATEST]),
    "TooLarge": ("output", "A value was too large to keep.", [_LATEST]),
    "UnexpectedModelBehavior|.*RetriesExceeded|ModelRetry":
        ("output", "The model gave no answer that fits.", [_OTHER_MODEL, _REPLACE]),
    "timeout": ("retries", "Raise its `timeout`; `stats` suggests one.", ["stats --agent {agent}", _LATEST]),
    "DeadlinePassed": ("input", "Rerun to wait again, or give the step an `otherwise`.", ["rerun {run}", _REPLACE]),
    "max_turns": ("model", "It ran out of turns.", [_LATEST]),
    "ModelContextWindowExceededError": ("input", "It was given more than its model takes.", [_OTHER_MODEL]),
    "UnusableAnswer|ContentFilterError|OutputTokenLimitExceeded|IncompleteToolCall":
        ("model", "The model's answer was empty, refused or cut off.", [_OTHER_MODEL]),
    "ModelQuotaExceededError": ("model", "The provider's account is out of credit.", ["rerun {run}", _OTHER_MODEL]),
    "Model.*(Error|Timeout)": ("model", "The call of the model failed.", ["rerun {run}", _OTHER_MODEL]),
    "UserError": ("model", "The model is not set up right.", ["rerun {run}", _OTHER_MODEL]),
    "rejected": ("person", "A reviewer said no.", ["rerun {run}", _REPLACE]),
    MARKED_WRONG: ("person", "A person marked it as wrong.", ["rerun {run}", _REPLACE]),
    "cancelled": ("person", "A rerun reuses what had finished.", ["rerun {run}"]),
    "terminated": ("person", "It was terminated in Temporal.", ["rerun {run}"]),
    "worker_lost": ("worker", "Its workers kept dying. Look at their logs and memory.", ["rerun {run}"]),
    "abandoned": ("worker", "Temporal gave it up.", ["rerun {run}"]),
    "max_rounds": ("output", "Raise its `max`, or look at what its last round gave.", [_LATEST, _REPLACE]),
    "too_deep": ("code", "Teams called one another too deeply.", ["check --graph", _LATEST]),
    "invalid_team": ("code", "The team is not valid. Put its file right, then rerun.", ["check", _LATEST]),
    ".*": ("code", "It raised an error. Put that right, then rerun.", [_LATEST]),
}  # fmt: skip
"""The topic, the advice and the commands, by a pattern for the type of error. The first match counts."""


async def explain(execution: ExecutionReader) -> Explanation:
    """The first cause of failure, its consequences, what else deserves a look, and what an open run waits for."""
    run = execution.run
    failed = [task for task in execution.tasks if task.status in FAILED and task.error_type not in _RELAYED]
    failed.sort(key=lambda task: task.ended_at or task.created_at)
    first = await _first_cause(execution, failed)

    alike: dict[tuple[str, str | None], list[TaskOutline]] = defaultdict(list)
    for task in failed:
        if task is not first:
            alike[task.agent, task.error_type].append(task)
    cause = await _failure(execution, first, len(alike.pop((first.agent, first.error_type), ()))) if first else None
    findings = [await _failure(execution, tasks[0], len(tasks) - 1) for tasks in list(alike.values())[:20]]
    findings += await find_warnings(execution, [*filter(None, [first]), *(tasks[0] for tasks in alike.values())])
    findings.sort(key=lambda finding: _ORDER.index(finding.topic))

    waiting = [] if run.ended_at else await waiting_for(execution)
    summary = _summary(run, cause, findings, waiting)
    if cause and cause.detail and run.error_type == "cancelled" and cause.detail.startswith("Cancelled"):
        summary, cause.detail = f"The run was c{cause.detail[1:]}", None  # which says by whom, and why
    consequences = [task.key for task in execution.tasks if first and _is_consequence(task, first, execution.root)]
    return Explanation(
        run_id=run.run_id,
        status=run.status,
        summary=summary,
        cause=cause,
        consequences=consequences[:100],
        findings=findings,
        waiting=waiting,
    )


async def _first_cause(execution: ExecutionReader, failed: list[TaskOutline]) -> TaskOutline | None:
    """Follows the run's error down the tree. A task that failed earlier may be one that the team recovered from."""
    task = execution.root
    while task.error_type in _RELAYED:
        message = await execution.error_message(task.error) or ""
        named = [
            child
            for child in execution.children[task.task_id]
            if child.error and message.startswith(f"task {child.key} {child.status.replace('_', ' ')}:")
        ]
        if not named or named[0].status == "skipped":
            return next(iter(failed), task)
        task = await _earliest_beside(execution, named[0])
    return task if task.error_type else next(iter(failed), None)


async def _earliest_beside(execution: ExecutionReader, named: TaskOutline) -> TaskOutline:
    """A team's error names the first in its list of the tasks that failed it. This is the one that failed first."""
    parent = execution.by_id[named.parent_id or ""]
    steps = (await body_of(execution, parent)).definition.get("steps") if parent.kind in GROUP_KINDS else None
    tolerant = {step["id"] for step in steps or () if step.get("on_failure") == "continue"}

    def counts(task: TaskOutline) -> bool:
        if steps:
            return task.step not in tolerant
        # Code may have caught an error, but not from a task that it was awaiting together with the named one.
        is_beside = task.ended_at is not None and task.ended_at > named.created_at
        return is_beside and task.key.partition(".")[0] == named.key.partition(".")[0]

    rivals = [task for task in execution.children[parent.task_id] if task.status in FAILED and counts(task)]
    return min([named, *rivals], key=lambda task: _failed_at(execution, task))


def _failed_at(execution: ExecutionReader, task: TaskOutline) -> datetime:
    """A group ends only when its slowest task has, so its time is that of the first failure within it."""
    within = execution.children[task.task_id] if task.error_type in _RELAYED else []
    times = [_failed_at(execution, child) for child in within if child.status in FAILED]
    return min(times, default=task.ended_at or task.created_at)


def _is_consequence(task: TaskOutline, cause: TaskOutline, root: TaskOutline) -> bool:
    if task is cause or task.status == "succeeded":
        return False
    ended_before = task.ended_at and cause.ended_at and task.ended_at < cause.ended_at
    if task.status == "skipped" and task.step and ended_before:  # its own `when` skipped it
        return False
    return task.error_type in _RELAYED or (task.status in ("cancelled", "skipped") and bool(root.error_type))


async def _failure(execution: ExecutionReader, task: TaskOutline, others: int) -> Finding:
    """Says how a task failed and what to do. `others` is how many more of its subagent's tasks failed that way."""
    topic, remedy, commands = next(
        fix for pattern, fix in _REMEDIES.items() if re.fullmatch(pattern, task.error_type or "", re.DOTALL)
    )
    error = await execution.unmasked(task.error) or {}
    calls = await queries.views.calls(execution.reader, task.task_id)
    ended_in_tool = calls and (calls[-1].kind, calls[-1].format) == ("tool", "error")
    if topic in ("code", "tool") and ended_in_tool and task.error_type != "CommandFailed":
        topic, remedy, commands = _REMEDIES["ToolError"]
        remedy = remedy.replace("A tool", f"The tool {calls[-1].name}")
    if not task.parent_id:
        commands = [command for command in commands if "{key}" not in command and "{agent}" not in command]
    ending = task.status.replace("_", " ").replace("cancelled", "was cancelled")
    attempts = await queries.views.attempts(execution.reader, [task.task_id])
    failures = sum(attempt.status in FAILED for attempt in attempts)
    tries = f" after {failures} attempts" * (failures > 1)
    also = f", as did {others:,} more of {task.agent}" * bool(others)
    detail = error.get("message")
    if topic == "code" and error.get("traceback"):
        detail = f"{detail}\n{own_frames(error['traceback'])}".strip()
    message = f"{task.key} {ending}{tries}{also}. {remedy}" if task.key else remedy  # the summary tells of the run
    return finding(execution, topic, task, message, detail, commands or ["rerun {run}"])


def _summary(run: RunRow, cause: Finding | None, findings: list[Finding], waiting: list[Finding]) -> str:
    status = run.status.replace("_", " ")
    if not run.ended_at:
        text = f"The run is open. {waiting[0].message if waiting else ''}".strip()
    elif run.status != "succeeded":
        text = f"The run {status.replace('cancelled', 'was cancelled')}"
        text += f" because of {cause.task_key}." if cause and cause.task_key else "."
    elif cause:
        text = f"The run succeeded, but {cause.task_key} did not."
    else:
        text = f"The run succeeded, {'but look at what follows' if findings else 'and nothing in it stands out'}."
    return text + " It was forgotten, so its content is gone." * bool(run.forgotten_at)

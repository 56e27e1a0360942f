"""Why a run failed, as opposed to what failed because of it."""

import re
from collections import defaultdict
from typing import Any

from retinue.inspection.answers import Explanation, Finding, Topic
from retinue.inspection.doubts import doubts
from retinue.inspection.execution import Execution
from retinue.inspection.findings import finding
from retinue.inspection.messages import own_frames
from retinue.inspection.waiting import waiting
from retinue.storage.control import MARKED_WRONG

_ORDER: list[Topic] = ["input", "tool", "output", "retries", "model", "code", "person", "worker"]
_FAILED = ("failed", "timed_out")
_RELAYED = ("task_failed", "TaskFailed")
"""The types of error of a run, and of a parent, that fails because a task did."""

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
    "max_turns": ("model", "It ran out of turns.", [_LATEST]),
    "ModelContextWindowExceededError": ("input", "It was given more than its model takes.", [_OTHER_MODEL]),
    "UnusableAnswer|ContentFilterError|OutputTokenLimitExceeded|IncompleteToolCall":
        ("model", "The model's answer was empty or cut off.", [_OTHER_MODEL]),
    "Model.*(Error|Timeout)": ("model", "The call of the model failed.", ["rerun {run}", _OTHER_MODEL]),
    "UserError": ("model", "The model is not set up right.", ["rerun {run}", _OTHER_MODEL]),
    "rejected": ("person", "A reviewer said no.", ["rerun {run}", _REPLACE]),
    MARKED_WRONG: ("person", "A person marked it as wrong.", ["rerun {run}", _REPLACE]),
    "cancelled": ("person", "It was cancelled.", ["rerun {run}"]),
    "terminated": ("person", "It was terminated in Temporal.", ["rerun {run}"]),
    "worker_lost": ("worker", "Its workers kept dying. Look at their logs and memory.", ["rerun {run}"]),
    "abandoned": ("worker", "Temporal gave it up.", ["rerun {run}"]),
    "invalid_team": ("code", "The team is not valid. Put its file right, then rerun.", ["check", _LATEST]),
    ".*": ("code", "It raised an error. Put that right, then rerun.", [_LATEST]),
}  # fmt: skip
"""By a pattern for the type of error. The first that matches counts."""


async def explain(execution: Execution) -> Explanation:
    run, root = execution.run, execution.root
    failed = sorted((task for task in execution.tasks if task["status"] in _FAILED), key=lambda task: task["ended_at"])
    own = [task for task in failed if task["error_type"] not in _RELAYED]
    first = await _first_cause(execution, own)

    alike: dict[tuple[str, str], list[Any]] = defaultdict(list)
    for task in own:
        if task is not first:
            alike[task["agent"], task["error_type"]].append(task)
    cause = first and await _failure(execution, first, len(alike.pop((first["agent"], first["error_type"]), ())))
    findings = [await _failure(execution, tasks[0], len(tasks) - 1) for tasks in list(alike.values())[:20]]
    findings += await doubts(execution, [*filter(None, [first]), *(tasks[0] for tasks in alike.values())])
    findings.sort(key=lambda found: _ORDER.index(found.topic))

    knock_on = [
        task["key"]
        for task in (execution.tasks if cause else ())
        if task is not first and task["status"] != "succeeded"
        if task["error_type"] in _RELAYED or (task["status"] in ("cancelled", "skipped") and root["error_type"])
        if not (task["status"] == "skipped" and task["step"] and task["ended_at"] < first["ended_at"])  # by its `when`
    ]
    waits = [] if run["ended_at"] else await waiting(execution)
    return Explanation(
        run_id=run["run_id"],
        status=run["status"],
        summary=_summary(run, cause, findings, waits),
        cause=cause,
        consequences=knock_on[:100],
        findings=findings,
        waiting=waits,
    )


async def _first_cause(execution: Execution, own: list[Any]) -> Any:
    """Follows the run's error down: a task that failed earlier may be one that the team got over."""
    task = execution.root
    while task["error_type"] in _RELAYED:
        message = (await execution.value(task["error"]) or {}).get("message", "")
        below = [child for child in execution.children[task["task_id"]] if child["error"]]
        named = [
            child for child in below if message.startswith(f"task {child['key']} {child['status'].replace('_', ' ')}:")
        ]
        if not named or named[0]["status"] == "skipped":
            return next(iter(own), task)
        task = named[0]
    return task if task["error_type"] else next(iter(own), None)


async def _failure(execution: Execution, task: Any, others: int) -> Finding:
    lens = execution.lens
    topic, remedy, commands = next(
        fix for types, fix in _REMEDIES.items() if re.fullmatch(types, task["error_type"] or "", re.DOTALL)
    )
    error = await execution.value(task["error"]) or {}
    last = (await lens.reader.fetch("views.calls", [task["task_id"]]))[-1:]
    if topic in ("code", "tool") and last and (last[0]["kind"], last[0]["format"]) == ("tool", "error"):
        topic, remedy, commands = _REMEDIES["ToolError"]
        remedy = remedy.replace("A tool", f"The tool {last[0]['name']}")
    if not task["parent_id"]:
        commands = [command for command in commands if "{key}" not in command and "{agent}" not in command]
    tries = f" after {task['retry_count'] + 1} attempts" * bool(task["retry_count"])
    what = f"{task['key'] or 'The run'} {task['status'].replace('_', ' ').replace('cancelled', 'was cancelled')}{tries}"
    also = f", as did {others:,} more of {task['agent']}" * bool(others)
    detail = error.get("message")
    if topic == "code" and error.get("traceback"):
        detail = f"{detail}\n{own_frames(error['traceback'])}".strip()
    return finding(execution, topic, task, f"{what}{also}. {remedy}", detail, commands or ["rerun {run}"])


def _summary(run: Any, cause: Finding | None, findings: list[Finding], waits: list[Finding]) -> str:
    status = run["status"].replace("_", " ")
    if not run["ended_at"]:
        text = f"The run is open. {waits[0].message if waits else ''}".strip()
    elif run["status"] != "succeeded":
        text = f"The run {status.replace('cancelled', 'was cancelled')}"
        text += f" because of {cause.task_key}." if cause and cause.task_key else "."
    elif cause:
        text = f"The run succeeded, but {cause.task_key} did not."
    else:
        text = f"The run succeeded, {'but look at what follows' if findings else 'and nothing in it stands out'}."
    return text + " It was forgotten, so its content is gone." * bool(run["forgotten_at"])

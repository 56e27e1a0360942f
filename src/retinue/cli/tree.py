"""Draws a run as a tree of tasks."""

from collections import defaultdict
from collections.abc import Iterator

from rich.console import Group, RenderableType
from rich.text import Text

from retinue.cli.output import (
    counted,
    dollars,
    elapsed,
    label_pairs,
    one_line,
    run_outcome,
    safe,
    spend,
    status_text,
    table,
    tokens,
)
from retinue.inspection.views import RunView, TaskView
from retinue.inspection.waits import describe_wait

_HEADINGS = ("task", "status", "attempts", "time", "tokens", "cost", "")


def run_tree(run: RunView) -> RenderableType:
    """A title line and a table of the run's tasks, each indented below its parent."""
    facts = [elapsed(run.started_at, run.ended_at), spend(run.usage)]
    facts += [f"revision {run.revision}" * (run.revision > 1), f"forked from {run.forked_from}" * bool(run.forked_from)]
    facts += [f"thread {run.thread}" * bool(run.thread), label_pairs(run.labels)]
    facts += [f"model {run.model}" * bool(run.model), *(f"model {agent}={name}" for agent, name in run.models.items())]
    title = Text.assemble(
        (safe(run.run_id), "bold"), "  ", run_outcome(run), "  ", safe("  ".join(filter(None, facts)))
    )
    parts: list[RenderableType] = [title]
    if run.forks:
        parts.append(Text(safe(f"forks: {', '.join(run.forks)}"), "dim"))
    if run.tasks:
        parts.append(table(_HEADINGS, _rows(run.tasks), right=_HEADINGS[2:6]))
    if (total := sum(run.counts.values())) > len(run.tasks):
        counts = ", ".join(f"{count:,} {status}" for status, count in run.counts.items())
        parts.append(Text(f"{len(run.tasks)} of {counted(total, 'task')} shown: {counts}", "dim"))
    return Group(*parts)


def _rows(tasks: list[TaskView]) -> Iterator[list[str | Text]]:
    present = {task.task_id for task in tasks}
    below: dict[str | None, list[TaskView]] = defaultdict(list)
    for task in tasks:
        below[task.parent_task_id if task.parent_task_id in present else None].append(task)

    def walk(parent: str | None, indent: str) -> Iterator[list[str | Text]]:
        for task in below[parent]:
            last = task is below[parent][-1]
            label = task.key if parent is None else task.key.rpartition("/")[2]
            worked = [attempt for attempt in task.attempts if attempt.status != "suspended"]
            yield [
                Text.assemble((indent + ("└─ " if last else "├─ "), "dim"), one_line(label, 60)),
                status_text(task.status),
                str(max(len(worked), 1)) if task.attempts else "",
                elapsed(task.started_at, task.ended_at),
                tokens(task.usage),
                dollars(task.usage.usd),
                Text(_note(task), "yellow" if task.warning else "dim"),
            ]
            yield from walk(task.task_id, indent + ("   " if last else "│  "))

    return walk(None, "")


def _note(task: TaskView) -> str:
    if task.warning and task.status == "succeeded":
        return one_line(task.warning, 200)
    if task.supplied_by and task.status == "succeeded":
        return one_line(f"output given by {task.supplied_by}", 200)
    if task.reused and task.status == "succeeded":
        return "reused"
    if task.waits:
        return "\n".join(one_line(describe_wait(wait), 200) for wait in task.waits)
    earlier_errors = [
        f"attempt {a.number} {a.status}: {one_line(a.error, 90)}"
        for a in task.attempts
        if a.error and a.error != task.error
    ]
    return "\n".join([*earlier_errors[-3:], *([one_line(task.error, 200)] if task.error else [])])

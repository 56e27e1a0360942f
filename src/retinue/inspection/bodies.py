"""For `why`: the steps of a team or a group as its run froze them, and what each of them could see."""

from dataclasses import dataclass

from retinue.inspection.execution import ExecutionReader
from retinue.storage.queries.views import TaskOutline
from retinue.types.values import Json


@dataclass(frozen=True)
class BodyAtWork:
    """A team or a group at work. Definitions are JSON data here, since a forgotten run has none."""

    tasks: list[TaskOutline]
    """Its own task, then those of the groups around it, and last that of its team, which may be the root."""
    team: Json
    definition: Json
    """The group's, or else the team's."""

    def _step(self, task: TaskOutline) -> Json:
        return next((step for step in self.definition.get("steps", ()) if step["id"] == task.step), None)

    def template(self, task: TaskOutline | None) -> Json:
        """What made the input of one of its tasks, or with no task its output. None for Python code."""
        if task and (step := self._step(task)):
            return [step.get("input"), step.get("attach"), step.get("for_each")]
        return self.definition.get("output")

    def may_use(self, task: TaskOutline | None, earlier: TaskOutline) -> bool:
        """Whether that template can have used an earlier task's output."""
        own = self.tasks[0]
        is_own = earlier.parent_id == own.task_id
        if not self.definition.get("steps") or (is_own and (own.kind == "loop" or earlier.kind == "review")):
            return True
        if task and (step := self._step(task)):
            needs = step.get("needs" if is_own else "outer_needs", ())
        else:
            names = ("output_needs",) if is_own else ("needs", "outer_needs")
            needs = [need for name in names for need in self.definition.get(name, ())]
        return earlier.step in needs or any(
            above.kind == "loop" and above.task_id == earlier.parent_id for above in self.tasks
        )


async def body_of(execution: ExecutionReader, task: TaskOutline) -> BodyAtWork:
    """That of the root, or of the task of a sub-team, a group or a loop."""
    tasks = [task]
    while tasks[-1].kind != "team":
        tasks.append(execution.by_id[tasks[-1].parent_id or ""])
    team = await execution.unmasked(execution.root.definition) or {}
    if tasks[-1].parent_id:
        team = team.get("teams", {}).get(tasks[-1].agent, {})
    definition = team
    for group in reversed(tasks[:-1]):
        definition = next((step for step in definition.get("steps", ()) if step["id"] == group.step), {})
    return BodyAtWork(tasks, team, definition)

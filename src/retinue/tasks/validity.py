"""Rerun and fork: whether earlier work still holds, and if not, why."""

from collections.abc import Iterable
from dataclasses import dataclass

from retinue.agents.output_review import policy_question
from retinue.agents.runner import Output
from retinue.definitions.project import Project
from retinue.definitions.tools import tool_of
from retinue.journal.artifacts import LISTING
from retinue.journal.context import RunConfig
from retinue.storage import queries
from retinue.storage.control import MARKED_WRONG
from retinue.storage.rows import ArtifactRow, CallRow, TaskRow
from retinue.storage.store import Transaction
from retinue.tasks.approvals import answer_stands
from retinue.tasks.conditions import Conditions, Dependency, is_effect
from retinue.tasks.earlier_work import EarlierWork, EarlierWorkReader
from retinue.tasks.focus import is_afresh, leads_to_afresh
from retinue.types.attachments import split_attachments
from retinue.types.config import ProjectConfig
from retinue.types.errors import RetinueError
from retinue.types.messages import TaskRequest
from retinue.types.specs import SubagentSpec, all_steps

NEW_DEFINITION = "its subagent's definition has changed"

_ENDINGS = {
    "failed": "it failed",
    "timed_out": "it timed out",
    "cancelled": "it was cancelled",
    "skipped": "it was never started",
}


@dataclass(frozen=True)
class TaskTree:
    """A succeeded task and all below it, parents first, each with today's definition, and what they wrote in order."""

    tasks: list[tuple[EarlierWork, SubagentSpec]]
    written: list[ArtifactRow]


class Validity:
    """Compares a new task with its predecessor: the task of the same identity in an earlier execution."""

    def __init__(self, tx: Transaction, project: Project, config: ProjectConfig, run: RunConfig) -> None:
        self.earlier = EarlierWorkReader(tx)
        self._tx, self._project, self._config, self._run = tx, project, config, run
        self._today: dict[tuple[str, str, str], Conditions] = {}

    async def check(self, task: TaskRow, spec: SubagentSpec, before: EarlierWork) -> TaskTree | str:
        """What `before` did, if doing `task` now would come to the same. Or else the reason why it might not."""
        if reason := await self.objection(before, spec):
            return reason
        if leads_to_afresh(self._run.options.focus, task.key):
            return (
                "it was asked for" if is_afresh(self._run.options.focus, task.key) else "a task below it was asked for"
            )
        if task.kind == "wait" and task.input != before.task.input:  # it runs, and a message that came is replayed
            return "its `deadline` or `otherwise` has changed"
        tree = [(before, spec)]
        if any(call.kind == "delegate" for call in before.calls):
            below = await queries.tasks.subtrees(self._tx, [before.task.task_id])
            for child in await self.earlier.read([row for row in below if row.task_id != before.task.task_id]):
                key, child_spec = task.key + child.task.key.removeprefix(before.task.key), self.spec_of(child)
                if key in self._run.options.outputs:
                    return f"for its child {key}, an output was given"
                if child_spec is None or child_spec.digest != child.task.version:
                    return f"for its child {key}, {NEW_DEFINITION}"
                if reason := await self.objection(child, child_spec):
                    return f"for its child {key}, {reason}"
                tree.append((child, child_spec))
        calls = [call for work, _ in tree for call in work.calls]
        acted = list({call.task_id for call in calls if call.effect == "once"})
        if acted and await queries.effects.marked_wrong_since(self._tx, self._run.lineage, acted):
            return "it was marked as wrong in a related run"
        wrote = any(call.kind == "write" for call in calls)
        written = await queries.artifacts.written_by(self._tx, [work.task.task_id for work, _ in tree]) if wrote else []
        if not await self._reads_hold([call for call in calls if call.kind == "read"], written):
            return "an artifact that it read has changed"
        return TaskTree(tree, written)

    async def objection(self, work: EarlierWork, spec: SubagentSpec) -> str | None:
        """Why that one task's output does not stand, whatever its children and its artifacts."""
        task = work.task
        if task.error_type == MARKED_WRONG:
            return "it was marked as wrong"
        if task.status != "succeeded":
            return _ENDINGS.get(task.status, "it has not finished")
        model = self._project.model_for(spec, self._run.within(spec.team).team, self._run.options)
        if model != task.model and any(call.kind == "model" for call in work.calls):
            return f"its model is now {model}, and was {task.model}"
        if self.is_compared(work) and (reason := await self.change_of_conditions(work, spec)):
            return reason
        refreshed = [call.name for call in work.calls if self.is_refreshed(spec, call)]
        return f"--refresh calls {refreshed[0]} again" if refreshed else None

    def is_refreshed(self, spec: SubagentSpec, call: CallRow) -> bool:
        """Whether `--refresh` makes that call again. That goes by the effect that its tool declares today."""
        if not self._run.options.refresh or call.kind != "tool" or call.effect is None:
            return False
        if spec.command:
            return spec.effect == "read"
        tool = tool_of(self._project.tools.get(call.name))
        return (tool.effect if tool else call.effect) == "read"

    def is_compared(self, work: EarlierWork) -> bool:
        """Whether `--latest` has been given since that work was done or reused.

        That need not be in this execution. One with `--latest` may have ended before it got to the task.
        """
        return work.run.options.latest_at != self._run.options.latest_at

    async def change_of_conditions(self, work: EarlierWork, spec: SubagentSpec) -> str | None:
        """What `--latest` has against a succeeded task."""
        if changed := self.first_change(spec, work.of_all(spec, self._project)):
            return changed
        for call in work.calls:
            if is_effect(call) and not call.reusable:  # see `LedgerAnswer.outdated`
                return f"the result of {call.name} came from older code"
        return "its output now needs a review" if await self._needs_review(work.task, spec) else None

    def first_change(self, spec: SubagentSpec, dependencies: Iterable[Dependency]) -> str | None:
        """Names the first of those that is otherwise today."""
        if (which := (spec.name, spec.kind, spec.team)) not in self._today:
            self._today[which] = Conditions.today(self._project, self._config, self._run.within(spec.team), spec)
        return self._today[which].first_change(dependencies)

    def spec_of(self, work: EarlierWork) -> SubagentSpec | None:
        """Today's definition of an earlier task's subagent, or None if there is no such subagent any more."""
        task, stored = work.task, work.definition or {}
        if task.kind in ("group", "loop"):  # its body counts as part of the sub-team that it is in
            return SubagentSpec(**stored) if stored else None
        team = self._run.within(stored.get("team", "")).team
        steps = [step for step in all_steps(team.steps) if step.id == task.step and not step.steps]
        review = next((step.review for step in steps if step.agent == task.agent), None)
        kind = task.kind if task.kind in ("tool", "review", "team", "wait", "sleep") else "subagent"
        request = TaskRequest.model_validate({"key": "", "agent": task.agent, "kind": kind, "review": review})
        try:
            return self._project.resolve(team, request)
        except RetinueError:
            return None

    async def _needs_review(self, task: TaskRow, spec: SubagentSpec) -> bool:
        if (policy := spec.review) is None:
            return False
        if task.review and answer_stands(await self._tx.snapshot_value(task.review), policy.deadline, policy.otherwise):
            return False
        values = await self._tx.snapshot_values([task.input, task.output])
        input, _ = split_attachments(values[task.input])
        try:
            return bool(policy_question(spec, input, Output(values[task.output], None, task.confidence)))
        except RetinueError:  # the task then fails with that error, and the others are not held up
            return True

    async def _reads_hold(self, reads: list[CallRow], written: list[ArtifactRow]) -> bool:
        if not reads:
            return True
        rows = await queries.artifacts.all(self._tx, self._run.root.task_id)
        present = {(row.name, version): row.content for row in rows for version in (row.version, None)}  # None: latest
        own = {(row.name, row.content) for row in written}
        own_names = {name for name, _ in own}
        values = await self._tx.snapshot_values(
            read.result if read.name == LISTING else read.arguments for read in reads
        )
        for read in reads:
            if read.name == LISTING:
                holds = set(values[read.result]) - own_names == {name for name, _ in present} - own_names
            else:
                now = present.get((read.name, values[read.arguments]["asked"]))
                holds = now == read.result or (read.name, read.result) in own
            if not holds:
                return False
        return True

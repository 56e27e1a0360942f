"""Rerun and fork: whether earlier work still holds, and taking it over."""

from dataclasses import dataclass, replace

from retinue.definitions.project import Project
from retinue.journal.artifacts import LISTING
from retinue.journal.context import RunConfig
from retinue.storage import queries
from retinue.storage.change import Change
from retinue.storage.control import MARKED_WRONG
from retinue.storage.rows import ArtifactRow, CallRow, TaskRow
from retinue.storage.runs import publish_artifact
from retinue.storage.store import Transaction
from retinue.types.errors import RetinueError
from retinue.types.messages import TaskRequest
from retinue.types.values import fingerprint


@dataclass(frozen=True)
class TaskTree:
    """A succeeded task and all below it, parents first, with their calls and what they wrote, in order."""

    tasks: list[TaskRow]
    calls: list[CallRow]
    written: list[ArtifactRow]


class Reuse:
    """Compares a new task with its predecessor: the task of the same identity in an earlier execution."""

    def __init__(self, tx: Transaction, project: Project, run: RunConfig) -> None:
        self._tx, self._project, self._run = tx, project, run

    async def _artifact_contents(self) -> dict[tuple[str, int | None], str]:
        """The content of each artifact by name and version; `None` is the latest."""
        rows = await queries.artifacts.all(self._tx, self._run.root.task_id)
        return {(row.name, version): row.content for row in rows for version in (row.version, None)}

    async def valid_tree(self, task: TaskRow, before: TaskRow) -> TaskTree | None:
        """What `before` did, if doing `task` now would come to the same."""
        if before.status != "succeeded":
            return None
        tx, run = self._tx, self._run
        calls = await queries.tasks.journals(tx, [before.task_id])
        tasks = [before]
        if any(call.kind == "delegate" for call in calls):
            tasks = await queries.tasks.subtrees(tx, [before.task_id])
            calls = await queries.tasks.journals(tx, [found.task_id for found in tasks])
        if run.options.refresh and any(call.effect == "read" for call in calls):
            return None
        acted = list({call.task_id for call in calls if call.effect == "once"})
        if acted and await queries.effects.marked_wrong_since(tx, run.lineage, acted):
            return None
        asked_a_model = {call.task_id for call in calls if call.kind == "model"}
        for found in tasks:
            key = task.key + found.key.removeprefix(before.key)
            if found.status != "succeeded" or key in run.options.outputs:
                return None
            version, model = (task.version, task.model) if found is before else self._current_version_and_model(found)
            if version != found.version or (found.task_id in asked_a_model and model != found.model):
                return None
        wrote = any(call.kind == "write" for call in calls)
        written = await queries.artifacts.written_by(tx, [found.task_id for found in tasks]) if wrote else []
        reads = [call for call in calls if call.kind == "read"]
        return TaskTree(tasks, calls, written) if await self._reads_hold(reads, written) else None

    def _current_version_and_model(self, child: TaskRow) -> tuple[str, str]:
        try:
            spec = self._project.resolve(self._run.team, TaskRequest(key="", agent=child.agent))
        except RetinueError:
            return "", ""
        return spec.digest, self._project.model_for(spec, self._run.team, self._run.options)

    async def _reads_hold(self, reads: list[CallRow], written: list[ArtifactRow]) -> bool:
        if not reads:
            return True
        present, own = await self._artifact_contents(), {(row.name, row.content) for row in written}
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

    async def copy(self, task: TaskRow, tree: TaskTree) -> None:
        """Makes `task`, which is on record, succeed as the tree did. The copy stands alone, and costs nothing."""
        tx, top = self._tx, tree.tasks[0]
        copies = {top.task_id: task}
        changes = {top.task_id: tx.change(task)}
        for old in tree.tasks[1:]:
            parent = copies[old.parent_id or ""]
            fresh = {name: getattr(task, name) for name in ("run_id", "root_id", "trace_id", "revision")}
            new = copies[old.task_id] = replace(
                old,
                **fresh,
                task_id=fingerprint(task.root_id, old.identity)[:32],
                parent_id=parent.task_id,
                key=task.key + old.key.removeprefix(top.key),
                status="pending",
                attempt=0,
                pause_requested=False,
            )
            created = tx.change(new).create()
            created.retain_snapshots(old.input, old.definition)
            await tx.apply(
                created.event("task_created", input={"snapshot": old.input}, definition={"snapshot": old.definition})
            )
            changes[old.task_id] = tx.change(new)
        for call in tree.calls:
            changes[call.task_id].call(_copy_at_no_cost(call))
        for row in tree.written:
            await publish_artifact(tx, changes[row.task_id], row.name, row.content, row.format)
        for old in reversed(tree.tasks):
            change, origin = changes[old.task_id], old.reused_from or old.task_id
            change.retain_snapshots(old.output, old.reasoning, old.review)
            change.set(output=old.output, reasoning=old.reasoning, confidence=old.confidence, review=old.review)
            change.set(reused_from=origin)
            change.set_status(
                "succeeded", "task_reused", output={"snapshot": old.output}, origin=origin, origin_run=old.run_id
            )
        await tx.apply(*changes.values())

    async def inherit_calls(self, change: Change, before: TaskRow) -> None:
        """Starts a task's journal with the calls of its predecessor. Each is replayed only if it is asked the same."""
        if before.error_type == MARKED_WRONG:
            return
        for call in await queries.tasks.journals(self._tx, [before.task_id]):
            stale = call.effect == "read" and self._run.options.refresh
            stale |= call.effect == "once"  # only the ledger of effects may hand its result out
            if call.reusable and not stale and (call.kind != "model" or before.model == change.task.model):
                change.call(_copy_at_no_cost(call))


def _copy_at_no_cost(call: CallRow) -> CallRow:
    return replace(call, attempt=0, input_tokens=0, output_tokens=0, usd=None)

"""Rerun and fork: whether earlier work still holds, and taking it over."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from retinue.definitions.project import Project
from retinue.storage.change import Change
from retinue.storage.control import MARKED_WRONG
from retinue.storage.rows import CallRow, TaskRow
from retinue.storage.runs import publish
from retinue.storage.store import Reader, Transaction
from retinue.tasks.runtime import RunConfig
from retinue.types.errors import RetinueError
from retinue.types.messages import TaskRequest
from retinue.types.values import fingerprint

LISTING = "*"
"""The name under which a listing of the workspace is journaled."""


@dataclass(frozen=True)
class Tree:
    """A succeeded task and all below it, parents first, with their calls and what they wrote, in order."""

    tasks: list[TaskRow]
    calls: list[tuple[str, CallRow]]
    written: list[Any]


class Reuse:
    def __init__(self, reader: Reader, project: Project, frozen: RunConfig) -> None:
        self._reader, self._project, self._frozen = reader, project, frozen

    async def predecessors(self, tasks: Sequence[TaskRow]) -> dict[str, TaskRow]:
        if not (self._frozen.sources and tasks):
            return {}
        wanted = (self._frozen.root.task_id, [task.identity for task in tasks])
        return {
            task.identity: task
            for task in await self._reader.tasks("tasks.predecessors", *self._frozen.sources, *wanted)
        }

    async def workspace(self) -> dict[tuple[str, int | None], str]:
        """The content of each artifact by name and version; `None` is the latest."""
        rows = await self._reader.fetch("artifacts.all", self._frozen.root.task_id)
        return {(row["name"], version): row["content"] for row in rows for version in (row["version"], None)}

    async def valid_tree(self, task: TaskRow, before: TaskRow) -> Tree | None:
        """What `before` did, if doing `task` now would come to the same."""
        if before.status != "succeeded":
            return None
        reader, frozen = self._reader, self._frozen
        calls = [(row["task_id"], CallRow.of(row)) for row in await reader.fetch("tasks.journals", [before.task_id])]
        tasks = [before]
        if any(call.kind == "delegate" for _, call in calls):
            tasks = await reader.tasks("tasks.subtrees", [before.task_id])
            rows = await reader.fetch("tasks.journals", [found.task_id for found in tasks])
            calls = [(row["task_id"], CallRow.of(row)) for row in rows]
        if frozen.options.refresh and any(call.effect == "read" for _, call in calls):
            return None
        asked_a_model = {task_id for task_id, call in calls if call.kind == "model"}
        for found in tasks:
            key = task.key + found.key.removeprefix(before.key)
            if found.status != "succeeded" or key in frozen.options.outputs:
                return None
            version, model = (task.version, task.model) if found is before else self._today(found)
            if version != found.version or (found.task_id in asked_a_model and model != found.model):
                return None
        wrote = any(call.kind == "write" for _, call in calls)
        written = await reader.fetch("artifacts.written_by", [found.task_id for found in tasks]) if wrote else []
        reads = [call for _, call in calls if call.kind == "read"]
        return Tree(tasks, calls, written) if await self._reads_hold(reads, written) else None

    def _today(self, child: TaskRow) -> tuple[str, str]:
        try:
            spec = self._project.resolve(self._frozen.team, TaskRequest(key="", agent=child.agent))
        except RetinueError:
            return "", ""
        return spec.digest, self._project.model_for(spec, self._frozen.team, self._frozen.options)

    async def _reads_hold(self, reads: list[CallRow], written: list[Any]) -> bool:
        if not reads:
            return True
        present, own = await self.workspace(), {(row["name"], row["content"]) for row in written}
        own_names = {name for name, _ in own}
        values = await self._reader.snapshot_values(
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

    async def copy(self, task: TaskRow, tree: Tree) -> None:
        """Makes `task`, which is on record, succeed as the tree did. The copy stands alone, and costs nothing."""
        tx, top = self._reader, tree.tasks[0]
        assert isinstance(tx, Transaction)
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
        for task_id, call in tree.calls:
            changes[task_id].call(_free(call))
        for row in tree.written:
            await publish(tx, changes[row["task_id"]], row["name"], row["content"], row["format"])
        for old in reversed(tree.tasks):
            change, origin = changes[old.task_id], old.reused_from or old.task_id
            change.retain_snapshots(old.output, old.reasoning, old.review)
            change.set(output=old.output, reasoning=old.reasoning, confidence=old.confidence, review=old.review)
            change.set(reused_from=origin)
            change.set_status(
                "succeeded", "task_reused", output={"snapshot": old.output}, origin=origin, origin_run=old.run_id
            )
        await tx.apply(*changes.values())

    async def inherit(self, change: Change, before: TaskRow) -> None:
        """Starts a task's journal with the calls of its predecessor. Each is replayed only if it is asked the same."""
        if before.error_type == MARKED_WRONG:
            return
        for row in await self._reader.fetch("tasks.journals", [before.task_id]):
            call = CallRow.of(row)
            stale = call.effect == "read" and self._frozen.options.refresh
            if call.reusable and not stale and (call.kind != "model" or before.model == change.task.model):
                change.call(_free(call))


def _free(call: CallRow) -> CallRow:
    return replace(call, attempt=0, input_tokens=0, output_tokens=0, usd=None)

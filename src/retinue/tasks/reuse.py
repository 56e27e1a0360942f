"""Rerun and fork: takes over earlier work that still holds."""

from dataclasses import replace

from retinue.definitions.project import Project
from retinue.storage import attested
from retinue.storage.change import Change
from retinue.storage.control import MARKED_WRONG
from retinue.storage.rows import CallRow, TaskRow, task_id_of
from retinue.storage.runs import publish_artifact
from retinue.storage.store import Transaction
from retinue.storage.versions import START, retain_files
from retinue.tasks.conditions import values_of
from retinue.tasks.earlier_work import EarlierWork
from retinue.tasks.inheritance import Inheritance
from retinue.tasks.validity import TaskTree, Validity
from retinue.types.files import FILES_FORMAT
from retinue.types.specs import SubagentSpec


class Reuse:
    """Gives a new task its predecessor's output, or else those of its calls that may be replayed."""

    def __init__(self, tx: Transaction, project: Project, validity: Validity) -> None:
        self._tx, self._project, self._validity = tx, project, validity

    async def copy(self, task: TaskRow, tree: TaskTree) -> None:
        """Makes `task`, which is on record, succeed as the tree did. The copy stands alone, and costs nothing."""
        tx, top = self._tx, tree.tasks[0][0].task
        copies = {top.task_id: task}
        changes = {top.task_id: tx.change(task)}
        for old in (work.task for work, _ in tree.tasks[1:]):
            parent = copies[old.parent_id or ""]
            fresh = {name: getattr(task, name) for name in ("run_id", "root_id", "trace_id", "revision")}
            new = copies[old.task_id] = replace(
                old,
                **fresh,
                task_id=task_id_of(task.root_id, old.identity),
                parent_id=parent.task_id,
                key=task.key + old.key.removeprefix(top.key),
                status="pending",
                attempt=0,
                pause_requested=False,
            )
            created = tx.change(new).create()
            created.retain_snapshots(old.input, old.definition)
            given = {"input": {"snapshot": old.input}, "definition": {"snapshot": old.definition}}
            given |= {"options": {"snapshot": old.options}} if old.options else {}
            await tx.apply(created.event("task_created", reasoning=None, ceiling=attested.ceiling(vars(new)), **given))
            changes[old.task_id] = tx.change(new)
        for work, _ in tree.tasks:
            for call in work.calls:
                if (call.task_id, call.position) != (top.task_id, START):  # `task` was created with that
                    changes[call.task_id].call(_copy_at_no_cost(call))
            await retain_files(tx, task.run_id, work.calls)
        for row in tree.written:
            await publish_artifact(tx, changes[row.task_id], row.name, row.content, row.format)
        for work, spec in reversed(tree.tasks):
            old = work.task
            change, origin = changes[old.task_id], old.reused_from or old.task_id
            change.retain_snapshots(old.output, old.reasoning, old.review)
            change.set(output=old.output, reasoning=old.reasoning, confidence=old.confidence, review=old.review)
            change.set(reused_from=origin)
            inheritance = Inheritance(
                conditions=values_of(work.of_all(spec, self._project)),
                approvals=work.approvals(work.calls),
                failed_tools=sorted(set(work.failed_tools)),
            )
            change.set_status(
                "succeeded",
                "task_reused",
                output={"snapshot": old.output},
                origin=origin,
                origin_run=old.run_id,
                inherited=inheritance.store(change),
            )
        await tx.apply(*changes.values())

    async def inherit(self, change: Change, spec: SubagentSpec, before: EarlierWork) -> Inheritance:
        """Starts a task's journal with the calls of its predecessor. Each is replayed only if it is asked the same."""
        if before.task.error_type == MARKED_WRONG:
            return Inheritance()
        is_compared, unchanged, calls, copied = self._validity.is_compared(before), [], [], []
        for call in before.calls:
            dependencies = before.of_call(spec, self._project, call)
            if not (has_changed := self._validity.first_change(spec, dependencies)):
                unchanged.append(call)
            if self._may_replay(spec, call, change.task, before.task) and not (is_compared and has_changed):
                calls.append(call)
                copied += dependencies
        if _would_split_a_program_from_its_files(spec, before.calls, calls):
            return Inheritance()
        for call in calls:
            change.call(_copy_at_no_cost(call))
        await retain_files(self._tx, change.task.run_id, calls)
        return Inheritance(conditions=values_of(copied), approvals=before.approvals(unchanged))

    def _may_replay(self, spec: SubagentSpec, call: CallRow, task: TaskRow, before: TaskRow) -> bool:
        if call.effect == "once":  # only the ledger of effects may hand its result out
            return False
        same_model = call.kind != "model" or before.model == task.model
        return call.reusable and same_model and not self._validity.is_refreshed(spec, call)


def _would_split_a_program_from_its_files(spec: SubagentSpec, journal: list[CallRow], kept: list[CallRow]) -> bool:
    """A program under the gateway starts on the files of its last turn. So it gets all of its turns, or none."""
    if spec.kind != "gateway" or not any(call.format == FILES_FORMAT for call in journal):
        return False
    return sum(call.kind == "model" for call in kept) < sum(call.kind == "model" for call in journal)


def _copy_at_no_cost(call: CallRow) -> CallRow:
    return replace(call, attempt=0, input_tokens=0, cached_tokens=0, output_tokens=0, usd=None)

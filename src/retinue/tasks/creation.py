"""Puts requests on record as tasks, reusing earlier work where it still holds."""

from collections.abc import Sequence

from retinue.definitions.project import Project
from retinue.definitions.schemas import schema_errors
from retinue.storage.change import Change
from retinue.storage.results import results_of
from retinue.storage.rows import TaskRow
from retinue.storage.store import Transaction
from retinue.tasks.reuse import Reuse
from retinue.tasks.runtime import RunConfig
from retinue.types.errors import RetinueError
from retinue.types.messages import ActivityInput, CreatedTask, TaskRequest
from retinue.types.specs import SubagentSpec
from retinue.types.status import OPEN
from retinue.types.values import Json, as_text, fingerprint, storable

_SHOWN_BYTES = 2000
"""A larger input is shown in Temporal Web by its beginning."""


class TaskCreator:
    def __init__(self, tx: Transaction, project: Project, frozen: RunConfig) -> None:
        self._tx, self._project, self._frozen = tx, project, frozen
        self._reuse = Reuse(tx, project, frozen)
        self._specs: dict[object, tuple[SubagentSpec, str, Json]] = {}

    async def enrol(self, parent: TaskRow, requests: Sequence[TaskRequest]) -> list[CreatedTask]:
        """Safe to repeat: a task's id follows from its execution and its identity."""
        drafts = [self._draft(parent, request) for request in requests]
        ids = [change.task.task_id for change, _, _ in drafts]
        known = {task.task_id for task in await self._tx.tasks("tasks.get", ids)}
        new = [
            (*draft, request)
            for draft, request in zip(drafts, requests, strict=True)
            if draft[0].task.task_id not in known
        ]
        earlier = await self._reuse.predecessors([change.task for change, *_ in new])
        changes, settled = [], bool(known)
        for change, spec, _, request in new:
            task, before = change.task, earlier.get(change.task.identity)
            changes.append(change)
            if request.skipped:
                change.fail("skipped", change.error_ref("skipped", "Its `when` does not hold."))
            elif task.key in self._frozen.options.outputs:
                self._replace(change, spec)
            elif before and (tree := await self._reuse.valid_tree(task, before)):
                await self._tx.apply(*changes)  # its artifacts refer to it, and the next task may read them
                changes = []
                await self._reuse.copy(task, tree)
            else:
                if before:
                    await self._reuse.inherit(change, before)
                change.event("subagent_dispatched", max_retries=spec.max_retries, timeout=spec.timeout)
                continue
            settled = True
        await self._tx.apply(*changes)

        rows = {task.task_id: task for task in await self._tx.tasks("tasks.get", ids)} if settled else {}
        ended = [task for task in rows.values() if task.status not in OPEN]
        results = dict(zip((task.task_id for task in ended), await results_of(self._tx, ended), strict=True))
        tickets = [_ticket(change.task, spec, shown) for change, spec, shown in drafts]
        for ticket in tickets:
            ticket.result = results.get(ticket.job.task_id)
        return tickets

    async def tickets(self, tasks: Sequence[TaskRow]) -> list[CreatedTask]:
        """For open tasks that are on record."""
        values = await self._tx.snapshot_values(name for task in tasks for name in (task.definition, task.input))
        return [_ticket(task, SubagentSpec(**values[task.definition]), {"snapshot": task.input}) for task in tasks]

    def _draft(self, parent: TaskRow, request: TaskRequest) -> tuple[Change, SubagentSpec, Json]:
        which = (request.agent, request.kind, request.review)
        if which not in self._specs:
            spec = self._project.resolve(self._frozen.team, request)
            self._specs[which] = (spec, spec.digest, spec.model_dump(mode="json", exclude_defaults=True))
        spec, version, definition = self._specs[which]
        identity = identity_of(parent.identity, version, request)
        stem = next((stem for stem in (f"{request.step}.", f"{spec.name}.") if request.key.startswith(stem)), "")
        key = storable(stem + self._tx.masker.text(request.key.removeprefix(stem)))
        task = TaskRow(
            task_id=fingerprint(parent.root_id, identity)[:32],
            run_id=parent.run_id,
            root_id=parent.root_id,
            parent_id=parent.task_id,
            trace_id=parent.trace_id,
            revision=parent.revision,
            depth=parent.depth + 1,
            key=key if key == request.key else f"{key}~{identity[:6]}",
            agent=spec.name,
            kind=spec.kind,
            step=request.step,
            identity=identity,
            definition="",
            version=version,
            input="",
            model=self._project.model_for(spec, self._frozen.team, self._frozen.options),
            max_retries=spec.max_retries,
            pause_requested=parent.pause_requested,
            budget_tokens=spec.budget.tokens if spec.budget else None,
            budget_usd=spec.budget.usd if spec.budget else None,
        )
        change = self._tx.change(task).create()
        given = change.snapshot_ref(request.input)
        task.input, task.definition = given["snapshot"], change.store_snapshot(definition)
        about = {"definition": {"snapshot": task.definition}, "model": task.model or None}
        change.event("task_created", reasoning=request.reason, input=given, **about)
        size = len(change.snapshots[task.input] or b"")
        start = (
            {"snapshot": task.input, "bytes": size, "begins": as_text(request.input)[:300]}
            if size > _SHOWN_BYTES
            else None
        )
        return change, spec, start or request.input

    def _replace(self, change: Change, spec: SubagentSpec) -> None:
        value = self._frozen.options.outputs[change.task.key]
        if spec.output and (problems := schema_errors(spec.output, value)):
            raise RetinueError(f"The output given for {change.task.key} does not fit: {problems}")
        output = change.snapshot_ref(value)
        answer = {"decision": "approve", "by": None, "reason": None, "channel": "fork", "edited": True, "output": value}
        change.set(output=output["snapshot"], review=change.store_snapshot(answer))
        change.set_status("succeeded", "task_succeeded", output=output, replaced=True)


def identity_of(parent: str, version: str, request: TaskRequest) -> str:
    return fingerprint(parent, version, request.digest(), request.occurrence)


def _ticket(task: TaskRow, spec: SubagentSpec, shown: Json) -> CreatedTask:
    job = ActivityInput(key=task.key, input=shown, task_id=task.task_id)
    return CreatedTask(
        job=job, agent=task.agent, max_retries=spec.max_retries, backoff=spec.backoff, timeout=spec.timeout
    )

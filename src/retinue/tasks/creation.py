"""Puts requests on record as tasks, reusing earlier work where it still holds."""

from collections.abc import Sequence
from dataclasses import dataclass

from retinue.definitions.project import Project
from retinue.definitions.schemas import schema_errors
from retinue.journal.context import RunConfig
from retinue.storage import attested, queries
from retinue.storage.change import Change
from retinue.storage.digests import Digester
from retinue.storage.results import task_results
from retinue.storage.rows import TaskRow, task_id_of
from retinue.storage.store import Transaction
from retinue.storage.versions import START, version_row, versions_at
from retinue.tasks.focus import is_afresh, is_left, leave_as_it_was
from retinue.tasks.groups import group_plan, refusal_of
from retinue.tasks.inheritance import Inheritance
from retinue.tasks.reuse import Reuse
from retinue.tasks.validity import TaskTree, Validity
from retinue.types.config import ProjectConfig
from retinue.types.errors import RetinueError
from retinue.types.messages import UNKNOWN_SIZE, ActivityInput, CreatedTask, TaskRequest
from retinue.types.specs import GROUP_KINDS, SubagentSpec
from retinue.types.status import OPEN
from retinue.types.values import Json, as_text, storable

_SHOWN_BYTES = 2000
"""A larger input is shown in Temporal Web by its beginning."""


def identity_of(digester: Digester, parent: str, version: str, request: TaskRequest, files: Json = None) -> str:
    """A digest of all that a task is given. It is stored, and salts idempotency keys, so it must never change."""
    return digester.fingerprint(parent, version, request.digest(), request.occurrence, *filter(None, [files]))


@dataclass(frozen=True)
class _Draft:
    """A task that may not be on record yet, with the change that would create it."""

    request: TaskRequest
    spec: SubagentSpec
    change: Change
    run: RunConfig
    """In an eval, that of its trial."""

    @property
    def task(self) -> TaskRow:
        return self.change.task

    def shown_input(self) -> Json:
        size = len(self.change.snapshots[self.task.input] or b"")
        if size <= _SHOWN_BYTES:
            return self.request.input
        return {"snapshot": self.task.input, "bytes": size, "begins": as_text(self.request.input)[:300]}


class TaskCreator:
    """Creates tasks of one execution, within a transaction."""

    def __init__(self, tx: Transaction, project: Project, config: ProjectConfig, run: RunConfig) -> None:
        self._tx, self._project, self._config, self._run = tx, project, config, run
        self._validity = Validity(tx, project, config, run)
        self._reuse = Reuse(tx, project, self._validity)
        self._previous: dict[str | None, Json] = {}
        self._specs: dict[object, tuple[SubagentSpec, str, Json]] = {}

    async def create(self, parent: TaskRow, requests: Sequence[TaskRequest]) -> list[CreatedTask]:
        """Makes a task of each request. One that needs no attempt comes back with its result.

        It is safe to repeat, since a task's id follows from its execution and its identity.
        """
        drafts = [self._draft(parent, request) for request in requests]
        ids = [draft.task.task_id for draft in drafts]
        existing = {task.task_id for task in await queries.tasks.get(self._tx, ids)}
        to_run = await self._insert(parent, [draft for draft in drafts if draft.task.task_id not in existing])

        rows = await queries.tasks.get(self._tx, ids) if to_run < len(drafts) else []
        ended = [task for task in rows if task.status not in OPEN]
        results = dict(zip((task.task_id for task in ended), await task_results(self._tx, ended), strict=True))
        created = [await self._created_task(one.task, one.spec, one.request, one.shown_input()) for one in drafts]
        for task in created:
            task.result = results.get(task.job.task_id)
        return created

    async def describe(self, tasks: Sequence[TaskRow]) -> list[CreatedTask]:
        """What a workflow needs to run open tasks that are already on record."""
        groups = [task for task in tasks if task.kind in GROUP_KINDS]
        values = await self._tx.snapshot_values([*(task.definition for task in tasks), *(g.input for g in groups)])
        starts = await versions_at(self._tx, START, [task.task_id for task in groups])
        created = []
        for task in tasks:
            spec = SubagentSpec(**values[task.definition])
            request = TaskRequest(key=task.key, agent=task.agent, input=values.get(task.input))
            request.files = starts.get(task.task_id)
            created.append(await self._created_task(task, spec, request, {"snapshot": task.input}))
        return created

    def _run_of(self, request: TaskRequest) -> RunConfig:
        return self._run.for_trial(request.trial) if request.trial else self._run

    async def _created_task(
        self, task: TaskRow, spec: SubagentSpec, request: TaskRequest, shown_input: Json
    ) -> CreatedTask:
        job = ActivityInput(key=task.key, input=shown_input, task_id=task.task_id)
        if spec.kind in GROUP_KINDS:
            run = self._run_of(request)
            plan = group_plan(run.team, task, request)
            plan.labels = run.labels if plan.function else {}
            if plan.function and (run.thread or run.forked_from or run.trial):
                if (which := run.trial.previous if run.trial else None) not in self._previous:
                    self._previous[which] = await run.previous_output(self._tx)
                plan.previous = self._previous[which]
            return CreatedTask(
                job=job.model_copy(update={"input": None}), agent=task.agent, plan=plan, size=UNKNOWN_SIZE
            )
        return CreatedTask(
            job=job, agent=task.agent, max_retries=spec.max_retries, backoff=spec.backoff, timeout=spec.timeout
        )

    async def _insert(self, parent: TaskRow, drafts: list[_Draft]) -> int:
        """Returns how many of the tasks must be run. The rest are skipped, given their output, or reused."""
        has_groups = any(draft.spec.kind in GROUP_KINDS for draft in drafts)
        nesting = len(await queries.tasks.groups_above(self._tx, parent.task_id)) if has_groups else 0
        identities = [draft.task.identity for draft in drafts if draft.spec.kind not in GROUP_KINDS]
        found = await self._run.predecessors(self._tx, identities)
        predecessors = {work.task.identity: work for work in await self._validity.earlier.read(found)}
        changes, to_run, focus = [], 0, self._run.options.focus
        for draft in drafts:
            change, task, before = draft.change, draft.task, predecessors.get(draft.task.identity)
            changes.append(change)
            validity, reuse = self._validity, self._reuse
            if before and draft.request.trial:
                validity = Validity(self._tx, self._project, self._config, draft.run)
                reuse = Reuse(self._tx, self._project, validity)
            if draft.request.skipped:
                change.fail("skipped", change.error_ref("skipped", "Its `when` does not hold."))
            elif task.key in self._run.options.outputs:
                self._supply_output(change, draft.spec)
            elif draft.spec.kind in GROUP_KINDS:  # its body always runs, and the tasks within are reused one by one
                if refusal := refusal_of(self._project, draft.run, task, draft.request.input, nesting):
                    change.fail("failed", change.error_ref(*refusal))
                else:
                    to_run += 1
            elif before and is_left(focus, task.key, before.task):
                inherited = await reuse.inherit(change, draft.spec, before)  # for the rerun that takes it up
                await leave_as_it_was(self._tx, change, before.task, inherited.store(change))
            elif before and isinstance(verdict := await validity.check(task, draft.spec, before), TaskTree):
                await self._tx.apply(*changes)  # its artifacts refer to it, and the next task may read them
                changes = []
                await reuse.copy(task, verdict)
            else:
                about: dict[str, Json] = {"max_retries": draft.spec.max_retries, "timeout": draft.spec.timeout}
                if before:
                    is_new = is_afresh(focus, task.key)
                    inheritance = Inheritance() if is_new else await reuse.inherit(change, draft.spec, before)
                    about |= {"not_reused": change.summary(verdict), "inherited": inheritance.store(change)}
                change.event("subagent_dispatched", **about)
                to_run += 1
        await self._tx.apply(*changes)
        return to_run

    def _draft(self, parent: TaskRow, request: TaskRequest) -> _Draft:
        run, groups = self._run_of(request), request.scope.groups if request.scope else ()
        which = (request.agent, request.kind, request.review, run.trial and run.trial.candidate, *groups)
        if which not in self._specs:
            spec = self._project.resolve(run.team, request)
            self._specs[which] = (spec, spec.digest, spec.model_dump(mode="json", exclude_defaults=True))
        spec, version, definition = self._specs[which]
        workdir, frozen = run.team.workdir, run.options.frozen_source
        has_files = spec.kind in GROUP_KINDS or (
            workdir and (spec.kind == "gateway" if run.sandbox_only else spec.can_use_files)
        )
        start = request.trial.files if request.trial else request.files
        files = (start or frozen.version) if frozen and has_files and not request.skipped else None
        digester = self._tx.keyring.digester_of(parent.definition)
        if spec.kind in GROUP_KINDS:  # other files or an edit of its body leave it, and so its unaffected tasks
            identity = identity_of(digester, parent.identity, "", request)
        else:
            surroundings = files and workdir and [files, workdir.model_dump(exclude={"source"}, exclude_defaults=True)]
            identity = identity_of(digester, parent.identity, version, request, surroundings)
        prefix = f"{parent.key}/" if parent.parent_id and parent.kind in GROUP_KINDS else ""
        stems = (f"{prefix}{request.step}.", f"{prefix}{spec.name}.")
        stem = next((stem for stem in stems if request.key.startswith(stem)), prefix)
        key = storable(stem + self._tx.masker.text(request.key.removeprefix(stem)))
        task = TaskRow(
            task_id=task_id_of(parent.root_id, identity),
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
            model=self._project.model_for(spec, run.team, run.options),
            max_retries=spec.max_retries,
            pause_requested=parent.pause_requested,
            budget_tokens=spec.budget.tokens if spec.budget else None,
            budget_usd=spec.budget.usd if spec.budget else None,
        )
        change = self._tx.change(task, digester).create()
        input_ref = change.snapshot_ref(request.input)
        task.input, task.definition = input_ref["snapshot"], change.store_snapshot(definition)
        about = {"definition": {"snapshot": task.definition}, "model": task.model or None}
        if run.trial:
            task.options = change.store_snapshot(run.trial.model_dump(exclude_defaults=True))
            about["options"] = {"snapshot": task.options}
        change.event(
            "task_created", reasoning=request.reason, input=input_ref, ceiling=attested.ceiling(vars(task)), **about
        )
        if files:
            change.call(version_row(START, files))
        return _Draft(request, spec, change, run)

    def _supply_output(self, change: Change, spec: SubagentSpec) -> None:
        """Ends the task with the output that a fork was given for it."""
        value = self._run.options.outputs[change.task.key]
        if spec.output and (problems := schema_errors(spec.output, value)):
            raise RetinueError(f"The output given for {change.task.key} does not fit: {problems}")
        output = change.snapshot_ref(value)
        by = self._run.options.outputs_by.get(change.task.key)
        answer = {"decision": "approve", "by": by, "reason": None, "channel": "fork", "edited": True, "output": value}
        change.set(output=output["snapshot"], review=change.store_snapshot(answer))
        change.set_status("succeeded", "task_succeeded", output=output, replaced=True, by=by)

"""Reads what a task did in an earlier execution: its calls, the conditions that they were made under, its approvals.

An attempt names its conditions in the event that starts it. Those of copied work are in the task's `Inheritance`.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from retinue.agents.output_review import output_reviews
from retinue.definitions.project import Project
from retinue.journal.context import RunConfig
from retinue.storage import queries
from retinue.storage.rows import CallRow, EffectRow, ReviewRow, TaskRow, task_id_of
from retinue.storage.store import Reader
from retinue.tasks.conditions import Conditions, Dependency, call_keys, task_keys, tool_keys
from retinue.tasks.inheritance import Approval, Inheritance
from retinue.types.specs import SubagentSpec, TeamSpec
from retinue.types.values import Json

_ATTEMPT_STARTS = ("task_started", "task_resumed")
_LEFT_ENDINGS = ("task_failed", "task_cancelled", "task_skipped")
"""A task that a rerun of another leaves as it was has only such an event to name what it inherits."""
_EVENTS_WITH_CONDITIONS = ("subagent_dispatched", "task_reused", *_LEFT_ENDINGS, *_ATTEMPT_STARTS)


@dataclass
class EarlierWork:
    """One task of an earlier execution."""

    task: TaskRow
    run: RunConfig
    team: TeamSpec
    """That of the execution which did the work. It stands in where no conditions were recorded."""
    calls: list[CallRow] = field(default_factory=list)
    reviews: list[ReviewRow] = field(default_factory=list)
    failed_tools: list[str] = field(default_factory=list)
    """The tools that raised. The task's code may have caught that, and gone on without their results."""
    conditions: dict[int, Conditions] = field(default_factory=dict)
    """By the number of the attempt."""
    inherited: Inheritance | None = None
    definition: Json = None
    """As it was stored, for a task below another."""

    def of_task(self, spec: SubagentSpec, project: Project) -> list[Dependency]:
        """What the task depended on apart from its journal."""
        attempts = range(1, self.task.attempt + 1) or [0]
        return [
            Dependency(key, [value for attempt in attempts for value in self._values(spec, key, attempt)], exact)
            for key, exact in task_keys(spec, self.failed_tools, project).items()
        ]

    def of_call(self, spec: SubagentSpec, project: Project, call: CallRow) -> list[Dependency]:
        """What one of its calls depended on."""
        keys = call_keys(spec, call, project)
        return [Dependency(key, self._values(spec, key, call.attempt), exact) for key, exact in keys.items()]

    def of_all(self, spec: SubagentSpec, project: Project) -> list[Dependency]:
        """All that its output depended on."""
        of_calls = [found for call in self.calls for found in self.of_call(spec, project, call)]
        return self.of_task(spec, project) + of_calls

    def approvals(self, calls: list[CallRow]) -> list[Approval]:
        """Those that its successor may use: of its output, and of those among `calls` that only read."""
        inherited = self.inherited.approvals if self.inherited else []
        of_calls = {approval.call: approval for approval in inherited}
        for key, review in self._call_reviews.items():
            if review.decision == "approve":
                of_calls[key] = _approval(review, key)
        kept = [of_calls[call.position] for call in calls if call.effect == "read" and call.position in of_calls]

        rounds = output_reviews({review.position: review for review in self.reviews})
        last_word = rounds[-1].decision if rounds else None
        if last_word == "approve":
            return kept + [_approval(review) for review in rounds]
        return kept + [approval for approval in inherited if approval.call is None and last_word != "reject"]

    @cached_property
    def _call_reviews(self) -> dict[str, ReviewRow]:
        """The review of each call that a person was asked to allow, by the call's key."""
        return {review.position.rpartition(":approve:")[0]: review for review in self.reviews if review.kind == "tool"}

    def _values(self, spec: SubagentSpec, key: str, attempt: int) -> list[Json]:
        if attempt == 0 and self.inherited:
            return self.inherited.conditions.get(key, [None])
        if attempt not in self.conditions:
            approved = [call.name for call in self.calls if call.position in self._call_reviews]
            self.conditions[attempt] = Conditions.of_team(self.team, spec, approved)
        return [self.conditions[attempt].value(key)]


def _approval(review: ReviewRow, call: str | None = None) -> Approval:
    assert review.answer
    return Approval(review.subject, review.answer, call)


async def change_since_act(
    reader: Reader, project: Project, spec: SubagentSpec, today: Conditions, act: EffectRow
) -> str | None:
    """Names what has changed about a `once` tool since an act in the ledger, if anything has."""
    events = await queries.tasks.events(reader, [task_id_of(act.root_id, act.identity)], _ATTEMPT_STARTS)
    for event in events:
        if event.attempt == act.attempt and (reference := reader.event_body(event)[1].get("conditions")):
            then = Conditions(**await reader.snapshot_value(reference["snapshot"]))
            keys = tool_keys(spec, act.tool, project)
            return today.first_change(Dependency(key, [then.value(key)], exact=True) for key in keys)
    return None


class EarlierWorkReader:
    """Reads many tasks in a few statements."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._runs: dict[str, RunConfig] = {}

    async def read(self, tasks: Sequence[TaskRow]) -> list[EarlierWork]:
        """The work of each task, in the same order."""
        if not tasks:
            return []
        found = {}
        for task in tasks:
            run = await self._run_config(task.root_id)
            found[task.task_id] = EarlierWork(task, run, run.team)
        for call in await queries.tasks.journals(self._reader, list(found)):
            found[call.task_id].calls.append(call)
        for call in await queries.tasks.failed_tool_calls(self._reader, list(found)):
            found[call.task_id].failed_tools.append(call.name)
        definitions = await self._reader.snapshot_values(task.definition for task in tasks if task.depth > 1)
        for work in found.values():
            work.definition = definitions.get(work.task.definition)
        await self._add_conditions(found)
        await self._add_reviews(found)
        return list(found.values())

    async def _run_config(self, root_id: str) -> RunConfig:
        if root_id not in self._runs:
            self._runs[root_id] = await RunConfig.read(self._reader, root_id)
        return self._runs[root_id]

    async def _add_conditions(self, found: dict[str, EarlierWork]) -> None:
        named = [
            (found[event.task_id], event.attempt, name, reference["snapshot"])
            for event in await queries.tasks.events(self._reader, list(found), _EVENTS_WITH_CONDITIONS)
            for name, reference in self._reader.event_body(event)[1].items()
            if name in ("conditions", "inherited")
        ]
        values = await self._reader.snapshot_values(snapshot for *_, snapshot in named)
        for work, attempt, name, snapshot in named:
            if name == "inherited":
                work.inherited = Inheritance.from_json(values[snapshot])
                work.failed_tools += work.inherited.failed_tools
            else:
                work.conditions[attempt] = Conditions(**values[snapshot])

    async def _add_reviews(self, found: dict[str, EarlierWork]) -> None:
        """A copy from before `Inheritance` existed has its reviews and its team with the task that did the work."""
        by_doer = defaultdict(list)
        for work in found.values():
            by_doer[(not work.inherited and work.task.reused_from) or work.task.task_id].append(work)
        if origin_ids := list(by_doer.keys() - found.keys()):
            for origin in await queries.tasks.not_forgotten(self._reader, origin_ids):
                for work in by_doer[origin.task_id]:
                    work.team = (await self._run_config(origin.root_id)).team
        for review in await queries.reviews.of_tasks(self._reader, list(by_doer)):
            for work in by_doer[review.task_id]:
                work.reviews.append(review)

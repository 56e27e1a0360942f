"""The facts that do not change during an attempt."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from retinue.storage import queries, threads
from retinue.storage.labels import read_labels
from retinue.storage.rows import TaskRow
from retinue.storage.runs import existing_run
from retinue.storage.store import Reader
from retinue.types.config import ProjectConfig
from retinue.types.evals import EvalPlan
from retinue.types.messages import FrozenSource, RunOptions
from retinue.types.options import Budget
from retinue.types.specs import SubagentSpec, TeamSpec
from retinue.types.trials import Trial
from retinue.types.values import Json


@dataclass(frozen=True)
class RunConfig:
    """What was frozen when an execution of a run began. Editing the team's file afterwards does not change it."""

    root: TaskRow
    """The row that stands for the team itself."""
    team: TeamSpec
    """For a task of a sub-team, that team."""
    options: RunOptions
    lineage: str
    """Shared by a run and its forks. It salts their idempotency keys."""
    forked_from: str | None
    thread: str | None = None
    labels: dict[str, str] = field(default_factory=dict)
    evaluation: EvalPlan | None = None
    """Set if the run is an eval. No call of such a run may act."""
    trial: Trial | None = None

    @classmethod
    async def read(cls, reader: Reader, root_id: str) -> "RunConfig":
        """The configuration of the execution with that root."""
        root = await reader.task(root_id)
        run = await existing_run(reader, root.run_id)
        values = await reader.snapshot_values([root.definition, root.options])
        team, options = TeamSpec(**values[root.definition]), RunOptions(**values[root.options])
        evaluation = EvalPlan(**await reader.snapshot_value(team.evaluation)) if team.evaluation else None
        labels = read_labels(reader.keyring, run.labels)
        return cls(root, team, options, run.lineage, run.forked_from, run.thread, labels, evaluation)

    def for_trial(self, trial: Trial) -> "RunConfig":
        """The configuration as the tasks of an eval's trial see it: the candidate's team and models."""
        assert self.evaluation
        if trial.candidate is None:
            return replace(self, trial=trial)
        candidate = self.evaluation.candidates[trial.candidate]
        source = FrozenSource(folder="", version=trial.source) if trial.source else None
        options = candidate.options.model_copy(update={"frozen_source": source})
        return replace(self, team=candidate.team, options=options, labels=trial.run.get("labels", {}), trial=trial)

    @property
    def sandbox_only(self) -> bool:
        """See `Candidate.sandbox_only`."""
        index = self.trial.candidate if self.trial else None
        return bool(self.evaluation and index is not None and self.evaluation.candidates[index].sandbox_only)

    def within(self, sub_team: str) -> "RunConfig":
        """The configuration as the tasks of that sub-team see it. With no name, this one."""
        return replace(self, team=self.team.sub_team(sub_team)) if sub_team else self

    async def previous_output(self, reader: Reader) -> Json:
        """The value of `run.previous`. In an eval it is what the recorded run had."""
        if self.trial:
            return await reader.snapshot_value(self.trial.previous)
        return await threads.previous_output(reader, self.root)

    @property
    def has_predecessors(self) -> bool:
        """Whether this is a rerun or a fork."""
        return self.root.revision > 1 or bool(self.forked_from)

    async def predecessors(self, reader: Reader, identities: list[str]) -> list[TaskRow]:
        """The latest task of each identity in an earlier execution of this run, or in the run it was forked from."""
        root = self.root
        if not identities or not self.has_predecessors:
            return []
        return await queries.tasks.predecessors(reader, root.run_id, self.forked_from, root.task_id, identities)


@dataclass(frozen=True, kw_only=True)
class TaskContext:
    """The immutable facts of one attempt at a task."""

    task: TaskRow
    """The task's row as the attempt began. `task.attempt` is this attempt's number."""
    definition: SubagentSpec
    run: RunConfig
    run_budget: Budget
    config: ProjectConfig
    """The worker's `retinue.yaml`."""
    attached: Sequence[Json] = ()
    """The files that the task was given with `attach`."""
    budgeted_teams: tuple[TaskRow, ...] = ()
    """The tasks of the sub-teams above it that have budgets of their own."""
    feedback: tuple[str, ...] = ()
    """The reasons of the reviewers who have sent the task's output back, oldest first."""

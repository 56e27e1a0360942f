"""Reads how each case of an eval went, a page at a time. It works on an eval that is still running too."""

from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from retinue.evals.scoring import PASS_MARK, CaseValues, agree, applies, score
from retinue.storage import queries
from retinue.storage.queries.evals import Divergence, ModelSpend
from retinue.storage.rows import TaskRow
from retinue.storage.store import Reader
from retinue.types.errors import RetinueError
from retinue.types.evals import Baseline, Case, EvalPlan
from retinue.types.status import OPEN
from retinue.types.trials import Trial
from retinue.types.values import Json, fingerprint

TrialOutcome: TypeAlias = Literal["failed", "diverged", "changed", "unscored", "unfinished", "same", "passed"]
"""From the worst to the best. `same` and `changed` only compare with the baseline, where no scorer applies."""

_TASKS_AT_ONCE = 1000


@dataclass
class TrialResult:
    """How one output fared: a trial's, or the recorded one."""

    outcome: TrialOutcome = "unfinished"
    counts: bool = False
    """Whether it is part of the score."""
    output: str | None = None
    error: str | None = None
    """The snapshot of the error, if it gave no output."""
    scores: dict[str, float] = field(default_factory=dict)
    reasons: dict[str, str] = field(default_factory=dict)
    """By scorer, the snapshot of its reasoning."""
    scorer_error: str | None = None
    spend: Baseline | ModelSpend | None = None
    key: str | None = None
    divergence: Divergence | None = None


@dataclass
class CaseResult:
    """One case, with the trials of each candidate."""

    number: int
    case: Case
    recorded: TrialResult | None
    trials: list[list[TrialResult]]

    def baseline(self, plan: EvalPlan) -> list[TrialResult]:
        """What the candidates are compared with."""
        if plan.compares_with_record:
            return [self.recorded] if self.recorded else []
        return self.trials[0] if len(self.trials) > 1 else []


async def read_page(reader: Reader, plan: EvalPlan, page: int) -> dict[int, Case]:
    """The cases of a page, by their numbers."""
    stored = await reader.snapshot_value(plan.pages[page])
    return {number: Case(**case) for number, case in enumerate(stored, page * plan.page_size + 1)}


async def read_results(
    reader: Reader, root_id: str, plan: EvalPlan, only: int | None = None
) -> AsyncIterator[CaseResult]:
    """Yields every case in order, or `only` the one of that number."""
    after, has_more = 0, True
    ahead: list[tuple[Trial, TaskRow]] = []
    for page in range(len(plan.pages)):  # the tasks of a page are all created before those of the next
        last_case = (page + 1) * plan.page_size
        while has_more and not (ahead and ahead[-1][0].case > last_case):
            rows = await queries.evals.own_tasks(reader, root_id, after, _TASKS_AT_ONCE)
            trials = await reader.snapshot_values(row.options for row in rows)
            ahead += [(Trial(**trials[row.options]), row) for row in rows]
            after, has_more = rows[-1].n if rows else after, len(rows) == _TASKS_AT_ONCE
        tasks = [one for one in ahead if one[0].case <= last_case and only in (None, one[0].case)]
        ahead = [one for one in ahead if one[0].case > last_case]
        if only is None or last_case - plan.page_size < only <= last_case:
            cases = {n: case for n, case in (await read_page(reader, plan, page)).items() if only in (None, n)}
            scored = await _ScoredPage.read(reader, plan, cases, tasks)
            for number, case in cases.items():
                yield scored.result(number, case)


@dataclass
class _ScoredPage:
    plan: EvalPlan
    tasks: dict[tuple[object, ...], TaskRow]
    values: Mapping[str | None, Json]
    spend: dict[str, ModelSpend]
    divergences: dict[str, Divergence]

    @classmethod
    async def read(
        cls, reader: Reader, plan: EvalPlan, cases: dict[int, Case], tasks: list[tuple[Trial, TaskRow]]
    ) -> "_ScoredPage":
        names = [name for case in cases.values() for name in CaseValues.needed(case, plan)]
        ids = [task.task_id for trial, task in tasks if trial.scorer is None]
        return cls(
            plan,
            {(one.case, one.candidate, one.scored or one.repeat, one.scorer): task for one, task in tasks},
            await reader.snapshot_values([*names, *(task.output for _, task in tasks)]),
            {row.task_id: row for row in await queries.evals.model_spend(reader, ids)},
            {row.top_id: row for row in await queries.evals.divergences(reader, ids)},
        )

    def result(self, number: int, case: Case) -> CaseResult:
        plan, known = self.plan, CaseValues.of(case, self.values)
        recorded = None
        if plan.compares_with_record and case.baseline:
            recorded = self._scored(number, known, TrialResult(output=case.baseline.output, spend=case.baseline))
        trials = [
            [self._trial(number, known, self.tasks.get((number, index, repeat, None))) for repeat in range(plan.repeat)]
            for index in range(len(plan.candidates))
        ]
        result = CaseResult(number, case, recorded, trials)
        for before in result.baseline(plan)[:1]:
            for trial in (trial for own in trials[0 if plan.compares_with_record else 1 :] for trial in own):
                if trial.outcome == "unscored" and not trial.scorer_error and before.outcome != "unfinished":
                    outputs = [self.values.get(one.output) for one in (trial, before)]
                    is_same = bool(trial.output) == bool(before.output) and agree(plan, *outputs)
                    trial.outcome = "same" if is_same else "changed"
        return result

    def _trial(self, number: int, known: CaseValues, task: TaskRow | None) -> TrialResult:
        if task is None or task.status in (*OPEN, "cancelled", "skipped"):
            return TrialResult(key=task.key if task else None)
        trial = TrialResult(key=task.key, spend=self.spend.get(task.task_id), error=task.error)
        trial.divergence = self.divergences.get(task.task_id)
        trial.output = task.output if task.status == "succeeded" and not trial.divergence else None
        return self._scored(number, known, trial)

    def _scored(self, number: int, known: CaseValues, trial: TrialResult) -> TrialResult:
        scorers = [(index, scorer) for index, scorer in enumerate(self.plan.scorers) if applies(scorer, known)]
        if trial.output is None:  # it counts against the score, or a candidate could gain by giving no answer
            trial.counts = bool(scorers)
            trial.outcome = "diverged" if trial.divergence else "failed" if scorers else "unscored"
            return trial
        output = self.values.get(trial.output)
        for index, scorer in scorers:
            if not scorer.is_task:
                try:
                    trial.scores[scorer.name] = score(scorer, self.plan, known, output)
                except RetinueError as error:
                    trial.scorer_error = str(error)
            elif (task := self.tasks.get((number, None, fingerprint(output), index))) is None or task.status in OPEN:
                return trial
            elif task.status != "succeeded":
                trial.scorer_error = f"Its scorer {task.key} has {task.status.replace('_', ' ')}."
            elif (given := self.values[task.output]) is not None:
                trial.scores[scorer.name] = float(given["passed"] if scorer.kind == "judge" else given)
                trial.reasons |= {scorer.name: task.reasoning} if task.reasoning else {}
        if any(value < PASS_MARK for value in trial.scores.values()):
            trial.outcome, trial.counts = "failed", True
        elif trial.scores and not trial.scorer_error:
            trial.outcome, trial.counts = "passed", True
        else:
            trial.outcome = "unscored"
        return trial

"""An eval's report, and one of its cases in full."""

from collections.abc import Sequence
from itertools import islice
from statistics import fmean
from typing import NamedTuple, get_args

from retinue.evals.intervals import finding, paired_interval
from retinue.evals.results import CaseResult, TrialOutcome, TrialResult, read_results
from retinue.evals.totals import SideTotals, Totals, pass_rate
from retinue.inspection.diff import differing_parts
from retinue.inspection.runs import usage_of
from retinue.inspection.snapshots import SnapshotReader
from retinue.inspection.views import evals as views
from retinue.journal.context import RunConfig
from retinue.journal.playback import read_recording
from retinue.storage.rows import RunRow
from retinue.storage.store import Reader
from retinue.types.errors import Conflict, NotFound, RetinueError
from retinue.types.evals import EvalPlan
from retinue.types.trials import EVAL_PREFIX
from retinue.types.values import Json

_OUTCOMES: tuple[TrialOutcome, ...] = get_args(TrialOutcome)
_MOST_CHANGES, _MOST_CALLS = 10, 100


class _Row(NamedTuple):
    """A trial that is to be shown."""

    result: CaseResult
    candidate: str
    trial: TrialResult
    gain: float = 0

    def order(self) -> tuple[int, int, int]:
        return (self.gain > 0) - (self.gain < 0), _OUTCOMES.index(self.trial.outcome), self.result.number


async def _plan_of(reader: Reader, run: RunRow) -> EvalPlan:
    if run.forgotten_at:
        raise Conflict(f"Run {run.run_id} was forgotten, so it has no report.")
    if plan := (await RunConfig.read(reader, run.root_id)).evaluation:
        return plan
    raise RetinueError(f"Run {run.run_id} is no eval. `retinue report` with no run lists the evals.")


async def eval_summaries(reader: Reader, runs: Sequence[RunRow]) -> list[views.EvalSummary]:
    """The evals as entries of a list."""
    inputs = await reader.snapshot_values(run.input for run in runs)
    return [
        views.EvalSummary(
            run_id=run.run_id,
            team=run.team.removeprefix(EVAL_PREFIX),
            status=run.status,
            created_at=run.created_at,
            usage=usage_of(run),
            agent=inputs.get(run.input, {}).get("agent"),
            cases=inputs.get(run.input, {}).get("cases", 0),
        )
        for run in runs
    ]


async def eval_report(snapshots: SnapshotReader, run: RunRow, limit: int, offset: int) -> views.EvalReport:
    """The figures so far. `limit` and `offset` page through the notable trials."""
    plan = await _plan_of(snapshots.reader, run)
    totals, count, end = Totals(plan), 0, offset + limit
    rows: list[_Row] = []
    async for result in read_results(snapshots.reader, run.root_id, plan):
        totals.add(result)
        for row in _rows(plan, result, worst_only=True):
            if row.gain or row.trial.outcome in ("failed", "diverged", "changed") or _has_trouble(row.trial):
                rows.append(row)
                count += 1
        if len(rows) > 2 * end + 1000:
            rows = sorted(rows, key=_Row.order)[:end]
    candidates = [_candidate_view(snapshots, side) for side in totals.candidates]
    baseline = _candidate_view(snapshots, totals.record) if plan.compares_with_record else None
    baseline = baseline or (candidates[0] if len(candidates) > 1 else None)
    for view, side in zip(candidates, totals.candidates, strict=True):
        view.difference = _difference(side.gains) if baseline and view is not baseline else None
    [summary] = await eval_summaries(snapshots.reader, [run])
    return views.EvalReport(
        **dict(summary),
        labels={name: totals.labels[name] for name in ("expected", "avoid", "neither")},
        repeat=plan.repeat,
        scorers=[views.ScorerView(name=s.name, kind=s.kind, model_labelled=s.kind == "judge") for s in plan.scorers],
        baseline=baseline,
        candidates=candidates,
        notable=await _trial_views(snapshots, plan, sorted(rows, key=_Row.order)[offset:end]),
        notable_count=count,
        notes=[*plan.notes, *_notes(plan, candidates, run)],
    )


async def eval_case(snapshots: SnapshotReader, run: RunRow, number: int) -> views.CaseView:
    """All that is known of the case with that number."""
    plan = await _plan_of(snapshots.reader, run)
    if not 1 <= number <= plan.cases:
        raise NotFound(f"Eval {run.run_id} has the cases 1 to {plan.cases}.")
    [result] = [one async for one in read_results(snapshots.reader, run.root_id, plan, number)]
    case, rows = result.case, _rows(plan, result, worst_only=False)
    rows[:0] = [_Row(result, "record", result.recorded)] if result.recorded else []
    recording = await read_recording(snapshots.reader, case.recording)
    calls = [call for call in recording.calls if call.kind == "tool"][:_MOST_CALLS]
    await snapshots.load([case.input, case.expected, *case.avoid, *(call.arguments for call in calls)])
    trials = await _trial_views(snapshots, plan, rows)
    for view, row in zip(trials, rows, strict=True):
        view.output = snapshots.shown(row.trial.output)
    return views.CaseView(
        run_id=run.run_id,
        case=number,
        name=case.name if case.run else snapshots.mask(case.name),
        source_run=case.run.get("id"),
        source_key=case.key,
        input=snapshots.shown(case.input),
        expected=snapshots.shown(case.expected),
        avoid=list(map(snapshots.shown, case.avoid)),
        calls=[{"tool": call.name, "arguments": snapshots.shown(call.arguments)} for call in calls],
        trials=trials,
    )


def _has_trouble(trial: TrialResult) -> bool:
    return bool(trial.scorer_error or (trial.error and trial.outcome == "unscored"))


def _rows(plan: EvalPlan, result: CaseResult, *, worst_only: bool) -> list[_Row]:
    rows, before = [], pass_rate(result.baseline(plan))
    for candidate, trials in zip(plan.candidates, result.trials, strict=True):
        rate = pass_rate(trials)
        gain = 0 if rate is None or before is None else rate - before
        shown = [min(trials, key=lambda trial: _OUTCOMES.index(trial.outcome))] if worst_only else trials
        rows += [_Row(result, candidate.name, trial, gain) for trial in shown]
    return rows


def _candidate_view(snapshots: SnapshotReader, side: SideTotals) -> views.CandidateView:
    figures: dict[str, Json] = {name: side.mean(name) for name in ("tokens", "usd", "seconds")}
    figures |= {name: side.outcomes[name] for name in _OUTCOMES}
    return views.CandidateView(
        name=snapshots.mask(side.name),
        score=side.score,
        errors=side.errors,
        scorer_errors=side.scorer_errors,
        scores={name: fmean(values) for name, values in side.scores.items()},
        **figures,
    )


def _difference(gains: list[float]) -> views.PairedDifference:
    interval = paired_interval(gains)
    return views.PairedDifference(
        pairs=len(gains),
        mean=fmean(gains) if gains else None,
        interval=interval and (max(interval[0], -1), min(interval[1], 1)),  # no two shares are further apart
        better=sum(gain > 0 for gain in gains),
        worse=sum(gain < 0 for gain in gains),
        finding=finding(gains, interval),
    )


async def _trial_views(snapshots: SnapshotReader, plan: EvalPlan, rows: list[_Row]) -> list[views.TrialView]:
    wanted = [row.result.case.expected or next((one.output for one in row.result.baseline(plan)), None) for row in rows]
    names = [name for row in rows for name in (row.trial.output, row.trial.error, *row.trial.reasons.values())]
    names += [name for row in rows if (left := row.trial.divergence) for name in (left.error, left.arguments)]
    await snapshots.load([*wanted, *names])
    return [_trial_view(snapshots, row, name) for row, name in zip(rows, wanted, strict=True)]


def _trial_view(snapshots: SnapshotReader, row: _Row, wanted: str | None) -> views.TrialView:
    trial, case, left = row.trial, row.result.case, row.trial.divergence
    changes = []
    if wanted and trial.output:
        parts = islice(differing_parts("", snapshots.shown(wanted), snapshots.shown(trial.output)), _MOST_CHANGES)
        changes = [views.ValueChange(where=where, wanted=a, got=b) for where, a, b in parts]
    return views.TrialView(
        case=row.result.number,
        name=case.name if case.run else snapshots.mask(case.name),  # a task's key is masked already
        candidate=snapshots.mask(row.candidate),
        task_key=trial.key,
        outcome=trial.outcome,
        change="regression" if row.gain < 0 else "improvement" if row.gain > 0 else None,
        compared_with="expected" if case.expected else "baseline" if wanted else None,
        changes=changes,
        error=None if left else snapshots.error_message(trial.error) or snapshots.mask(trial.scorer_error),
        diverged=None
        if left is None
        else views.DivergedCall(
            task_key=left.key,
            message=snapshots.error_message(left.error),
            tool=left.tool,
            arguments=snapshots.shown(left.arguments),
        ),
        scores=trial.scores,
        reasons={name: snapshots.shown(reason) for name, reason in trial.reasons.items()},
    )


def _notes(plan: EvalPlan, candidates: list[views.CandidateView], run: RunRow) -> list[str]:
    notes = []
    if any(one.unfinished for one in candidates):
        state = f"The eval {'was' if run.ended_at else 'is'} {run.status.replace('_', ' ')}"
        notes.append(f"{state}, and the figures are of the trials that have ended.")
    if any(one.same or one.changed for one in candidates):
        notes.append("`same` and `changed` are cases that no scorer applies to. Either output may be the right one.")
    if any(scorer.kind == "judge" for scorer in plan.scorers):
        notes.append("The judge's scores are model-labelled. Its reasoning is with each case.")
    if any(one.scorer_errors for one in candidates):
        notes.append("A scorer failed on some outputs. They are left out of the score, unless another failed them.")
    return notes

"""An eval's report, what one would cost, and the calibration of a subagent's confidence."""

from datetime import datetime
from typing import Literal

from retinue.evals.intervals import Finding
from retinue.evals.results import TrialOutcome
from retinue.inspection.views.base import Usage, View
from retinue.types.status import Status
from retinue.types.values import Json


class PairedDifference(View):
    """A candidate's score less the baseline's, over the cases in which both have one."""

    pairs: int
    mean: float | None
    interval: tuple[float, float] | None
    """Student's t interval, at 95%."""
    better: int
    worse: int
    finding: Finding


class CandidateView(View):
    """How a candidate did, or the record. The counts are of trials: one for each case and repeat."""

    name: str
    score: float | None
    """The share that passed, of the cases that a scorer applies to. Null if there are none."""
    passed: int
    failed: int
    diverged: int
    """It made a call that is not on record. That counts against the score."""
    same: int
    changed: int
    """With `same`, how it compares with the baseline where no scorer applies. This says nothing of being right."""
    unscored: int
    unfinished: int
    errors: int
    """How many gave no output. They are among the counts above."""
    scorer_errors: int
    scores: dict[str, float]
    """The mean from each scorer."""
    tokens: float | None
    usd: float | None
    seconds: float | None
    """These three are of the model calls of an average trial. `usd` is null if a price is not known."""
    difference: PairedDifference | None = None


class ScorerView(View):
    """One of an eval's scorers."""

    name: str
    kind: str
    model_labelled: bool


class ValueChange(View):
    """A part of an output that is not as it was wanted."""

    where: str
    wanted: str | None
    got: str | None


class DivergedCall(View):
    """How a trial left the record."""

    task_key: str
    message: str | None
    tool: str | None
    arguments: Json


class TrialView(View):
    """One candidate's try at one case."""

    case: int
    name: str
    """The case's."""
    candidate: str
    task_key: str | None
    outcome: TrialOutcome
    change: Literal["regression", "improvement"] | None
    """Whether the candidate passes this case less or more often than the baseline."""
    compared_with: Literal["expected", "baseline"] | None
    changes: list[ValueChange]
    error: str | None
    diverged: DivergedCall | None
    scores: dict[str, float]
    reasons: dict[str, str]
    """By scorer."""
    output: Json = None
    """Only in a `CaseView`."""


class EvalSummary(View):
    """An eval, as an entry of a list."""

    run_id: str
    team: str
    status: Status
    created_at: datetime
    usage: Usage
    """Of the whole eval, with its judges."""
    agent: str | None
    cases: int


class EvalReport(EvalSummary):
    """Candidates beside their baseline."""

    labels: dict[str, int]
    """How many cases have an `expected` output, only one to `avoid`, or `neither`."""
    repeat: int
    scorers: list[ScorerView]
    baseline: CandidateView | None
    """The recorded outputs, or else the first of several candidates."""
    candidates: list[CandidateView]
    notable: list[TrialView]
    """Regressions first, then other failures, divergences, changes and improvements."""
    notable_count: int
    notes: list[str]


class CaseView(View):
    """One case of an eval, with all of its trials."""

    run_id: str
    case: int
    name: str
    source_run: str | None
    source_key: str | None
    input: Json
    expected: Json
    avoid: list[Json]
    calls: list[dict[str, Json]]
    """The `tool` and the `arguments` of the first 100 recorded calls."""
    trials: list[TrialView]
    """The record's comes first, if that is the baseline."""


class CandidateForecast(View):
    """What one candidate is likely to cost."""

    name: str
    tokens: int
    usd: float | None


class EvalForecast(View):
    """What an eval would do."""

    cases: int
    labels: dict[str, int]
    trials: int
    candidates: list[CandidateForecast]
    notes: list[str]


class Threshold(View):
    """What `review: {below: ...}` would have done with the recorded outputs."""

    below: float
    reviewed: int
    share_reviewed: float
    errors_caught: int
    errors_passed: int
    """Known errors only."""
    unknown_passed: int
    """Outputs that would pass, and that no person has judged."""
    sampled: int
    """How many of those that would pass were picked at random for a review."""
    estimated_errors_passed: float | None
    """The known ones, and the sample's rate of errors applied to the unknown. Null if there is no sample to go by."""


class Calibration(View):
    """How well a subagent's confidence tells its right outputs from its wrong ones."""

    team: str
    agent: str
    outputs: int
    right: int
    wrong: int
    unknown: int
    current: float | None
    """Its `below` in the newest of the tasks."""
    thresholds: list[Threshold]
    notes: list[str]

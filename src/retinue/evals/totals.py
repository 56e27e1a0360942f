"""Sums the results of an eval's cases up, for the baseline and each candidate."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from statistics import fmean

from retinue.evals.results import CaseResult, TrialResult
from retinue.types.evals import EvalPlan


def pass_rate(trials: list[TrialResult]) -> float | None:
    """The share that passed of those trials of one case that count. None if none does."""
    counted = [trial.outcome == "passed" for trial in trials if trial.counts]
    return fmean(counted) if counted else None


@dataclass
class SideTotals:
    """Of one candidate, or of the record."""

    name: str
    outcomes: Counter[str] = field(default_factory=Counter)
    errors: int = 0
    scorer_errors: int = 0
    rates: list[float] = field(default_factory=list)
    """The `pass_rate` of each case that has one."""
    gains: list[float] = field(default_factory=list)
    """That rate less the baseline's, for each case in which both have one."""
    figures: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    """The tokens, dollars and seconds of each trial."""
    scores: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    has_unknown_price: bool = False

    @property
    def score(self) -> float | None:
        """Each case weighs the same, however many of its trials count."""
        return fmean(self.rates) if self.rates else None

    def add(self, trials: list[TrialResult], baseline_rate: float | None) -> None:
        """Takes the trials of one case."""
        if (rate := pass_rate(trials)) is not None:
            self.rates.append(rate)
            self.gains += [] if baseline_rate is None else [rate - baseline_rate]
        for trial in trials:
            self.outcomes[trial.outcome] += 1
            self.errors += not (trial.output or trial.divergence or trial.outcome == "unfinished")
            self.scorer_errors += bool(trial.scorer_error)
            for name, value in trial.scores.items():
                self.scores[name].append(value)
            if (spend := trial.spend) and spend.tokens is not None:
                self.has_unknown_price |= spend.usd is None
                for name in ("tokens", "usd", "seconds"):
                    self.figures[name].append(getattr(spend, name) or 0)

    def mean(self, figure: str) -> float | None:
        """The tokens, usd or seconds of an average trial that called a model."""
        is_known = self.figures[figure] and not (figure == "usd" and self.has_unknown_price)
        return fmean(self.figures[figure]) if is_known else None


class Totals:
    """Of a whole eval. It keeps a few numbers for each trial, and no content."""

    def __init__(self, plan: EvalPlan) -> None:
        self._plan = plan
        self.record = SideTotals("record")
        self.candidates = [SideTotals(candidate.name) for candidate in plan.candidates]
        self.labels: Counter[str] = Counter()

    def add(self, result: CaseResult) -> None:
        """Takes one case."""
        baseline = result.baseline(self._plan)
        self.labels[result.case.label] += 1
        self.record.add([result.recorded] if result.recorded else [], None)
        for side, trials in zip(self.candidates, result.trials, strict=True):
            side.add(trials, None if trials is baseline else pass_rate(baseline))

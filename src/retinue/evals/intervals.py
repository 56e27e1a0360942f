"""Whether a candidate differs from its baseline: Student's t interval over the differences of paired cases."""

from collections.abc import Sequence
from math import cos, pi, sin, sqrt, tan
from statistics import fmean, stdev
from typing import Literal, TypeAlias

LEVEL = 0.95
CLOSE = 0.05
"""Scores are called the same only if they are shown to be this close."""

_FEWEST_DIFFERING = 6
"""With fewer cases that differ, even all of them going one way has a chance above 5%."""

Finding: TypeAlias = Literal["better", "worse", "the same", "too few cases to tell"]


def paired_interval(gains: Sequence[float]) -> tuple[float, float] | None:
    """The interval for the mean of the differences, or None for fewer than two."""
    if len(gains) < 2:
        return None
    margin = _t_quantile(len(gains) - 1) * stdev(gains) / sqrt(len(gains))
    return fmean(gains) - margin, fmean(gains) + margin


def finding(gains: Sequence[float], interval: tuple[float, float] | None) -> Finding:
    """What the differences show. Where few cases differ the interval is too narrow, so counts decide as well."""
    low, high = interval or (-1, 1)
    if sum(gain != 0 for gain in gains) >= _FEWEST_DIFFERING and (low > 0 or high < 0):
        return "better" if low > 0 else "worse"
    could_hide_difference = (1 - CLOSE) ** len(gains) > 1 - LEVEL
    return "too few cases to tell" if could_hide_difference or low < -CLOSE or high > CLOSE else "the same"


def _t_quantile(freedom: int) -> float:
    """The t within which `LEVEL` of the distribution lies. SciPy has this, but is too large to install for it."""
    low, high = 0.0, pi / 2
    for _ in range(50):
        angle = (low + high) / 2
        low, high = (angle, high) if _share_within(angle, freedom) < LEVEL else (low, angle)
    return sqrt(freedom) * tan(low)


def _share_within(angle: float, freedom: int) -> float:
    """P(|T| < sqrt(freedom) * tan(angle)), which is a finite sum for whole degrees of freedom."""
    is_odd, squared = freedom % 2, cos(angle) ** 2
    term, total = cos(angle) if is_odd else 1.0, 0.0
    for power in range(is_odd, freedom - 1, 2):
        total += term
        term *= squared * (power + 1) / (power + 2)
    return 2 / pi * (angle + sin(angle) * total) if is_odd else sin(angle) * total

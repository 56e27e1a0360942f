"""The keyword options of an eval."""

import os
from collections.abc import Mapping, Sequence
from typing import TypedDict

from retinue.client.options import BudgetLike
from retinue.inspection.filters import LabelFilter, Moment


class CandidateOptions(TypedDict, total=False):
    """How one candidate differs from the team of the newest recorded run."""

    name: str
    model: str | None
    """For the agent under test, or with whole runs for all subagents."""
    models: Mapping[str, str]
    """By subagent."""
    instructions: Mapping[str, str]
    """By declared agent."""
    latest: bool
    """Takes the team file and the default model as they are now."""


class CaseOptions(TypedDict, total=False):
    """Which cases. Without `cases` they come from the record."""

    agent: str | None
    """The cases are this subagent's tasks. `NAME@VERSION` takes those of one version. Without it, whole runs."""
    cases: str | os.PathLike[str] | None
    """A file."""
    run: str | None
    status: str | None
    since: Moment
    until: Moment
    text: str | None
    labels: LabelFilter | None
    step: str | None
    sample: int | None
    """How many to take, at random."""
    seed: int
    by: str | None


class EvalOptions(CaseOptions, total=False):
    """All options of an eval."""

    candidates: Sequence[CandidateOptions]
    """By default one, which changes nothing."""
    fields: Sequence[str]
    checks: Sequence[str]
    scorers: Sequence[str]
    """Python functions, as `FILE:NAME`."""
    judges: Sequence[str]
    """Rules for a model to judge by."""
    judge_model: str | None
    run_baseline: bool
    """Runs the unchanged team too, and compares with that in place of the recorded outputs."""
    repeat: int
    live_reads: bool
    concurrency: int | None
    budget: BudgetLike | None
    workdir: str | os.PathLike[str] | None
    """The folder for cases that have no files of their own."""
    id: str | None

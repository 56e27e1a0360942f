"""What a task of an eval is for. It travels in its `TaskRequest`, and is stored as the task's `options`."""

from retinue.types.options import Strict
from retinue.types.values import Json

EVAL_PREFIX = "eval:"
"""An eval's team is named by this and the team that it tries. No team of a project can have such a name."""
DIVERGED = "Diverged"
"""The error type of a task that has left the record."""


class Trial(Strict):
    """One candidate's try at one case, or the scoring of an output. Values are snapshots' digests."""

    case: int
    """Its number, from 1."""
    candidate: int | None = None
    """An index into the eval's candidates. None for a task that scores."""
    repeat: int = 0
    scorer: int | None = None
    scored: str | None = None
    """With `scorer`, the fingerprint of the output that it scores."""
    recording: str | None = None
    source: str | None = None
    """The frozen source of the case's files."""
    files: str | None = None
    """The version that it starts from, if that is not `source`."""
    run: dict[str, Json] = {}
    """The `id`, `started_at` and `labels` of the recorded run, for expressions."""
    previous: str | None = None
    """The recorded run's `run.previous`."""

"""What `verify`, `export`, `import`, `archive` and `forget` return. New fields may be added; none is removed."""

from typing import Literal

from retinue.inspection.views import View

ProblemKind = Literal["event", "snapshot", "state", "witness", "file"]


class Problem(View):
    kind: ProblemKind
    """What does not hold: an event's chain, a snapshot, a row of state, a witness's word, or the file itself."""
    message: str
    task_id: str | None = None
    task_key: str | None = None
    """Empty for the run's own chain."""
    seq: int | None = None
    """The event's place in its task's chain, from 1."""
    event_id: str | None = None
    event_type: str | None = None


class Verification(View):
    run_id: str
    ok: bool
    """Nothing was found wrong. How much that proves depends on `witnesses` and `uncovered`."""
    problems: list[Problem]
    """The first bad event comes first. At most 100."""
    witnesses: list[Literal["temporal", "seal"]]
    """What the record was held against, outside the database."""
    uncovered: list[str]
    """What no witness covers or could not be checked, in sentences."""
    seal: str | None
    """Of the current execution, if it has ended."""
    forgotten: bool
    tasks: int
    events: int
    snapshots: int


class RunFile(View):
    run_id: str
    path: str
    seal: str
    bytes: int


class Imported(View):
    run_id: str
    path: str
    seal: str
    added: bool
    """False if the database already had this run."""


class Archived(View):
    archived: list[RunFile]
    due: list[str]
    """The runs that were old enough, or were named."""
    left: dict[str, str]
    """Those of them that stay in the database, with the reason."""
    snapshots_removed: int


class Forgotten(View):
    run_id: str
    seal: str
    events: int
    """Whose bodies were erased."""
    snapshots_removed: int
    histories: int
    """That Temporal was told to delete. It does so in the background."""
    shared_with: list[str]
    """Forks, and the run it was forked from, that still hold some of the same content."""
    files: list[str]
    """Archives that were made of it earlier. They are not touched."""

"""What `verify`, `export`, `import`, `archive` and `forget` return. New fields may be added; none is removed."""

from typing import Literal

from retinue.inspection.views import View

ProblemKind = Literal["event", "snapshot", "state", "witness", "file"]


class Problem(View):
    """One thing that `verify` found wrong."""

    kind: ProblemKind
    """Where the fault is: in a chain of events, a snapshot, a row of state, a comparison with a witness, or the file.
    """
    message: str
    task_id: str | None = None
    task_key: str | None = None
    """Empty for the run's own chain."""
    seq: int | None = None
    """The event's place in its task's chain, from 1."""
    event_id: str | None = None
    event_type: str | None = None


class Verification(View):
    """The result of `verify`."""

    run_id: str
    ok: bool
    """Whether nothing was found wrong. How much that proves depends on `witnesses` and `uncovered`."""
    problems: list[Problem]
    """At most 100 problems, with the earliest bad event first."""
    witnesses: list[Literal["temporal", "seal"]]
    """What the record was compared with outside the database: Temporal's history, or a seal that was given."""
    uncovered: list[str]
    """Sentences that say what no witness covers, and what could not be checked."""
    seal: str | None
    """The seal of the current execution, if that has ended."""
    forgotten: bool
    tasks: int
    events: int
    snapshots: int


class RecordVerification(View):
    """The result of `verify --all`."""

    ok: bool
    problems: list[str]
    """What is wrong with the database as a whole, such as a run that is gone."""
    failed: list[Verification]
    """The runs that do not verify."""
    uncovered: list[str]
    archived_since: dict[str, str]
    """The runs that were archived after the given seal was made, each with its file."""
    seal: str
    """The seal over all runs so far. Keep it elsewhere, and give it to a later check."""
    runs: int


class RunFile(View):
    """An export file that was written."""

    run_id: str
    path: str
    seal: str
    bytes: int


class Imported(View):
    """The result of importing one file."""

    run_id: str
    path: str
    seal: str
    added: bool
    """False if the database already had this run."""
    needs_trust: list[str] = []
    """The commands, MCP servers, folders and hosts that a rerun or a fork would use on the file's word."""


class Archived(View):
    """The result of `archive`."""

    archived: list[RunFile]
    due: list[str]
    """The runs that were old enough, or were named."""
    left: dict[str, str]
    """The due runs that stay in the database, each with the reason."""
    snapshots_removed: int


class Forgotten(View):
    """The result of `forget`."""

    run_id: str
    seal: str
    events: int
    """How many events had their bodies erased."""
    snapshots_removed: int
    histories: int
    """How many histories Temporal was asked to delete. It does so in the background."""
    shared_with: list[str]
    """Forks, the run it was forked from, later runs of its thread, and evals, which may hold some of its content."""
    files: list[str]
    """Archives that were made of it earlier. They are not touched."""

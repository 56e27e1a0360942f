"""Compares a run's checked rows with its witnesses, and says how much that proves.

A witness is a copy of a hash kept outside the database: in Temporal's history, or a seal that the user gives.
"""

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Literal

from retinue.integrity.export_file import DamagedExport, ExportReader
from retinue.integrity.locations import Location
from retinue.integrity.seals import CheckedExecution
from retinue.integrity.verifier import RunVerifier
from retinue.integrity.views import Verification
from retinue.storage.store import Reader
from retinue.types.errors import RetinueError

_MAX_PROBLEMS = 100


@dataclass
class HistoryEvidence:
    """What Temporal's histories hold about a run. `evidence.py` gathers it."""

    heads: list[tuple[str, str]] = field(default_factory=list)
    """Pairs of a task's id and a hash from its chain, oldest first. For a root that is the seal, or a later hash."""
    unlisted_executions: list[str] = field(default_factory=list)
    """The Temporal run ids of executions of this run that the database does not list."""
    gaps: list[str] = field(default_factory=list)
    """Sentences that say what could not be read from Temporal."""


def parse_seal(seal: str | None) -> str | None:
    """Returns a seal that the user gave, in lower case. Raises `RetinueError` if it is not one."""
    if seal is not None and not re.fullmatch(r"[0-9a-f]{64}", seal := seal.strip().lower()):
        raise RetinueError("A seal is 64 hexadecimal digits, as `retinue show RUN` prints it.")
    return seal


def verify_location(reader: Reader, location: Location, seal: str | None) -> Verification:
    """Verifies the export that is there. It blocks, and uses `reader` only to decrypt."""
    with location.open() as file:
        return verify_export(RunVerifier(reader), ExportReader(file, str(location)), seal)


def verify_export(verifier: RunVerifier, file: ExportReader, seal: str | None = None) -> Verification:
    """Passes an export file's rows to the verifier, and returns the result. The only witness is `seal`, if given."""
    try:
        for row in file.rows():
            verifier.add(row)
    except DamagedExport as damage:
        if verifier.run is None:
            raise RetinueError(f"{file.path} holds no run. {damage}") from None
        verifier.add_problem("file", str(damage))
        return _result(verifier, [], ["The file is damaged, so it was not checked to the end."])
    return finish_verification(verifier, HistoryEvidence(), seal)


def finish_verification(verifier: RunVerifier, evidence: HistoryEvidence, seal: str | None) -> Verification:
    """Compares the rows that the verifier has taken with Temporal's history and the seal, and returns the result."""
    verifier.finish()
    covered: Counter[str] = Counter()  # for each task, how many of its first events a witness vouches for
    witnesses: list[Literal["temporal", "seal"]] = []
    if evidence.heads:
        witnesses.append("temporal")
    for task_id, head in evidence.heads:
        if (task := verifier.tasks.get(task_id)) is None:
            verifier.add_problem("witness", f"Task {task_id} is in Temporal's history, and not on record.")
        elif head in task.hashes:
            covered[task_id] = max(covered[task_id], task.hashes.index(head) + 1)
        else:
            where = f" after event {covered[task_id]}" if covered[task_id] else ""
            verifier.add_problem(
                "witness", f"the chain was rewritten{where}: Temporal's history has another head", task
            )
    for temporal_run_id in evidence.unlisted_executions:
        verifier.add_problem(
            "witness", f"Temporal has a later execution of this run ({temporal_run_id}) that is not on record."
        )
    if seal:
        witnesses.append("seal")
        sealed = [
            execution.finished
            for execution in verifier.executions.values()
            if execution.finished and execution.finished.hash == seal
        ]
        for event in sealed:
            covered[event.task_id] = max(covered[event.task_id], event.seq)
        if not sealed:
            verifier.add_problem(
                "witness", "No execution of this run has that seal: it was rewritten, or is another run's."
            )

    uncovered = [*evidence.gaps]
    for execution in verifier.executions.values():
        uncovered += _describe_uncovered(verifier, execution, covered) if witnesses else []
    if not witnesses:
        uncovered.append(
            "No witness was used, so this shows only that the record agrees with itself. Someone who rewrote all of "
            "it would pass. Give a seal that was kept elsewhere."
        )
    if verifier.missing_keys:
        uncovered.append(
            f"Content under key {', '.join(sorted(verifier.missing_keys))} could not be read, so it was not checked, "
            "nor was the state that it tells of. Set RETINUE_KEY."
        )
    if verifier.has_older_part:
        uncovered.append(
            "An older Retinue recorded some of this run. There, effects, budgets, deadlines, the run's times and the "
            "order of events between tasks are not checked."
        )
    if verifier.forgotten:
        uncovered.append("The run was forgotten: its chains are checked, and its content is gone.")
    return _result(verifier, witnesses, uncovered)


def _describe_uncovered(verifier: RunVerifier, execution: CheckedExecution, covered: Counter[str]) -> list[str]:
    """Says how many of an execution's events no witness covers, and why."""
    root = verifier.tasks[execution.root.task_id]
    sealed = execution.finished is not None and covered[root.task_id] >= execution.finished.seq
    for task_id, seq, *_ in (execution.heads or ()) if sealed else ():
        covered[task_id] = max(covered[task_id], seq)
    tasks = [root, *execution.tasks]
    count = sum(max(len(task.hashes) - covered[task.task_id], 0) for task in tasks)
    if not count or not all(task.ok for task in tasks):
        return []
    subject = f"execution {root.revision}" if len(verifier.executions) > 1 else "the run"
    if execution.finished is None:
        reason = "it is still open"
    elif not sealed:
        reason = "none holds its seal"
    else:
        reason = "added after its seal" if execution.heads is not None else "the seal's list of tasks could not be read"
    return [f"No witness covers {count:,} event{'s' * (count != 1)} of {subject}: {reason}."]


def _result(verifier: RunVerifier, witnesses: list[Literal["temporal", "seal"]], uncovered: list[str]) -> Verification:
    assert verifier.run
    problems = verifier.problems()
    return Verification(
        run_id=verifier.run.run_id,
        ok=not problems,
        problems=problems[:_MAX_PROBLEMS],
        witnesses=witnesses,
        uncovered=uncovered,
        seal=verifier.seal,
        forgotten=verifier.forgotten,
        tasks=len(verifier.tasks) - len(verifier.executions),
        events=verifier.event_count,
        snapshots=len(verifier.snapshots),
    )

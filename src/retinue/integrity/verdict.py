"""Holds a checked record against its witnesses, and says what that proves."""

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Literal

from retinue.integrity.checking import Checker, Root
from retinue.integrity.files import Damaged, ExportFile
from retinue.integrity.views import Verification
from retinue.types.errors import RetinueError

_MOST_PROBLEMS = 100


@dataclass
class Testimony:
    """What Temporal's histories say of a run."""

    heads: list[tuple[str, str]] = field(default_factory=list)
    """A task's id and a hash of its chain, oldest first. A root's is the seal, or a hash after it."""
    lacking: list[str] = field(default_factory=list)
    """Executions of the run that its record does not list."""
    gaps: list[str] = field(default_factory=list)
    """Why it says no more."""


def parse_seal(seal: str | None) -> str | None:
    if seal is not None and not re.fullmatch(r"[0-9a-f]{64}", seal := seal.strip().lower()):
        raise RetinueError("A seal is 64 hexadecimal digits, as `retinue show RUN` prints it.")
    return seal


def check_file(checker: Checker, file: ExportFile, seal: str | None = None) -> Verification:
    try:
        for row in file.rows():
            checker.feed(row)
    except Damaged as damage:
        if checker.run is None:
            raise RetinueError(f"{file.path} holds no run. {damage}") from None
        checker.report("file", str(damage))
        return _verification(checker, [], ["The file is damaged, so it was not checked to the end."])
    return conclude(checker, Testimony(), seal)


def conclude(checker: Checker, testimony: Testimony, seal: str | None) -> Verification:
    checker.finish()
    covered: Counter[str] = Counter()
    witnesses: list[Literal["temporal", "seal"]] = []
    if testimony.heads:
        witnesses.append("temporal")
    for task_id, head in testimony.heads:
        if (task := checker.tasks.get(task_id)) is None:
            checker.report("witness", f"Task {task_id} is in Temporal's history, and not on record.")
        elif head in task.hashes:
            covered[task_id] = max(covered[task_id], task.hashes.index(head) + 1)
        else:
            where = f" after event {covered[task_id]}" if covered[task_id] else ""
            checker.report("witness", f"the chain was rewritten{where}: Temporal's history has another head", task)
    for execution in testimony.lacking:
        checker.report("witness", f"Temporal has a later execution of this run ({execution}) that is not on record.")
    if seal:
        witnesses.append("seal")
        sealed = [root.finished for root in checker.roots.values() if root.finished and root.finished.hash == seal]
        for event in sealed:
            covered[event.task_id] = max(covered[event.task_id], event.seq)
        if not sealed:
            checker.report("witness", "No execution of this run has that seal: it was rewritten, or is another run's.")

    uncovered = [*testimony.gaps]
    for root in checker.roots.values():
        uncovered += _beyond(checker, root, covered) if witnesses else []
    if not witnesses:
        uncovered.append(
            "No witness was used, so this shows only that the record agrees with itself. Someone who rewrote all of "
            "it would pass. Give a seal that was kept elsewhere."
        )
    if checker.missing_keys:
        uncovered.append(
            f"Content under key {', '.join(sorted(checker.missing_keys))} could not be read, so it was not checked, "
            "nor was the state that it tells of. Set RETINUE_KEY."
        )
    if checker.forgotten:
        uncovered.append("The run was forgotten: its chains are checked, and its content is gone.")
    return _verification(checker, witnesses, uncovered)


def _beyond(checker: Checker, root: Root, covered: Counter[str]) -> list[str]:
    """What of one execution lies past the witnesses' word."""
    own = checker.tasks[root.task.task_id]
    sealed = root.finished is not None and covered[own.task_id] >= root.finished.seq
    for task_id, seq, *_ in (root.heads or ()) if sealed else ():
        covered[task_id] = max(covered[task_id], seq)
    tasks = [own, *root.members]
    count = sum(max(len(task.hashes) - covered[task.task_id], 0) for task in tasks)
    if not count or not all(task.sound for task in tasks):
        return []
    whose = f"execution {own.revision}" if len(checker.roots) > 1 else "the run"
    if root.finished is None:
        why = "it is still open"
    elif not sealed:
        why = "none holds its seal"
    else:
        why = "added after its seal" if root.heads is not None else "the seal's list of tasks could not be read"
    return [f"No witness covers {count:,} event{'s' * (count != 1)} of {whose}: {why}."]


def _verification(checker: Checker, witnesses: list[Literal["temporal", "seal"]], uncovered: list[str]) -> Verification:
    assert checker.run
    problems = checker.problems()
    return Verification(
        run_id=checker.run.run_id,
        ok=not problems,
        problems=problems[:_MOST_PROBLEMS],
        witnesses=witnesses,
        uncovered=uncovered,
        seal=checker.seal,
        forgotten=checker.forgotten,
        tasks=len(checker.tasks) - len(checker.roots),
        events=checker.events,
        snapshots=len(checker.snapshots),
    )

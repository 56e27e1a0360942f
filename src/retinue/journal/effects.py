"""What the record says of a call to a `once` tool that is about to be made."""

from dataclasses import dataclass
from typing import Any

from retinue.journal.journal import Attempt
from retinue.storage.control import MARKED_WRONG


@dataclass(frozen=True)
class Intent:
    key: str
    tool: str
    basis: str
    occurrence: int


@dataclass(frozen=True)
class Past:
    tries: int = 0
    done: Any = None
    """The effect whose result this call takes, without acting."""
    unknown: bool = False
    concern: str | None = None
    """Why a person must agree first."""


async def earlier_effects(attempt: Attempt, intent: Intent) -> Past:
    task = attempt.task
    rows = await attempt.store.fetch("tasks.effects", task.task_id, intent.tool, intent.basis)
    own = next((row for row in rows if row["key"] == intent.key), None)
    tries = own["tries"] if own else 0
    if own and own["state"] == "started":
        return Past(tries, unknown=True)
    if own and own["state"] == "done":
        if own["root_id"] != task.root_id and await _is_to_be_redone(attempt):
            return Past(tries, concern=f"{intent.tool} has already run, and was marked as wrong. Run it again?")
        return Past(tries, done=own)

    acted = [row for row in rows if row["state"] != "declined"]
    same = [row for row in acted if row["basis"] == intent.basis and row["identity"] != task.identity]
    twins = [row for row in same if row["task_key"] == task.key and row["state"] == "done"]
    if len(twins) > intent.occurrence:  # the same call, by the task that this one replaces
        return Past(tries, done=twins[intent.occurrence])
    # An effect that this attempt has not come by again may be this very call, in other words.
    strays = [row for row in acted if not attempt.counts["tool", intent.tool, row["basis"]]]
    if rivals := strays + (same if intent.occurrence == 0 else []):
        what = "with the same arguments" if rivals[0]["basis"] == intent.basis else "with other arguments"
        where = rivals[0]["task_key"]
        return Past(tries, concern=f"This tool was already called {what}, by an earlier try at {where}. Call it again?")
    return Past(tries)


async def _is_to_be_redone(attempt: Attempt) -> bool:
    """A task that is nothing but one call can only be done afresh by making that call again."""
    task, sources = attempt.task, attempt.frozen.sources
    if task.kind not in ("tool", "command") or sources is None:
        return False
    before = await attempt.store.tasks("tasks.predecessors", *sources, task.root_id, [task.identity])
    return any(found.error_type == MARKED_WRONG for found in before)

"""Hints: what a person tells a subagent while it works. Each is an event of its task, with the text in a snapshot."""

from dataclasses import dataclass
from datetime import datetime

from retinue.storage import queries
from retinue.storage.control import Actor, find_task
from retinue.storage.rows import TaskRow
from retinue.storage.store import Reader, Transaction
from retinue.types.errors import Conflict, RetinueError
from retinue.types.specs import MODEL_KINDS, MODEL_LED_KINDS
from retinue.types.status import OPEN

MAX_HINT_CHARS = 10_000
MAX_HINTS = 100
"""For one task."""


@dataclass(frozen=True)
class GivenHint:
    """A hint on record."""

    snapshot: str
    """Of `{text, by, channel, request_id}`. No two hints have the same, so it also identifies the hint."""
    given_at: datetime


async def tell(tx: Transaction, root: TaskRow, key: str, text: str, actor: Actor, request_id: str) -> None:
    """Gives task `key` a hint. A repeat with the same `request_id` counts once."""
    if not text.strip():
        raise RetinueError("The hint is empty. Write what the agent should know.")
    if len(text) > MAX_HINT_CHARS:
        raise RetinueError(f"The hint has {len(text):,} characters, and may have {MAX_HINT_CHARS:,}. Shorten it.")
    task = await find_task(tx, root, key)
    change, given = tx.change(task), await given_hints(tx, task.task_id)
    snapshot = change.store_snapshot({"text": text, **actor.fields(), "request_id": request_id})
    if any(hint.snapshot == snapshot for hint in given):
        return
    if task.kind not in (*MODEL_KINDS, *MODEL_LED_KINDS):
        raise RetinueError(
            f"Task {key} is of the kind `{task.kind}`, and asks no model. Give an agent's task the hint."
        )
    if task.status not in OPEN:
        raise Conflict(
            f"Task {key} has already ended ({task.status}), so a hint cannot reach it. "
            "`retinue fork --instructions` does its work again with other instructions."
        )
    if len(given) >= MAX_HINTS:
        raise Conflict(f"Task {key} has had {MAX_HINTS} hints, and can take no more.")
    await tx.apply(
        change.event("hint_given", hint={"snapshot": snapshot, "summary": change.summary(text)}, **actor.fields())
    )


async def given_hints(reader: Reader, task_id: str) -> list[GivenHint]:
    """A task's hints, oldest first. Those of a forgotten run are gone."""
    events = await queries.tasks.events(reader, [task_id], ["hint_given"])
    payloads = [(reader.event_body(event)[1], event.timestamp) for event in events]
    return [GivenHint(payload["hint"]["snapshot"], given_at) for payload, given_at in payloads if payload]

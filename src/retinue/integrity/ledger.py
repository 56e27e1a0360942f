"""Checks a run's rows in the ledger of effects against the events that were committed with them."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from retinue.integrity.rows import ExportedEffect, ExportedRun, ExportedTask
from retinue.integrity.state import EventsWithPayloads, micros
from retinue.storage import attested
from retinue.types.values import Json

_TryId = tuple[str, int]
"""An idempotency key, and the number of the try."""


@dataclass(frozen=True)
class _Write:
    """What one event says was written to the ledger."""

    number: int
    entry: dict[str, Json]
    maker: tuple[Json, ...]
    """The execution, the task and the attempt, as `_maker` reads them from a row."""


def _maker(row: ExportedEffect) -> tuple[Json, ...]:
    return row.root_id, row.identity, row.task_key, row.path, row.attempt


class LedgerCheck:
    """Takes the tasks, parents first, and then the effects."""

    def __init__(self) -> None:
        self.is_complete = True
        """False if some events cannot tell: they are from an older Retinue, erased, or under a missing key."""
        self._paths: dict[str, list[str]] = {}
        self._writes: dict[_TryId, list[_Write]] = defaultdict(list)
        self._older_keys: set[str] = set()
        """Those that an older Retinue began a try of. It wrote the row, and a newer one may only have finished it."""
        self._rows: dict[_TryId, ExportedEffect] = {}

    def add_task(self, task: ExportedTask, events: EventsWithPayloads) -> None:
        """Notes what a task's events say."""
        path = self._paths[task.task_id] = (
            [*self._paths.get(task.parent_id, ()), task.identity] if task.parent_id else []
        )
        newest = 0
        for event, payload in events:
            newest = max(newest, event.attempt)
            if entry := payload.get("ledger"):
                # The event of a superseded attempt goes on record, and its write does not.
                if (event.status, event.attempt) == ("running", newest):
                    maker = (task.root_id, task.identity, task.key, path, event.attempt)
                    entry = {name: entry[name] for name in ("key", "tries", "state", "act", "outcome")}
                    self._writes[str(entry["key"]), int(entry["tries"])].append(_Write(event.n, entry, maker))
            elif event.event_type == "tool_call_started" and payload.get("effect") == "once":
                self.is_complete = False
                self._older_keys.add(str(payload.get("key")))

    def add_row(self, row: ExportedEffect) -> None:
        """Notes one of the run's own rows."""
        self._rows[row.key, row.tries] = row

    def problems(self, run: ExportedRun) -> Iterator[str]:
        """Describes each row that differs, or is missing, or that no event tells of."""
        for (key, tries), writes in self._writes.items():
            first, last = (pick(writes, key=lambda write: write.number) for pick in (min, max))
            which = f"The ledger's entry for a call of task {first.maker[2]} (key {key[:12]}, try {tries})"
            if (row := self._rows.get((key, tries))) is None:
                yield f"{which} was removed."
                continue
            stored = attested.ledger_entry(vars(row) | {"lineage": run.lineage})
            begun = key in self._older_keys or (stored["act"], _maker(row)) == (first.entry["act"], first.maker)
            if row.erased or not begun or any(stored[name] != last.entry[name] for name in ("state", "outcome")):
                yield f"{which} was edited."
        for try_id, row in self._rows.items() if self.is_complete else ():
            # A mark is left of a later execution, if that was archived and an earlier export has been imported.
            if try_id not in self._writes and not (row.erased and row.root_id not in self._paths):
                yield f"The ledger has an entry for a call of {row.tool} (key {row.key[:12]}) that no event tells of."

    def times_digest(self, root_id: str) -> str:
        """The digest of when an execution's tries began. The query `runs.closing` computes the same."""
        rows = [row for _, row in sorted(self._rows.items()) if row.root_id == root_id and row.attempt is not None]
        text = "".join(f"{row.key}:{row.tries}:{row.began_at and micros(row.began_at)};" for row in rows)
        return hashlib.sha256(text.encode(errors="replace")).hexdigest()

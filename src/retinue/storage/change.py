"""One change to one task: new state, the events that tell of it, and the snapshots they name."""

import base64
import os
from dataclasses import replace
from datetime import datetime
from typing import Any, Self

from retinue.storage import chain, hidden_names
from retinue.storage.digests import Digester
from retinue.storage.keyring import Keyring
from retinue.storage.masking import Masker
from retinue.storage.rows import CallRow, TaskRow, now
from retinue.types.errors import RetinueError
from retinue.types.status import ENDINGS, AttemptStatus, EventType, Status
from retinue.types.values import MAX_VALUE_BYTES, Json, encode, storable

_REASONING_CHARS = 4000
"""Of reasoning in an event. The snapshot has all of it."""


class TooLarge(RetinueError):
    """A value is too large to go on record."""

    def __init__(self, size: int) -> None:
        super().__init__(
            f"A value of {size:,} bytes is over the limit of {MAX_VALUE_BYTES // 2**20} MiB. "
            "Keep it in a file or a bucket, and pass its path."
        )


def check_size(content: bytes) -> None:
    """Raises `TooLarge` for more than a snapshot can hold."""
    if len(content) > MAX_VALUE_BYTES:
        raise TooLarge(len(content))


class Change:
    """Gathers what is to be written. Nothing happens until `Store.commit` or `Transaction.apply` is given it."""

    def __init__(self, task: TaskRow, masker: Masker, keyring: Keyring, digester: Digester) -> None:
        self.task = task
        self.digester = digester
        self.attempt = task.attempt
        self.snapshots: dict[str, bytes | None] = {}
        """By digest. None stands for one that is already stored."""
        self.document: dict[str, Any] = {"task_id": task.task_id, "events": []}
        """The change as the SQL function `retinue.apply` reads it."""
        self.calls: list[CallRow] = []
        self.last_event_at: datetime | None = None
        self._masker = masker
        self._keyring = keyring

    def size(self) -> int:
        """The bytes of the snapshots that it carries."""
        return sum(len(body or b"") for body in self.snapshots.values())

    def create(self) -> Self:
        """Inserts the task. If it exists, the whole change is void."""
        self.document["create"] = vars(self.task)
        return self

    def only_if(self, *statuses: Status, attempt: int | None = None, unless_paused: bool = False) -> Self:
        """Makes the change depend on the task's status, on its attempt's number, and on its not being paused."""
        self.document["expect"] = statuses
        if attempt is not None:
            self.document["fence"] = attempt
        if unless_paused:
            self.document["unless_paused"] = True
        return self

    def record_even_if_stale(self) -> Self:
        """Keeps the events, calls and spend even if the conditions fail: these things did happen."""
        self.document["witness"] = True
        return self

    def set(self, **columns: Json) -> Self:
        """Sets columns of the task's row."""
        self.document.setdefault("set", {}).update(columns)
        return self

    def store_bytes(self, content: bytes) -> str:
        """Stores bytes as a snapshot, and returns its digest."""
        check_size(content)
        name = self.digester.digest(content)
        self.snapshots[name] = content
        return name

    def store_snapshot(self, value: Json) -> str:
        """Stores a snapshot, and returns its digest."""
        return self.store_bytes(encode(value))

    def store_name(self, name: str, *, under_any_key: bool = False) -> str:
        """What a column is to hold for a name that is content: in a keyed run, a reference to a snapshot of it.

        A run that began with no key goes on without, so that the versions of an artifact keep one name. Pass
        `under_any_key` for a name that nothing is looked up by.
        """
        is_hidden = self.digester.key_id or (under_any_key and self._keyring.key_id)
        if not (is_hidden or hidden_names.snapshot_of(name)):  # a name must not pass for a reference
            return name
        return hidden_names.PREFIX + self.store_bytes(name.encode())

    def retain_snapshots(self, *digests: str | None) -> None:
        """Keeps snapshots that another run stored alive for this one too."""
        for name in filter(None, digests):
            self.snapshots.setdefault(name, None)

    def snapshot_ref(self, value: Json) -> dict[str, str]:
        """Stores a snapshot, and returns the only form in which content may enter an event's payload."""
        return {"snapshot": self.store_snapshot(value), "summary": self.summary(value)}

    def summary(self, value: Json, limit: int = 300) -> str:
        """A short, masked text for a value, fit for an event."""
        return storable(self._masker.summary(value, limit))

    def event(self, event_type: EventType, *, reasoning: str | None = None, **payload: Json) -> Self:
        """Adds an event. Entries of `payload` that are None are left out."""
        task, self.last_event_at = self.task, now()
        shown = self.summary(reasoning, _REASONING_CHARS) if reasoning else None
        payload = {name: value for name, value in payload.items() if value is not None}
        if self._keyring.key_id:
            sealed = base64.b64encode(self._keyring.encrypt(encode([shown, payload]))).decode()
            shown, payload = None, {"key_id": self._keyring.key_id, "sealed": sealed}
        text, random = encode(payload).decode(), os.urandom(32).hex()
        event = {
            "version": chain.VERSION,
            "event_id": random[:32],
            "trace_id": task.trace_id,
            "attempt": self.attempt,
            "event_type": event_type,
            "timestamp": chain.stamp(self.last_event_at),
            "reasoning": shown,
            "payload": text,
            "salt": random[32:],
            "body_digest": chain.body_digest(random[32:], shown, text),
        }
        task_fields = {"run_id": task.run_id, "task_id": task.task_id, "parent_task_id": task.parent_id}
        event["entry"] = chain.entry({**event, **task_fields, "task_key": task.key, "agent": task.agent})
        self.document["events"].append(event)
        return self

    def set_status(
        self, status: Status, event_type: EventType, *, reasoning: str | None = None, **payload: Json
    ) -> Self:
        """Changes the status, with the event that says so. Events added before keep the status before."""
        before = self.document.get("set", {}).get("status", self.task.status)
        for event in self.document["events"]:
            event.setdefault("status", before)
        return self.set(status=status).event(event_type, reasoning=reasoning, **payload)

    def error_ref(self, error_type: str, message: str, traceback: str | None = None) -> dict[str, str]:
        """Like `snapshot_ref`, for an error. A message of any size is kept, up to a third of the limit."""
        room = MAX_VALUE_BYTES // 3
        message = (
            message if len(message) * 6 < room else message.encode(errors="replace")[:room].decode(errors="ignore")
        )
        error = {"type": error_type, "message": message, "traceback": traceback and traceback[:100_000]}
        return {"snapshot": self.store_snapshot(error), "type": error_type, "summary": self.summary(message, 1000)}

    def fail(self, status: Status, error: dict[str, str], **payload: Json) -> Self:
        """Ends the task without an output. `error` comes from `error_ref`."""
        self.set(error=error["snapshot"], error_type=error["type"])
        return self.set_status(status, ENDINGS[status], error=error, **payload)

    def begin_attempt(self, worker_id: str, task_token: bytes, dispatched_at: datetime) -> Self:
        """Adds the task's next attempt, as running."""
        self.attempt += 1
        self.document["begin_attempt"] = {
            "worker_id": worker_id,
            "task_token": "\\x" + task_token.hex(),
            "dispatched_at": chain.stamp(dispatched_at),
        }
        return self.set(attempt=self.attempt)

    def end_attempt(self, status: AttemptStatus, error: dict[str, str] | None = None) -> Self:
        """Ends the running attempt, if there is one."""
        cause = {"error": error["snapshot"], "error_type": error["type"]} if error else {}
        self.document["end_attempt"] = {"status": status, **cause}
        return self

    def call(self, call: CallRow) -> Self:
        """Adds a finished call, and counts what it spent."""
        name, position = storable(call.name), storable(call.position)
        if call.kind in ("read", "write"):
            name, position = (self.store_name(text, under_any_key=call.result is None) for text in (name, position))
        row = vars(replace(call, name=name, position=position))
        row["basis"], row["heritable"] = row.pop("request_hash"), row.pop("reusable")
        times = {name: chain.stamp(row[name]) for name in ("started_at", "ended_at")}
        self.document.setdefault("calls", []).append(row | times)
        self.calls.append(call)
        self.retain_snapshots(call.arguments, call.result, call.reasoning)
        return self

    def discard(self, positions: list[str]) -> Self:
        """Takes calls out of the journal, so that the next attempt makes them anew."""
        self.document["discard"] = positions
        return self

    def effect(self, **columns: Json) -> Self:
        """Writes a row of the ledger of effects. For an intent, the change is void if the ledger has changed."""
        self.document["effect"] = columns
        return self

    def settle(self, permit_id: str, tokens: int | None) -> Self:
        """Ends a reservation. With no `tokens` the provider may have billed the call, so what was reserved counts."""
        state = "lost" if tokens is None else "settled"
        self.document.setdefault("permits", []).append({"permit_id": permit_id, "state": state, "tokens": tokens})
        return self

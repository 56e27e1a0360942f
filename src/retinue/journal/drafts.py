"""Passes the text of model calls on to those who listen, while it is written. It goes through Postgres, in pieces.

A piece may be late or lost without harm, since a reader takes the rest of a call's text from the record.
"""

import asyncio
import contextvars
import logging
import time
import uuid
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime

from retinue.journal.written_text import ReplyParts, Written, additions, written
from retinue.storage import chain, queries
from retinue.storage.queries.pieces import ListenerRow
from retinue.storage.rows import TaskRow, now
from retinue.storage.store import Store
from retinue.types.values import Json, encode

log = logging.getLogger("retinue")

MAX_STREAMS = 8
"""How many calls of one run a worker asks a stream for at once. A listener to a single task is served beyond that."""

_WRITE_SECONDS = 0.1
_LOOK_SECONDS = 1
"""How often a worker that is reading streams looks for listeners who have come or gone."""


@dataclass(eq=False)
class Draft:
    """The reply to one request, while it arrives."""

    task: TaskRow
    key: str
    is_heard: bool
    on_change: Callable[[], None]
    asked_at: datetime = field(default_factory=now)
    read: Callable[[], ReplyParts] | None = None
    """Gives the reply so far. It is set while that has more than was passed on."""
    sent: Written = field(default_factory=dict)

    def grew(self, read: Callable[[], ReplyParts]) -> None:
        """Is called for each event of a stream. `read` is called later, and only if someone listens."""
        self.read = read
        self.on_change()


class Drafts:
    """The replies that a worker is reading as streams. One statement carries the new text of them all."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._open: set[Draft] = set()
        self._of_run: Counter[str] = Counter()
        self._writer: asyncio.Task[None] | None = None

    def is_wanted(self, task: TaskRow, listener: str | None) -> bool:
        """Whether the task's next request should ask for a stream. `listener` is as in `TaskState`."""
        return listener is not None and (listener != "" or self._of_run[task.run_id] < MAX_STREAMS)

    @contextmanager
    def open(self, task: TaskRow, key: str, listener: str | None) -> Iterator[Draft]:
        """A draft for the call with that key, for as long as its stream is read."""
        draft = Draft(task, key, listener is not None, self._wake)
        self._open.add(draft)
        self._of_run[task.run_id] += 1
        try:
            yield draft
        finally:
            self._open.discard(draft)
            self._of_run -= Counter([task.run_id])

    def _wake(self) -> None:
        if self._writer is None or self._writer.done():  # it outlives the call, so it must not hold on to its context
            self._writer = asyncio.create_task(self._write_while_open(), context=contextvars.Context())

    async def _write_while_open(self) -> None:
        looked_at, pause = time.monotonic(), _WRITE_SECONDS
        while self._open:
            await asyncio.sleep(pause)
            try:
                if self._open and time.monotonic() - looked_at >= _LOOK_SECONDS:
                    looked_at = time.monotonic()
                    await self._look_for_listeners()
                began = time.monotonic()
                pieces = [piece for draft in self._open if draft.is_heard for piece in self._new_pieces(draft)]
                # Each reply is masked from its start, so long ones are passed on less often.
                pause = max(_WRITE_SECONDS, 10 * (time.monotonic() - began))
                if pieces:
                    await queries.pieces.add(self._store, encode(pieces).decode())
            except Exception as error:
                log.warning("Text could not be passed on while it was written: %s", type(error).__name__)
                self._open.clear()  # pieces may be missing, so none must follow them

    async def _look_for_listeners(self) -> None:
        drafts = list(self._open)
        found = set(await queries.pieces.listeners(self._store, list(self._of_run)))
        for draft in drafts:
            task = draft.task
            draft.is_heard = any(ListenerRow(run_id=task.run_id, task_key=key) in found for key in ("", task.key))

    def _new_pieces(self, draft: Draft) -> list[dict[str, Json]]:
        read, draft.read = draft.read, None
        if read is None:
            return []
        text = written(read(), self._store.masker, is_whole=False)
        for kind, sent in draft.sent.items():
            if sent.startswith(text[kind]):  # more is held back than before, which takes nothing back
                text[kind] = sent
        new, draft.sent = additions(draft.sent, text), text
        task, keyring = draft.task, self._store.keyring
        about = {"run_id": task.run_id, "task_id": task.task_id, "task_key": task.key, "attempt": task.attempt}
        about |= {"position": draft.key, "asked_at": chain.stamp(draft.asked_at), "key_id": keyring.key_id}
        return [
            about | {"piece_id": uuid.uuid4().hex, "kind": kind, "body": "\\x" + keyring.encrypt(piece.encode()).hex()}
            for kind, piece in new
        ]

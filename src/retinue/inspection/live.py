"""Reads a run as a stream: its events, and between them the text of its model calls.

Events and pieces are numbered from one sequence, in the order of their commits. Some items are stored nowhere, and come
just before the event that they follow from: the rest of a finished call's text, and the discard of a call that failed
or was cut off. An item's id is that number, and its place among the items of that number.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import TypeAlias

from retinue.inspection.runs import event_view
from retinue.inspection.views import EventView, StreamItem
from retinue.journal.written_text import Written, additions, is_turn, written
from retinue.storage import queries
from retinue.storage.queries.pieces import Horizon, PieceKind, PieceRow
from retinue.storage.store import Reader
from retinue.types.errors import RetinueError
from retinue.types.values import Json

NOW = "now"

_PAGE = 500
_ID = re.compile(r"([0-9]{1,18})-([0-9]{1,6})")
_CALL_ENDINGS = ["model_call_finished", "model_call_failed"]

_Call: TypeAlias = tuple[int, str]
"""The number of an attempt, and the key of a call in it."""


class LiveReader:
    """One reader's place in the stream of a run, or of its task `key`."""

    def __init__(self, reader: Reader, run_id: str, key: str | None) -> None:
        self._reader, self._run_id, self._key = reader, run_id, key
        self._group: str | None = None
        self.number = 0
        """All events and pieces up to this one have been read."""
        self._last_id = (0, 0)
        self._unfinished: dict[str, dict[_Call, list[PieceRow]]] = defaultdict(dict)
        """The pieces that the reader holds of calls which have not ended, by the id of their task."""

    def read_as_group(self) -> None:
        """Takes its task for a group, which writes nothing itself. So it reads the run, and keeps what is in that."""
        self._group, self._key = self._key, None

    def _is_wanted(self, task_key: str) -> bool:
        return self._group is None or f"{task_key}/".startswith(f"{self._group}/")

    async def begin(self, after: str | None, horizon: Horizon) -> list[StreamItem]:
        """Finds the place after that id, or with None the start of the execution.

        With `NOW` it goes to the present, and returns the text so far of the calls that are under way.
        """
        if after is None:
            self.number = horizon.first_n - 1
            return []
        if after == NOW:
            self.number = horizon.n
        elif found := _ID.fullmatch(after):
            self._last_id = int(found[1]), int(found[2])
            self.number = self._last_id[0] - 1
        else:
            raise RetinueError(f"{after[:80]!r} is no place in a stream. Give the `id` of an item, or `now`.")
        await self._recall()
        held = [piece for calls in self._unfinished.values() for pieces in calls.values() for piece in pieces]
        return [self._item(piece) for piece in sorted(held, key=lambda piece: piece.n)] if after == NOW else []

    async def _recall(self) -> None:
        """Works out what a reader holds who has read all up to here."""
        found = await queries.pieces.of_running_attempts(self._reader, self._run_id, self.number, self._key)
        pieces = [piece for piece in found if self._is_wanted(piece.task_key)]
        ended_at: dict[tuple[str, int, str], int] = {}
        for task_id in {piece.task_id for piece in pieces}:
            for event in await queries.tasks.events(self._reader, [task_id], _CALL_ENDINGS):
                if event.n <= self.number:
                    ended_at[task_id, event.attempt, self._reader.event_body(event)[1].get("position", "")] = event.n
        for piece in pieces:
            if piece.n > ended_at.get((piece.task_id, piece.attempt, piece.position), 0):
                self._hold(piece)

    async def read(self, until: int) -> list[StreamItem]:
        """The next page of items, up to the number `until`."""
        reader, page = self._reader, (self._run_id, self.number, _PAGE, self._key)
        events, pieces = await queries.views.events(reader, *page), await queries.pieces.after(reader, *page)
        self.number = min([until, *(rows[-1].n for rows in (events, pieces) if len(rows) == _PAGE)])
        rows: dict[int, EventView | PieceRow] = {row.n: row for row in pieces if row.n <= self.number}
        rows |= {row.n: event_view(reader, row) for row in events if row.n <= self.number}
        rows = {number: row for number, row in rows.items() if self._is_wanted(row.task_key)}
        replies = await reader.snapshot_values(_reply_of(row) for row in rows.values() if isinstance(row, EventView))
        items = []
        for number, row in sorted(rows.items()):
            if isinstance(row, PieceRow):
                self._hold(row)
                told = [self._item(row)]
            else:
                told = list(self._with_text(row, replies.get(_reply_of(row))))
            for place, item in enumerate(told):
                item.id = f"{number}-{place}"
                if (number, place) > self._last_id:
                    items.append(item)
        return items

    def _hold(self, piece: PieceRow) -> None:
        calls, call = self._unfinished[piece.task_id], (piece.attempt, piece.position)
        if piece.kind == "discard":
            calls.pop(call, None)
        else:
            calls.setdefault(call, []).append(piece)

    def _with_text(self, event: EventView, reply: Json) -> Iterator[StreamItem]:
        """An event, after what it means for the text that the reader holds."""

        def item(call: _Call, kind: PieceKind, text: str = "") -> StreamItem:
            return StreamItem(id="", type=kind, task_key=event.task_key, attempt=call[0], call=call[1], text=text)

        calls = self._unfinished.pop(event.task_id, {})
        position = event.payload.get("position") if event.event_type in _CALL_ENDINGS else None
        if position:
            held = self._text_of(calls.pop(call := (event.attempt, position), []))
            if reply:
                whole = written(reply.get("response", reply).get("parts", ()), self._reader.masker, is_whole=True)
                yield from (item(call, *piece) for piece in additions(held, whole))
            elif held:
                yield item(call, "discard")
        for call in list(calls):
            if call[0] < event.attempt or (call[0] == event.attempt and event.status != "running"):
                del calls[call]
                yield item(call, "discard")
        if calls:
            self._unfinished[event.task_id] = calls
        yield StreamItem(
            id="", type="event", task_key=event.task_key, attempt=event.attempt, call=position, event=event
        )

    def _item(self, piece: PieceRow) -> StreamItem:
        about = {"task_key": piece.task_key, "attempt": piece.attempt, "call": piece.position}
        return StreamItem.model_validate({"id": f"{piece.n}-0", "type": piece.kind, "text": self._text(piece), **about})

    def _text(self, piece: PieceRow) -> str:
        return self._reader.keyring.decrypt(piece.key_id, piece.body).decode()

    def _text_of(self, pieces: list[PieceRow]) -> Written:
        kinds = {piece.kind for piece in pieces}
        return {kind: "".join(self._text(piece) for piece in pieces if piece.kind == kind) for kind in kinds}


def _reply_of(event: EventView) -> str | None:
    """The snapshot of the reply, if the event tells of an agent's turn that counts."""
    is_reply = event.event_type == "model_call_finished" and event.status == "running"
    if is_reply and is_turn(event.payload.get("position", "")) and "response" in event.payload:
        return str(event.payload["response"]["snapshot"])
    return None

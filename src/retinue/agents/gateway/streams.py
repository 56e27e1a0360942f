"""Reads a provider's stream, and passes on at once all that comes before the first tool call or the reply's end."""

import copy
import json
import re
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Iterable

from retinue.agents.gateway.errors import ProviderError
from retinue.agents.gateway.protocols.base import Fields, WireProtocol
from retinue.journal.drafts import Draft
from retinue.types.values import Json, as_text

_EVENT_END = re.compile(rb"\r?\n\r?\n")
_DATA = re.compile(rb"^data: ?(.*?)\r?$", re.MULTILINE)


class Relay:
    """The stream to one of the program's requests."""

    def __init__(self, protocol: WireProtocol, write: Callable[[bytes], Awaitable[None]], wants_usage: bool) -> None:
        """Without `wants_usage`, a chunk of Chat Completions that has only the usage is left out."""
        self.sent: list[Fields] | None = None
        """The blocks that have gone out, once anything has."""
        self.reply: Fields | None = None
        """The reply that they are from."""
        self.key = ""
        """That reply's key in the journal."""
        self.held: list[bytes] = []
        """The rest of that reply's events."""
        self._protocol, self._write, self._wants_usage = protocol, write, wants_usage

    async def read(self, chunks: AsyncIterable[bytes], draft: Draft) -> Fields:
        """The whole reply. Only the first that a relay reads goes out live to the program."""
        assembler, is_live = self._protocol.assembler(), self.sent is None
        held: list[bytes] = []
        pieces: list[Fields] = []
        async for events in _events(chunks):
            passed: list[bytes] = []
            for raw, event in events:
                if problem := event and (event.get("error") or (event.get("response") or {}).get("error")):
                    raise ProviderError(f"The provider's stream ended with an error: {as_text(problem)}")
                if event and event.get("type") == "error":
                    raise ProviderError(f"The provider's stream ended with an error: {as_text(event)}")
                must_hold = bool(event and assembler.add(event)) or b"[DONE]" in raw[:16]
                for kind, added in assembler.writing(event).items() if event else ():
                    if added and isinstance(added, str):
                        pieces.append({"part_kind": kind, "content": added})
                        draft.grew(lambda: pieces)
                if event and not self._wants_usage and event.get("usage") and event.get("choices") == []:
                    continue
                if must_hold and not held and is_live and (passed or self.sent is not None):
                    self.sent = self._blocks_so_far(assembler.reply())
                (held if held or must_hold else passed).append(raw)
            if passed and is_live:
                self.sent = self.sent or []
                await self._write(b"".join(passed))
        if not assembler.is_complete:
            raise ProviderError("The provider's stream ended before its reply did.")
        reply = assembler.reply()
        if is_live:
            self.reply, self.held = reply, held
        return reply

    def _blocks_so_far(self, reply: Fields) -> list[Fields]:
        blocks = self._protocol.blocks(reply)
        return copy.deepcopy([block for block in blocks if not self._protocol.call_in(block)])


async def _events(chunks: AsyncIterable[bytes]) -> AsyncIterator[list[tuple[bytes, Fields | None]]]:
    """For each chunk, the events that it completes: their bytes, and their JSON if they have any."""
    rest = b""
    async for chunk in chunks:
        *whole, rest = _EVENT_END.split(rest + chunk)
        yield [_event(raw) for raw in whole]
    yield [_event(rest)] if rest.strip() else []


def _event(raw: bytes) -> tuple[bytes, Fields | None]:
    data = b"\n".join(_DATA.findall(raw))
    return raw + b"\n\n", json.loads(data) if data.startswith(b"{") else None


def server_sent(events: Iterable[Json]) -> bytes:
    """Events as a stream's bytes. One that has a `type` is named by it."""
    lines = []
    for event in events:
        name = f"event: {event['type']}\n" if isinstance(event, dict) and "type" in event else ""
        lines.append(f"{name}data: {event if isinstance(event, str) else json.dumps(event)}\n\n")
    return "".join(lines).encode()

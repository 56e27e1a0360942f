"""A task's model calls as trees of turns, and which recorded turn answers a request."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property

from retinue.agents.gateway.openings import Digests, is_remark
from retinue.agents.gateway.protocols import PROTOCOLS
from retinue.agents.gateway.protocols.base import Fields, Part, WireProtocol
from retinue.journal.journal import Journal
from retinue.storage.digests import Digester
from retinue.types.values import as_text

FORMAT = "gateway/1"
"""Of a model call's result: `parts` for readers, the provider's `reply`, and the `origin` of the turn."""

_ASKS_FOR_SUMMARY = re.compile(r"summary of (the|this|our) conversation|compaction", re.IGNORECASE)
_TELLING_LENGTH = 40
"""A reply with this much text is known again wherever it stands. A shorter one, only after what came before it."""


@dataclass(frozen=True, kw_only=True)
class Origin:
    """What a turn was an answer to."""

    route: str
    parent: str | None
    """The key of the turn before it, or None if it opens a conversation."""
    conversation: str
    digests: Digests
    results: str = ""
    """A digest of the results of its parent's tool calls."""
    asides: list[Fields] = field(default_factory=list)
    """What the program sent beside those results."""
    beside: list[str] = field(default_factory=list)
    """For an opening, the conversations that were under way."""
    request_bytes: int = 0
    hints: list[str] = field(default_factory=list)
    """What the gateway added at the end of the request. The program never sees it."""


@dataclass(eq=False)
class Turn:
    """One reply of a model."""

    key: str
    origin: Origin
    reply: Fields
    parent: "Turn | None"
    children: "list[Turn]" = field(default_factory=list)
    is_claimed: bool = False
    """Whether it has answered a request in this attempt. An equal request is then a new one."""
    was_shown: bool = False
    """Whether the program has been handed it in this attempt."""
    was_altered: bool = False
    """Whether the program's copy has more or less than the model said."""

    @property
    def protocol(self) -> WireProtocol:
        """The one that it is written in."""
        return PROTOCOLS[self.origin.route]

    @cached_property
    def parts(self) -> list[Part]:
        """What the model said."""
        return reply_parts(self.protocol, self.reply)

    @cached_property
    def calls(self) -> list[Part]:
        """Its tool calls."""
        return [part for part in self.parts if part.role == "call"]

    def ancestors(self) -> "Iterator[Turn]":
        """The turns before it, the nearest first."""
        turn = self
        while turn.parent:
            yield (turn := turn.parent)


def reply_parts(protocol: WireProtocol, reply: Fields) -> list[Part]:
    """What a reply says."""
    return [part for entry in protocol.reply_entries(reply) for part in protocol.parts(entry)]


def stored_turn(origin: Origin, reply: Fields) -> Fields:
    """A turn as it goes into the journal. `parts` has the form that `inspection/messages.py` reads."""
    parts = [
        {"part_kind": "tool-call", "tool_name": part.tool, "args": part.content}
        if part.role == "call"
        else {"part_kind": "thinking" if part.role == "thinking" else "text", "content": part.content}
        for part in reply_parts(PROTOCOLS[origin.route], reply)
    ]
    return {"parts": parts, "reply": PROTOCOLS[origin.route].for_record(reply), "origin": asdict(origin)}


class Turns:
    """All turns of a task: those on record, and this attempt's."""

    def __init__(self, journal: Journal) -> None:
        self.openings: dict[str, Turn] = {}
        """The first turn of each conversation."""
        self.by_call_id: dict[str, Turn] = {}
        self.by_reply_id: dict[str, Turn] = {}
        self._by_key: dict[str, Turn] = {}
        self._by_text: dict[str, list[Turn]] = defaultdict(list)
        self._by_words: dict[str, list[Turn]] = defaultdict(list)
        self._beside: dict[str, set[str]] = defaultdict(set)
        self._opened: Counter[str] = Counter()
        self._reserved_ids = {""}
        self._numbers = 0
        recorded = {_number(key): entry for key, entry in journal.entries.items() if entry.row.format == FORMAT}
        for self._numbers in sorted(recorded):
            stored = recorded[self._numbers].value
            origin = Origin(**stored["origin"] | {"digests": Digests(**stored["origin"]["digests"])})
            if origin.parent is None or origin.parent in self._by_key:
                self.add(recorded[self._numbers].row.position, origin, stored["reply"])
        self.recorded_conversations = frozenset(self.openings)

    def new_key(self, parent: Turn | None) -> str:
        """For a model call that is about to be made. The keys of one conversation begin alike."""
        self._numbers += 1
        prefix = parent.key.partition("turn.")[0] if parent else f"c{self._numbers}." * (self._numbers > 1)
        return f"{prefix}turn.{self._numbers}"

    def reserve_call_id(self, call_id: str) -> bool:
        """Whether no other call has that id. From now on, one has."""
        is_free = call_id not in self.by_call_id and call_id not in self._reserved_ids
        self._reserved_ids.add(call_id)
        return is_free

    def give_back(self, key: str) -> None:
        """Lets the next call have the key of one that failed."""
        self._numbers -= _number(key) == self._numbers

    def new_conversation(self, digests: Digests, digester: Digester) -> str:
        """A name that a fork gives the same conversation too. The idempotency keys of its calls follow from it."""
        name = digester.fingerprint(digests.words, digests.loose)[:16]
        while (numbered := f"{name}.{self._opened[name]}") in self.openings:
            self._opened[name] += 1
        self._opened[name] += 1
        return numbered

    def add(self, key: str, origin: Origin, reply: Fields) -> Turn:
        """Takes in a turn that is on record."""
        turn = self._by_key[key] = Turn(key, origin, reply, self._by_key[origin.parent] if origin.parent else None)
        if turn.parent:
            turn.parent.children.append(turn)
        else:
            self.openings[origin.conversation] = turn
            self._by_words[origin.digests.words].append(turn)
        for other in origin.beside:
            self._beside[origin.conversation].add(other)
            self._beside[other].add(origin.conversation)
        self.by_call_id |= {call.call_id: turn for call in turn.calls}
        self.by_reply_id[as_text(reply.get("id"))] = turn
        self._by_text[_text(turn.parts)].append(turn)
        return turn

    def know_as(self, turn: Turn, shown: Fields) -> None:
        """Notes that the program has got a turn with another id, and perhaps with more text."""
        turn.was_altered = True
        self.by_reply_id[as_text(shown["id"])] = turn
        self._by_text[_text(reply_parts(turn.protocol, shown))].append(turn)

    def beside(self, conversation: str) -> set[str]:
        """If the conversation has been resumed, those that ran at the same time. Their acts are surely other ones."""
        return self._beside[conversation] if conversation in self.recorded_conversations else set()

    def find_by_text(self, parts: Sequence[Part], after: Turn | None, opening: Digests) -> Turn | None:
        """The turn with no tool call that a history holds after that one, or with None after its opening."""

        def fits(turn: Turn) -> bool:
            earlier = next((found for found in turn.ancestors() if found is after or not found.calls), None)
            first = self.openings[turn.origin.conversation].origin.digests
            return earlier is after and (
                after is not None or (first.words, first.loose) == (opening.words, opening.loose)
            )

        text = _text(parts)
        equal = [turn for turn in self._by_text.get(text, ()) if not turn.calls]
        near = [turn for turn in after.children if turn in equal] if after else []
        found = near or list(filter(fits, equal)) or [t for t in equal if t.was_shown and len(text) >= _TELLING_LENGTH]
        return min(found, key=lambda turn: (not turn.was_shown, any(c.is_claimed for c in turn.children)), default=None)

    def claim(self, route: str, parent: Turn | None, digests: Digests, results: str) -> Turn | None:
        """The recorded answer to a request. Instructions may differ slightly, if only one answer then fits."""
        free = [
            turn
            for turn in (parent.children if parent else self._by_words.get(digests.words, ()))
            if not turn.is_claimed
            and (turn.origin.route, turn.origin.results) == (route, results)
            and (turn.origin.digests.words, turn.origin.digests.loose) == (digests.words, digests.loose)
        ]
        exact = [turn for turn in free if turn.origin.digests.exact == digests.exact]
        if not exact and len({turn.origin.digests.exact for turn in free}) > 1:
            return None
        return _claimed(exact or free)

    def claim_next(self, parent: Turn, results: str) -> Turn | None:
        """The recorded turn that followed the results of a turn which the program is not shown."""
        free = [turn for turn in parent.children[::-1] if not turn.is_claimed and turn.origin.results == results]
        return _claimed([turn for turn in free if not _is_summary(turn)])

    def unclaimed_openings(self, words: str | None = None) -> list[Turn]:
        """The recorded conversations that this attempt has not resumed, or only those with the same user's words."""
        openings = self._by_words.get(words, []) if words else self.openings.values()
        return [turn for turn in openings if not turn.is_claimed]


def _claimed(turns: list[Turn]) -> Turn | None:
    if turns:
        turns[0].is_claimed = True
    return turns[0] if turns else None


def _is_summary(turn: Turn) -> bool:
    """A program asks for one to shorten its history. Handed back in place of an answer, it would end the work."""
    said = (part for entry in turn.origin.asides for part in turn.protocol.parts(entry) if not is_remark(part))
    return not turn.calls and any(_ASKS_FOR_SUMMARY.search(as_text(part.content)) for part in said)


def _text(parts: Sequence[Part]) -> str:
    return "".join(part.content for part in parts if part.role == "assistant" and isinstance(part.content, str)).strip()


def _number(key: str) -> int:
    return int(key.rpartition(".")[2])

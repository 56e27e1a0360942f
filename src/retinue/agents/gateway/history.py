"""Finds the recorded turns in a request's history, and splices in what the program has not been shown."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, pairwise

from retinue.agents.gateway.openings import Digests
from retinue.agents.gateway.protocols.base import Fields, Part, WireProtocol, content_parts, without_cache_marks
from retinue.agents.gateway.turns import Turn, Turns
from retinue.types.values import as_text


@dataclass
class _Stretch:
    """Entries in a row that are all the model's, or all the program's."""

    entries: list[Fields]
    parts: list[Part]
    turn: Turn | None = None


class History:
    """The conversation in one request."""

    def __init__(self, protocol: WireProtocol, body: Fields, turns: Turns) -> None:
        self.protocol, self.model = protocol, as_text(body["model"])
        previous = protocol.previous_reply(body)
        self.parent: Turn | None = turns.by_reply_id.get(previous) if previous else None
        """The last reply in it that is on record. With none, the whole request opens a conversation."""
        self.previous_reply: str | None = self.parent.reply["id"] if self.parent else previous
        """The provider's id of a reply, if the provider holds the history up to that."""
        self.results: dict[str, Part] = {}
        """By the ids of their calls."""
        self._field_parts = list(content_parts("system", body.get(protocol.instructions_field)))
        self._stretches = [_Stretch([], [], self.parent)] if previous else []
        self._turns = turns
        for is_from_model, group in groupby(protocol.entries(body), protocol.is_from_model):
            entries = list(group)
            stretch = _Stretch(entries, [part for entry in entries for part in protocol.parts(entry)])
            stretch.turn = self._find(stretch) if is_from_model else None
            self.parent = stretch.turn or self.parent
            self.results |= {part.call_id: part for part in stretch.parts if part.role == "tool"}
            self._stretches.append(stretch)
        last = max((index for index, stretch in enumerate(self._stretches) if stretch.turn), default=-1)
        self._news = self._stretches[last + 1 :]

    def _find(self, stretch: _Stretch) -> Turn | None:
        calls = [part for part in stretch.parts if part.role == "call"]
        if not calls:
            return self._turns.find_by_text(stretch.parts, self.parent, self._opening)
        turn = self._turns.by_call_id.get(calls[-1].call_id)
        return turn if turn and calls[-1].tool in (call.tool for call in turn.calls) else None

    @cached_property
    def _opening(self) -> Digests:
        """Of all that comes before the first reply."""
        return Digests.of(self.model, [*self._field_parts, *(self._stretches[0].parts if self._stretches else ())])

    @cached_property
    def instructions(self) -> list[Part]:
        """Those in their own field, and the system messages before the first reply."""
        first = self._stretches[0].parts if self._stretches else ()
        return [*self._field_parts, *(part for part in first if part.role == "system")]

    @cached_property
    def said(self) -> list[Part]:
        """What the program has added since `parent`, other than the instructions and the results of its calls."""
        own = {call.call_id for call in self.parent.calls} if self.parent else set()
        return [
            part
            for stretch in self._news
            for part in stretch.parts
            if part.call_id not in own and not (part.role == "system" and stretch is self._stretches[0])
        ]

    @cached_property
    def digests(self) -> Digests:
        """Of what is new in the request."""
        unknown = [Part("user", self.previous_reply)] if self.previous_reply and not self.parent else []
        return Digests.of(self.model, [*self.instructions, *unknown, *self.said])

    def asides(self) -> list[Fields]:
        """The entries that came with the results of `parent`'s calls."""
        ids = {call.call_id for call in self.parent.calls} if self.parent else set()
        kept = (self.protocol.without_results(entry, ids) for stretch in self._news for entry in stretch.entries)
        return [without_cache_marks(entry) for entry in kept if entry] if ids else []

    def is_rewritten(self) -> bool:
        """Whether the program has dropped a turn that it was shown, as it does when it shortens its history."""
        present = {stretch.turn for stretch in self._stretches}
        earlier = self.parent.ancestors() if self.parent and not self.previous_reply else ()
        return any(turn.was_shown and turn not in present for turn in earlier)

    @property
    def ends_with_model(self) -> bool:
        """Whether the program has begun the reply itself, for the model to go on with."""
        last = self._stretches[-1].entries[-1:] if self._stretches else []
        return any(map(self.protocol.is_from_model, last))

    def spliced(self, last: Turn | None, results: Callable[[Turn], list[Fields]]) -> list[Fields] | None:
        """The entries that the model is to get after `last`, or None if they are just the program's.

        `results` gives the entries with the recorded results of a turn's calls.
        """
        entries: list[Fields] = []
        present = {stretch.turn for stretch in self._stretches}
        restored: set[Turn] = set()
        replaced_results: set[str] = set()

        def restore(turn: Turn, *, with_reply: bool = True) -> None:
            if with_reply:
                entries.extend(
                    [*self.protocol.user_entries(turn.origin.hints), *self.protocol.reply_entries(turn.reply)]
                )
            entries.extend(results(turn))
            restored.add(turn)
            replaced_results.update(call.call_id for call in turn.calls)

        def restore_hidden_before(turn: Turn) -> None:
            chain = [turn]
            for earlier in turn.ancestors():
                if earlier in present or earlier in restored or earlier.was_shown or not earlier.calls:
                    break
                chain.insert(0, earlier)
            for hidden, following in pairwise(chain):
                restore(hidden)
                entries.extend(following.origin.asides)

        for stretch in self._stretches:
            if (turn := stretch.turn) is None:
                kept = (self.protocol.without_results(entry, replaced_results) for entry in stretch.entries)
                entries.extend(filter(None, kept) if replaced_results else stretch.entries)
            elif not stretch.entries:  # the provider holds the reply, and all before it
                restore(turn, with_reply=False)
            elif turn not in restored:
                restore_hidden_before(turn)
                if turn.was_altered or sum(part.role == "call" for part in stretch.parts) != len(turn.calls):
                    restore(turn)
                else:
                    entries.extend([*self.protocol.user_entries(turn.origin.hints), *stretch.entries])
        if last and last is not self.parent:
            restore_hidden_before(last)
            restore(last)
        return entries if restored or any(turn and turn.origin.hints for turn in present) else None

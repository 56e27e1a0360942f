"""Answers a program's requests to its model, for one attempt.

A turn whose tool calls all have results already is *hidden*: the program is not shown it, and the gateway goes on to
the next turn by itself. That one step resumes a conversation, and tells a model of a call that was rejected.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from retinue.agents.gateway import requests
from retinue.agents.gateway.errors import RequestRefused
from retinue.agents.gateway.files import ProgramFiles
from retinue.agents.gateway.handouts import Handouts, reasoning_in
from retinue.agents.gateway.history import History
from retinue.agents.gateway.openings import Digests
from retinue.agents.gateway.protocols.base import Fields, Tokens, WireProtocol
from retinue.agents.gateway.providers import PROVIDERS, Target, find_target, full_name
from retinue.agents.gateway.streams import Relay
from retinue.agents.gateway.turns import FORMAT, Origin, Turn, Turns, reply_parts, stored_turn
from retinue.agents.gateway.upstream import Outgoing, Upstream
from retinue.agents.gateway.warnings import Warnings
from retinue.journal.calls import Calls
from retinue.journal.context import TaskContext
from retinue.journal.model_calls import ModelCall, ModelReply
from retinue.settings import Settings
from retinue.types.errors import RetinueError
from retinue.types.options import GatewayOptions
from retinue.types.specs import FALLBACK_MARK
from retinue.types.values import as_text, encode, fingerprint

_MOST_HIDDEN_CALLS = 20
"""New model calls in a row for one request. A model might otherwise ask for a settled call without end."""


@dataclass(frozen=True, kw_only=True)
class Incoming:
    """A request of the program's."""

    route: str
    headers: Mapping[str, str]
    body: Fields
    raw: bytes


@dataclass(frozen=True)
class Shown:
    """A turn, with those of its blocks that the program is to get."""

    turn: Turn
    blocks: list[Fields]


class Session:
    """The conversations of one attempt."""

    def __init__(
        self,
        calls: Calls,
        context: TaskContext,
        settings: Settings,
        upstream: Upstream,
        warnings: Warnings,
        files: ProgramFiles | None,
    ) -> None:
        self.turns, self.upstream = Turns(calls.journal), upstream
        self._schemas: dict[str, Fields | None] = {}
        self.handouts = Handouts(
            calls, self.turns, context.definition.gateway or GatewayOptions(), self._schemas, files
        )
        self._is_sealed = bool(files and files.is_sealed)
        self.has_requests = False
        self._calls, self._settings, self._warnings = calls, settings, warnings
        self._model = context.task.model.split(FALLBACK_MARK)[0]
        self._under_way: set[str] = set()
        self._instructions: dict[str, str] = {}

    def read(self, protocol: WireProtocol, incoming: Incoming) -> History:
        """Checks a request, and finds its place in the record."""
        body, self.has_requests = incoming.body, True
        try:
            if problem := protocol.unsupported(body):
                raise RequestRefused(problem)
            if self._is_sealed and (tool := requests.providers_own_tool(body)):
                raise RequestRefused(
                    f"The provider would run {tool[:100]} itself, which is a way out of the sandbox. Turn that tool "
                    "off in the program, or give the workdir `network: true`."
                )
            if not all(isinstance(body.get(name) or 1, int) for name in ("n", *protocol.limit_fields)):
                raise RequestRefused(f"`{protocol.limit_fields[0]}` and the like must be whole numbers.")
            full_name(self._settings, protocol.prefixes, body.get("model"))
            self._schemas |= requests.offered_tools(body.get("tools"))
            return History(protocol, body, self.turns)
        except (LookupError, TypeError, AttributeError, ValueError, RecursionError) as error:
            raise RequestRefused(f"This is no request for /{protocol.route}: {type(error).__name__}: {error}") from None

    async def answer(self, history: History, incoming: Incoming, relay: Relay | None) -> Shown:
        """The next turn that has something for the program: calls to run, or an answer."""
        turn, new_calls = history.parent, 0
        if turn:
            self.handouts.start(turn, history.results)
            self.handouts.take_results(history.results)
        while True:
            if turn and (batch := await self.handouts.next_batch(turn)):
                return self._show(turn, batch)
            results = self._results_digest(turn)
            if turn and turn is not history.parent:
                found = self.turns.claim_next(turn, results)
            else:
                found = self.turns.claim(history.protocol.route, turn, history.digests, results)
            if found is None and (new_calls := new_calls + 1) > _MOST_HIDDEN_CALLS:
                raise RetinueError(f"The model made {_MOST_HIDDEN_CALLS} replies in a row of calls that cannot run.")
            self.handouts.openings += turn is None
            turn = found or await self._ask(history, incoming, turn, results, relay)
            self._under_way.add(turn.origin.conversation)
            self.handouts.start(turn, {})
            if not turn.calls:
                self._under_way.discard(turn.origin.conversation)
                await self._warnings.check_reply(turn)
                return self._show(turn, {})

    def _results_digest(self, turn: Turn | None) -> str:
        return fingerprint([part.content for part in self.handouts.results(turn)]) if turn and turn.calls else ""

    def _show(self, turn: Turn, batch: Mapping[str, Fields | None]) -> Shown:
        protocol, blocks = turn.protocol, []
        for block in protocol.blocks(turn.reply):
            if (call := protocol.call_in(block)) is None:
                blocks += [] if turn.was_shown else [block]
            elif call.call_id in batch:
                blocks.append(protocol.with_call(block, call.call_id, batch[call.call_id]))
        turn.was_shown = True
        return Shown(turn, blocks)

    async def _ask(
        self, history: History, incoming: Incoming, parent: Turn | None, results: str, relay: Relay | None
    ) -> Turn:
        """Makes a model call. `parent` is the request's last turn, or a hidden one after it."""
        protocol, is_direct = history.protocol, parent is history.parent
        await self._warn_of_gaps(history, parent)
        digests = history.digests if is_direct else Digests.of(history.model, history.instructions)
        digester = self._calls.journal.digester
        conversation = parent.origin.conversation if parent else self.turns.new_conversation(digests, digester)
        hints = await self._take_hints(history, incoming, parent, conversation)
        outgoing = await self._outgoing(history, incoming, parent, hints)
        sent = outgoing.raw or encode(outgoing.body)
        origin = Origin(
            route=protocol.route,
            parent=parent.key if parent else None,
            conversation=conversation,
            digests=digests,
            results=results,
            asides=history.asides() if is_direct else [],
            beside=[] if parent else sorted(self._under_way),
            request_bytes=len(sent),
            hints=hints,
        )
        key, instructions, reply = self.turns.new_key(parent), requests.instructions_of(history), {}
        self._under_way.add(conversation)
        record = requests.request_record(
            [*(self.handouts.results(parent) if parent else ()), *(history.said if is_direct else ())],
            hints,
            None if self._instructions.get(conversation) == instructions else instructions,
            [] if parent else [name for name, _ in requests.offered_tools(incoming.body.get("tools"))],
            self._calls.journal,
        )

        async def ask(call: ModelCall) -> ModelReply:
            nonlocal reply
            is_counted = self._calls.budgets.apply_to(outgoing.target.name)
            tokens = _most_input_tokens(outgoing.target.name, history, parent, sent) if is_counted else 0
            if relay and relay.sent is None:
                relay.key = key
            reply = await self.upstream.ask_model(call, protocol, outgoing, tokens, relay)
            reply = self._with_unique_ids(history, reply, key)
            parts = reply_parts(protocol, reply)
            texts = [as_text(part.content) for part in parts if part.role == "assistant"]
            return ModelReply(
                response=stored_turn(origin, reply),
                format=FORMAT,
                summary=[part.tool for part in parts if part.role == "call"] or "".join(texts),
                reasoning=reasoning_in(parts),
                model=outgoing.target.name,
                usage=protocol.tokens(reply),
            )

        request_hash = digester.fingerprint(digests.words, results)
        try:
            entry = await self._calls.models.call(key, request_hash, record, ask, is_first=not parent)
        except BaseException:
            self.turns.give_back(key)
            raise
        self._instructions[conversation] = instructions
        turn = self.turns.add(key, origin, reply or entry.value["reply"])
        turn.is_claimed = True
        return turn

    async def _warn_of_gaps(self, history: History, parent: Turn | None) -> None:
        if parent and history.is_rewritten():
            await self._warnings.rewritten(parent)
        for opening in () if parent else self.turns.unclaimed_openings(history.digests.words):
            await self._warnings.not_resumed(opening)

    async def _take_hints(
        self, history: History, incoming: Incoming, parent: Turn | None, conversation: str
    ) -> list[str]:
        """Once a program has offered tools, a request with none is taken for an aside, such as asking for a title."""
        if history.ends_with_model or (self._schemas and not incoming.body.get("tools")):
            return []
        place = f"{parent.key}:after" if parent else conversation
        said = [part.content for part in parent.parts] if parent else None
        request_hash = self._calls.journal.digester.fingerprint(conversation, said)
        await self._calls.hints.deliver(place, request_hash)
        return self._calls.hints.delivered(place, request_hash)

    async def _outgoing(self, history: History, incoming: Incoming, parent: Turn | None, hints: list[str]) -> Outgoing:
        protocol, body = history.protocol, incoming.body
        target = await self.target(protocol.provider, protocol.prefixes, history.model, may_swap=True)
        changes: Fields = {} if target.model == history.model else {"model": target.model}
        entries = history.spliced(parent, self._result_entries)
        if entries is not None or hints:
            entries = protocol.entries(body) if entries is None else entries
            changes[protocol.history_field] = [*entries, *protocol.user_entries(hints)]
        if history.previous_reply:
            changes["previous_response_id"] = history.previous_reply
        if body.get("stream") and protocol.route == "chat/completions":  # or the provider would not count
            changes["stream_options"] = (body.get("stream_options") or {}) | {"include_usage": True}
        outgoing = Outgoing(target=target, route=incoming.route, headers=incoming.headers, body=body | changes)
        if masker := self._calls.models.masker:
            return replace(outgoing, body=requests.masked(masker, protocol, outgoing.body))
        return replace(outgoing, raw=incoming.raw) if all(body.get(n) == v for n, v in changes.items()) else outgoing

    def _result_entries(self, turn: Turn) -> list[Fields]:
        blocks = [block for block in turn.protocol.blocks(turn.reply) if turn.protocol.call_in(block)]
        return turn.protocol.result_entries(list(zip(blocks, self.handouts.results(turn), strict=True)))

    def _with_unique_ids(self, history: History, reply: Fields, key: str) -> Fields:
        """A call is known again by its id. Some servers repeat ids, send none, or send one call twice."""
        protocol, blocks = history.protocol, []
        for index, block in enumerate(given := protocol.blocks(reply)):
            if (call := protocol.call_in(block)) and call.call_id and call in map(protocol.call_in, given[:index]):
                continue
            if call and (call.call_id in history.results or not self.turns.reserve_call_id(call.call_id)):
                block = protocol.with_call(block, f"call_{fingerprint(key, index)[:16]}")
            blocks.append(block)
        return reply if blocks == given else protocol.with_blocks(reply, blocks)

    async def target(self, provider: str, prefixes: tuple[str, ...], model: object, *, may_swap: bool) -> Target:
        """The way to the model that the program asks for, or to the one that the run puts in its place."""
        name = (may_swap and self._model) or full_name(self._settings, prefixes, model)
        return await find_target(self._settings, PROVIDERS[provider], prefixes, name)

    async def embed(self, incoming: Incoming) -> Fields:
        """Embeddings cost, so they are journaled like any model call."""
        target = await self.target("openai", ("openai",), incoming.body.get("model"), may_swap=False)
        body, masker, self.has_requests = incoming.body, self._calls.models.masker, True
        body = body | {"input": masker.value(body.get("input"))} if masker else body
        outgoing = Outgoing(target=target, route=incoming.route, headers=incoming.headers, body=body)

        async def ask(call: ModelCall) -> ModelReply:
            reply = await self.upstream.embed(call, outgoing, len(incoming.raw))
            return ModelReply(
                response={"parts": [], "reply": reply},
                format="json",
                summary="embeddings",
                reasoning=None,
                model=target.name,
                usage=Tokens(),
            )

        request_hash = self._calls.journal.digester.fingerprint(incoming.body)
        key = f"embeddings:{request_hash[:12]}.{self._calls.journal.next_occurrence('embeddings', request_hash)}"
        record = {"parts": [{"role": "user", "content": incoming.body.get("input")}]}
        return dict((await self._calls.models.call(key, request_hash, record, ask)).value["reply"])

    async def close(self) -> None:
        """The program has ended well."""
        await self.handouts.close()
        for opening in self.turns.unclaimed_openings():
            await self._warnings.not_resumed(opening)
        if not self.has_requests and not self.turns.openings:
            await self._warnings.no_request()


def _most_input_tokens(model: str, history: History, parent: Turn | None, sent: bytes) -> int:
    counted = history.protocol.tokens(parent.reply) if parent else Tokens()
    known = counted.input_tokens + counted.output_tokens
    if history.previous_reply:
        return known + requests.most_input_tokens(model, sent)
    return requests.most_input_tokens(model, sent, known, parent.origin.request_bytes if parent else 0)

"""Tool calls that the program runs. One begins when a reply hands it out, and ends when a request brings its result."""

import asyncio
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from retinue.agents.gateway.files import ProgramFiles
from retinue.agents.gateway.protocols.base import Fields, Part
from retinue.agents.gateway.turns import Turn, Turns
from retinue.journal.calls import Calls
from retinue.journal.tool_calls import CALL_REASON, ToolCall, ToolResult
from retinue.types.options import GatewayOptions
from retinue.types.status import Effect
from retinue.types.values import Json, as_text

_FLAGGED = "json/flagged"
"""The format of a result that the program flags as an error. Unlike a `ToolError`, the tool may have acted."""
_UNANSWERED = "json/unanswered"
"""The format of a call that was still open when the program ended well."""

_ANSWER_TOOLS = ("final_result", "final_result_*", "StructuredOutput")
"""pydantic-ai and Claude Code take a structured answer through these, which do nothing."""
_ANSWER_NOT_TAKEN = "This answer was not taken, because a call beside it failed. Answer again."

_BATCH_SECONDS = 2
"""How long calls that may start wait for the others of their reply. The rest are handed out afterwards."""
_NESTED_SECONDS = 30
"""How long a call may keep an attempt from ending, if the conversation that waits may be running inside it."""


@dataclass(eq=False)
class Handout:
    """One tool call on its way through the journal."""

    key: str
    """In the journal."""
    conversation: str
    call: Part
    effect: Effect
    openings_before: int
    outcome: "asyncio.Task[ToolResult]" = field(init=False)
    cleared: "asyncio.Future[Fields]" = field(default_factory=asyncio.Future)
    """Gives the arguments, once the call is allowed and its intent is on record."""
    answer: "asyncio.Future[ToolResult]" = field(default_factory=asyncio.Future)
    is_handed: bool = False

    @property
    def is_answer(self) -> bool:
        """Whether it only carries the model's answer."""
        return _matches(self.call.tool, _ANSWER_TOOLS)

    @property
    def has_failed(self) -> bool:
        """Whether it was rejected, or could not be made."""
        return self.outcome.done() and self.outcome.result().format == "error"

    @property
    def is_open(self) -> bool:
        """Whether the program has it, and owes its result."""
        return self.is_handed and self.cleared.done() and not self.answer.done()


class Handouts:
    """The tool calls of one attempt."""

    def __init__(
        self,
        calls: Calls,
        turns: Turns,
        options: GatewayOptions,
        schemas: Mapping[str, Fields | None],
        files: ProgramFiles | None,
    ) -> None:
        """`schemas` has those of the tools that the program has offered so far."""
        self.openings = 0
        """How many conversations this attempt has begun or resumed."""
        self._calls, self._turns, self._options, self._schemas = calls, turns, options, schemas
        self._files = files
        workdir = calls.models.context.run.team.workdir  # an eval takes the network away even where the team has it
        self._acts_on_files_alone = bool(files and files.is_sealed and workdir and workdir.network is not True)
        self._opened_as: dict[str, int] = {}
        """What `openings` was when each conversation began."""
        self._of_turn: dict[Turn, list[Handout]] = {}
        self._unfinished: dict[str, Handout] = {}

    def start(self, turn: Turn, results: Mapping[str, Part]) -> None:
        """Sends the calls of a turn and of those before it into the journal, which answers the finished ones."""
        self._opened_as.setdefault(turn.origin.conversation, self.openings)
        unstarted: list[Turn] = []
        for earlier in (turn, *(() if turn.parent in self._of_turn else turn.ancestors())):
            if earlier not in self._of_turn:
                earlier.is_claimed = True
                unstarted.insert(0, earlier)
        for each in unstarted:
            self._of_turn[each] = [self._start(each, index, call) for index, call in enumerate(each.calls)]
            for handout in self._of_turn[each]:
                handout.is_handed = handout.call.call_id in results  # the program has kept a history of its own

    def _start(self, turn: Turn, index: int, part: Part) -> Handout:
        patterns: dict[str, Effect] = self._options.effects
        effect = patterns.get(part.tool) or next((e for p, e in patterns.items() if fnmatchcase(part.tool, p)), None)
        effect = effect or ("read" if _matches(part.tool, _ANSWER_TOOLS) else "once")
        if effect == "once" and self._acts_on_files_alone:  # it is undone with the files
            effect = "idempotent"
        handout = Handout(f"{turn.key}.{index}", turn.origin.conversation, part, effect, self.openings)
        call = ToolCall(
            name=part.tool,
            arguments=part.content,
            effect=handout.effect,
            approval=_matches(part.tool, self._options.approval),
            key=handout.key,
            by_model=True,
            schema=lambda: self._schemas.get(part.tool),
            conversation=turn.origin.conversation,
            beside=self._turns.beside(turn.origin.conversation),
            is_confined=handout.is_answer or self._acts_on_files_alone,
        )

        async def journaled() -> ToolResult:
            CALL_REASON.set(reasoning_in(turn.parts))
            try:
                return await self._calls.tools.call(call, lambda arguments: self._invoke(handout, arguments))
            finally:
                self._unfinished.pop(part.call_id, None)

        self._unfinished[part.call_id] = handout
        handout.outcome = asyncio.create_task(journaled())
        return handout

    async def _invoke(self, handout: Handout, arguments: Fields) -> ToolResult:
        if self._files and (recorded := self._files.results.get(handout.key)):
            return recorded
        handout.cleared.set_result(arguments)
        tracker, waited = self._calls.tracker, 0
        while not (await asyncio.wait([handout.answer], timeout=1))[0]:
            waited = waited + 1 if tracker.wants_to_end else 0
            may_never_end = self.openings > handout.openings_before or handout.is_answer
            if may_never_end and waited >= (_NESTED_SECONDS if handout.effect == "once" else 1):
                await tracker.suspend()
        if self._files and handout.effect != "read":
            await self._commit_files(self._files, handout)
        return handout.answer.result()

    async def _commit_files(self, files: ProgramFiles, handout: Handout) -> None:
        """Waits until no tool is halfway, except those that this call's conversation may be running inside."""
        began, tracker, waited = self._opened_as[handout.conversation], self._calls.tracker, 0

        def running() -> "list[asyncio.Future[ToolResult]]":
            others = (each for each in self._unfinished.values() if each.effect != "read" and each.is_open)
            return [each.answer for each in others if each.openings_before >= began]

        def results() -> dict[str, ToolResult] | None:
            ended = (each for each in self._unfinished.values() if each.answer.done() and not each.answer.cancelled())
            return None if running() else {each.key: each.answer.result() for each in ended}

        while not await files.commit(handout.key, results):
            if answers := running():
                await asyncio.wait(answers, timeout=1)
            if (waited := waited + 1 if tracker.wants_to_end else 0) > _NESTED_SECONDS:
                await tracker.suspend()

    def take_results(self, results: Mapping[str, Part]) -> None:
        """Ends the calls whose results a request brings."""
        for call_id in self._unfinished.keys() & results.keys():
            handout, result = self._unfinished[call_id], results[call_id]
            if handout.is_handed and not handout.answer.done():
                handout.answer.set_result(ToolResult(result.content, _FLAGGED if result.failed else "json"))

    async def next_batch(self, turn: Turn) -> dict[str, Fields | None]:
        """The calls of a turn that the program is to run now, by id, each with its arguments if they were edited.

        With none left, this returns once all results are on record.
        """
        handouts, deadline, loop = self._of_turn[turn], None, self._calls.tracker.loop
        while True:
            due = [handout for handout in handouts if self._is_due(handout)]
            waiting = [each for each in handouts if not (each.outcome.done() or each.is_open or each in due)]
            answers = [each for each in due if each.is_answer and not each.outcome.done()]
            if answers and any(each.has_failed for each in handouts):
                answers[0].is_handed = True
                answers[0].answer.set_result(ToolResult.error("ToolError", _ANSWER_NOT_TAKEN))
                continue
            due = [each for each in due if not (waiting and each.is_answer)]  # it may rest on a call that still waits
            deadline = deadline or (loop.time() + _BATCH_SECONDS if due else None)
            if not waiting or (deadline and loop.time() >= deadline):
                break
            changes = [future for each in waiting for future in (each.outcome, each.cleared) if not future.done()]
            await asyncio.wait(changes, timeout=deadline and deadline - loop.time(), return_when="FIRST_COMPLETED")
        if self._files:
            await self._files.until_scanned()
        batch = {}
        for handout in due:
            handout.is_handed, handout.openings_before = True, self.openings
            arguments = handout.cleared.result() if handout.cleared.done() else handout.call.content
            batch[handout.call.call_id] = None if arguments == handout.call.content else arguments
        return batch

    def _is_due(self, handout: Handout) -> bool:
        if handout.is_handed or not handout.outcome.done():
            return handout.cleared.done() and not handout.is_handed
        kind = handout.outcome.result().format
        again = kind == _UNANSWERED or (self._options.resume == "replay" and kind != "error")
        return again and handout.effect != "once"

    def results(self, turn: Turn) -> list[Part]:
        """What the model is told of each call of a turn."""
        return [
            _result_part(handout.call, handout.outcome.result() if handout.outcome.done() else ToolResult(None))
            for handout in self._of_turn[turn]
        ]

    async def close(self) -> None:
        """The program has ended well, so a call that it left open only carried its answer."""
        owed = [handout for handout in self._unfinished.values() if handout.is_open]
        for handout in owed:
            handout.answer.set_result(ToolResult(None, _UNANSWERED))
        await asyncio.gather(*(handout.outcome for handout in owed))
        if any(not handout.is_handed for handout in self._unfinished.values()) and self._calls.tracker.wants_to_end:
            await self._calls.tracker.suspend()  # the model's answer may rest on a call that waits for a person

    def abandon(self) -> None:
        """The program is gone. A `once` call that it had is now of unknown outcome."""
        for handout in list(self._unfinished.values()):
            if handout.answer.cancel():
                handout.outcome.cancel()


def reasoning_in(parts: list[Part]) -> str | None:
    """A reply's thinking, and any prose beside a tool call."""
    roles = ("thinking", "assistant") if any(part.role == "call" for part in parts) else ("thinking",)
    said = (part.content for part in parts if part.role in roles and isinstance(part.content, str))
    return "\n\n".join(filter(None, said)) or None


def _matches(tool: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(tool, pattern) for pattern in patterns)


def _result_part(call: Part, result: ToolResult) -> Part:
    """A result that a reviewer typed may be any JSON, where a provider takes only text or blocks."""
    value: Json = result.value["message"] if result.format == "error" else result.value
    is_blocks = isinstance(value, list) and value and all(isinstance(b, dict) and _is_block(b) for b in value)
    content = value if is_blocks or (isinstance(value, dict) and _is_block(value)) else as_text(value)
    failed = result.format in ("error", _FLAGGED)
    return Part("tool", "Done. No result is on record." if value is None else content, call.call_id, call.tool, failed)


def _is_block(value: Fields) -> bool:
    kinds = ("text", "image", "image_url", "document", "file", "search_result", "tool_reference", "screenshot")
    return as_text(value.get("type")).endswith(kinds) or "outcome" in value

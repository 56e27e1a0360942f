"""One conversation with a model, whose calls go through the journal.

The keys are our own: `turn.3` is the model's third answer, and `turn.3.1` the second tool call in that answer.
"""

from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from copy import copy
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Protocol

from pydantic_ai import (
    Agent,
    ModelMessage,
    ModelResponse,
    ToolCallPart,
    ToolDefinition,
    ToolFailed,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.settings import ModelSettings

from retinue.agents.pydantic_ai import transcript
from retinue.agents.pydantic_ai.compaction import Compaction, NextTurn, Summary
from retinue.agents.pydantic_ai.excerpts import Excerpts
from retinue.agents.pydantic_ai.media import Prompt, result_for_model
from retinue.agents.pydantic_ai.metered import MODEL_CALL
from retinue.agents.pydantic_ai.reasons import REASON
from retinue.agents.pydantic_ai.repairs import repair
from retinue.agents.pydantic_ai.stored import LIBRARY_FORMAT
from retinue.journal.calls import Calls
from retinue.journal.journal import CallRecord, Entry
from retinue.journal.model_calls import ModelCall, ModelReply
from retinue.journal.tool_calls import CALL_REASON, Invoke, ToolCall, ToolResult
from retinue.tools.threads import THREADS
from retinue.types.errors import TaskFailed, ToolError
from retinue.types.values import Json, as_text, encode, well_formed

FEEDBACK_PROMPT = transcript.FEEDBACK_OPENING + "{}\nAnswer again."
_OTHER_ARGUMENTS_PROMPT = (
    "Your call of {} was not made as you asked: a reviewer changed it, or it repeats an earlier call. "
    "The result is that of a call with these arguments: {}"
)
_ANSWER_AGAIN_PROMPT = (
    "Your answer was not used, because a call beside it did not go as you asked. Read the results, and answer again."
)
_HINT_CAME_PROMPT = "Your answer was not used, because a hint came while you wrote it. Take it in, and answer again."


class ResultCodec(Protocol):
    """Turns what a call gave into JSON, and back."""

    def dump(self, value: Any, /) -> Any:
        """The value as JSON."""

    def load(self, payload: Any, /) -> Any:
        """The value again."""


@dataclass
class Scope:
    """Where running code stands: in one of the model's tool calls, or else in the conversation itself."""

    conversation: "Conversation"
    key: str
    call: ToolCallPart | None = None
    tool: ToolDefinition | None = None
    counts: Counter[str] = field(default_factory=Counter)

    def next_number(self, label: str) -> int:
        """Numbers the calls of one sort that are made within this scope: 0, 1, 2."""
        self.counts[label] += 1
        return self.counts[label] - 1


SCOPE: ContextVar[Scope] = ContextVar("retinue.scope")

_STATE = (
    "excerpts",
    "reasoning",
    "history_hash",
    "_tool_call_keys",
    "_unconfirmed_keys",
    "_turns",
    "_instructions",
    "_summary",
    "_hints",
)
"""The attributes of a `Conversation` that its turns change, and that a checkpoint therefore holds."""


class Conversation:
    """Gives each call of a conversation its key, and journals it."""

    def __init__(self, calls: Calls, prefix: str = "", *, explain: bool = False) -> None:
        """`prefix` sets its keys apart from those of the task's other conversations."""
        self.calls = calls
        self.explain = explain
        """Whether the model is asked for the reason of each tool call."""
        self.excerpts = Excerpts()
        self.reasoning: str | None = None
        """That of the last answer."""
        self.summarizer: Model | None = None
        """The model that compacts the conversation when it outgrows the context. Without one, nothing does."""
        self.history_hash = ""
        """A digest of all that has been said."""
        self._digester = calls.journal.digester
        self._summary = Summary()
        self._scope = Scope(self, prefix)
        self._tool_call_keys: dict[str, str] = {}
        self._unconfirmed_keys: list[str] = []
        self._round = self._turns = 0
        self._hints: dict[int, list[str]] = {}
        """By the number of the turn whose request first had them. They are in no history but the one that is sent."""
        self._may_reopen = False
        """Whether nothing on record rests on the last answer, so that a hint can still have it given anew."""
        self._is_last_round = False
        self._remembered_turns = 0
        self._remembered_hash = ""
        self._instructions: str | None = None
        self._calls_of_turn: dict[str, ToolCall] = {}
        """The finished calls of the last response, by their key."""
        self._mark_under_way: Callable[[], None] = lambda: None

    def begin_after(self, remembered: list[ModelMessage], digest: str) -> None:
        """Is called before the first turn, if the messages will begin with those of an earlier run."""
        responses = [message for message in remembered if isinstance(message, ModelResponse)]
        self._remembered_turns = len(responses)
        self.history_hash = self._remembered_hash = digest
        self._tool_call_keys |= {call.tool_call_id: "" for response in responses for call in response.tool_calls}

    def compacted(self, messages: list[ModelMessage]) -> list[ModelMessage]:
        """The whole conversation with its hints, and with the summary in place of the turns that it stands for."""
        last_asked = self._turns + (not isinstance(messages[-1], ModelResponse))
        messages = transcript.with_hints(messages, self._hints, last_asked)
        if not self.summarizer:
            return messages
        turn = NextTurn(self._turns + 1, "", "", messages, None, self._remembered_turns)
        return Compaction(self.calls.models, self.summarizer, turn, self._summary).compacted()

    @contextmanager
    def active(self) -> Iterator[None]:
        """Within this, the model is asked and its tools are called."""
        token = SCOPE.set(self._scope)
        try:
            with Agent.using_thread_executor(THREADS), self.calls.tracker.call_sequence() as self._mark_under_way:
                yield
        finally:
            self.calls.journal.unconfirmed_keys = self._unconfirmed_keys
            SCOPE.reset(token)

    def rounds(self, opening: Prompt, feedback: Sequence[str]) -> Iterator[tuple[Prompt, Any]]:
        """The prompts that the model is to answer in turn: the task's input, and then each reviewer's feedback.

        If this worker has a checkpoint, they begin with the one that it was made under, which comes with its
        `loop_state`. All others come with None.
        """
        prompts = [opening, *(well_formed(FEEDBACK_PROMPT.format(reason)) for reason in feedback)]
        first, own_state, loop_state = self.calls.restore_checkpoint() or (0, {}, None)
        vars(self).update({name: copy(value) for name, value in own_state.items()})
        for number in range(first, len(prompts)):
            self._round, self._is_last_round = number, number == len(prompts) - 1
            if number > first:
                self.calls.ledger.start_pass()
            yield prompts[number], loop_state if number == first else None

    def save_checkpoint(self, loop_state: object) -> None:
        """Is called between two turns of one of the `rounds`. After a wait, the next attempt may go on from here."""
        self.calls.save_checkpoint((self._round, {name: copy(getattr(self, name)) for name in _STATE}, loop_state))

    async def model_call(
        self,
        messages: list[ModelMessage],
        settings: ModelSettings | None,
        parameters: ModelRequestParameters,
        send: Callable[[list[ModelMessage]], Awaitable[Any]],
        codec: ResultCodec,
    ) -> Any:
        """The model's next answer: the recorded one, or else what `send` gives for the messages that fit."""
        self._mark_under_way()
        key, result = f"{self._scope.key}turn.{self._turns + 1}", None
        instructions, parts = transcript.new_parts(messages)
        digests = [self._digester.digest(encode(part["content"])) for part in parts]
        said = [name for name, part in zip(digests, parts, strict=True) if part["role"] != "system"]
        hints, request_hash = await self._take_hints(key, self._digester.fingerprint(self.history_hash, said))
        messages = transcript.with_hints(messages, self._hints, self._turns + 1)
        record = self._request_record(instructions, parts, digests, parameters, hints)

        async def ask(fitting: list[ModelMessage], call: ModelCall) -> ModelReply:
            nonlocal result
            MODEL_CALL.set(call)  # each call runs in a context of its own
            result = await send(fitting)
            response = _response(result)
            repair(response, self._tool_call_keys, self._remembered_hash + key)
            return ModelReply(
                response=codec.dump(result),
                format=LIBRARY_FORMAT,
                summary=[tool_call.tool_name for tool_call in response.tool_calls] or response.text,
                reasoning=transcript.reasoning(response),
                model=response.model_name or "",
                usage=response.usage,
            )

        turn = NextTurn(self._turns + 1, key, request_hash, messages, settings, self._remembered_turns)
        entry = await self._fit_and_ask(turn, record, ask)
        result = codec.load(entry.value) if result is None else result
        response = _response(result)
        self._turns += 1
        self._may_reopen = self._is_last_round or entry.row.attempt == self.calls.models.context.task.attempt
        self._calls_of_turn.clear()
        self.history_hash, self._instructions = f"{request_hash}{entry.row.result}", instructions
        self._tool_call_keys |= {call.tool_call_id: f"{key}.{index}" for index, call in enumerate(response.tool_calls)}
        self.reasoning = transcript.reasoning(response)
        self._unconfirmed_keys.append(key)
        return result

    async def execute_tool(
        self, call: ToolCallPart, tool: ToolDefinition, run: Callable[[], Awaitable[Any]], *, is_own: bool
    ) -> Any:
        """Runs one of the model's tool calls in its scope, and gives the result as the model is to get it.

        Set `is_own` for a tool of Retinue's, which goes through the journal by itself and not through `tool_call`.
        """
        outer = SCOPE.get()
        key = self._tool_call_keys.get(call.tool_call_id) or f"{outer.key}>{outer.next_number('inner')}"
        reason = call.args_as_dict().get(REASON)
        scope_token = SCOPE.set(Scope(self, key, call, tool))
        reason_token = CALL_REASON.set(reason if isinstance(reason, str) else None)
        try:
            result = await run()
        except (ToolError, TaskFailed) as error:
            raise ToolFailed(well_formed(str(error))) from None
        finally:
            SCOPE.reset(scope_token)
            CALL_REASON.reset(reason_token)
        if is_own:
            self._unconfirmed_keys, result = [], well_formed(result)
        return result if tool.name == "read_more" else self.excerpts.shorten(key, await result_for_model(result))

    async def tool_call(self, call: ToolCall, invoke: Invoke) -> ToolResult:
        """Journals a call of a user's tool or an MCP server's."""
        key, result = call.key or "", await self.calls.tools.call(call, invoke)
        self._calls_of_turn[key] = call
        if result.format == "error":
            self._unconfirmed_keys.append(key)
        else:
            self._unconfirmed_keys = []
        return result

    async def objections(self, results: Iterable[ToolReturnPart]) -> list[UserPromptPart]:
        """Why an answer in the last response does not stand, given the `results` of the calls beside it. Often nothing.

        A model that answers in the reply that makes a call takes for granted that the call goes as it asked.
        """
        prompts = [
            _OTHER_ARGUMENTS_PROMPT.format(call.name, well_formed(as_text(given)))
            for key, call in sorted(self._calls_of_turn.items())
            if (given := await self.calls.tools.other_arguments(key, call.arguments)) is not None
        ]
        if prompts or any(result.outcome != "success" for result in results):
            prompts.append(_ANSWER_AGAIN_PROMPT)
        return [UserPromptPart(prompt) for prompt in prompts]

    async def late_hint(self, requests: int) -> list[UserPromptPart]:
        """Why the last answer does not stand, if a hint came while the model wrote it. Otherwise nothing.

        `requests` is how many the round has made. With none left, the answer stands and the hint is not delivered.
        """
        journal, key = self.calls.journal, f"{self._scope.key}turn.{self._turns}:reopened"
        request_hash = self._digester.fingerprint(self.history_hash)
        if not journal.replayable(key, request_hash):
            has_turns_left = requests < self.calls.models.context.definition.max_turns
            if not (self._may_reopen and has_turns_left and await self.calls.hints.are_waiting()):
                return []
            await journal.note(key, request_hash, "reopened")
        self._unconfirmed_keys.append(key)
        return [UserPromptPart(_HINT_CAME_PROMPT)]

    async def library_call(self, label: str, run: Callable[[], Awaitable[Any]], codec: ResultCodec) -> Any:
        """Journals other work that must give the same in every attempt, such as listing an MCP server's tools."""
        scope = SCOPE.get()
        key = f"{scope.key}:{label}.{scope.next_number(label)}"

        async def work(record: CallRecord) -> None:
            MODEL_CALL.set(model_call := ModelCall(self.calls.models, key))  # compaction, for one, asks a model
            record.set_result(codec.dump(await run()), LIBRARY_FORMAT)
            record.row.reusable = False
            if model_call.spend:
                record.change.event("model_call_finished", **model_call.spend.add_to(record))

        return codec.load((await self.calls.journal.run(key, "", work, kind="library", name=label)).value)

    async def _take_hints(self, key: str, unhinted_hash: str) -> tuple[list[str], str]:
        """The hints that go with the next turn, and its request's hash. A recorded turn takes no new ones."""
        hints = self.calls.hints

        def so_far() -> tuple[list[str], str]:
            texts = hints.delivered(key, unhinted_hash)
            return texts, self._digester.fingerprint(unhinted_hash, texts) if texts else unhinted_hash

        texts, request_hash = so_far()
        if not self.calls.journal.replayable(key, request_hash) and await hints.deliver(key, unhinted_hash):
            texts, request_hash = so_far()
        if texts:
            self._hints[self._turns + 1] = texts
            self._unconfirmed_keys += hints.keys(key, unhinted_hash)  # if the turn is made anew, they wait again
        return texts, request_hash

    async def _fit_and_ask(
        self, turn: NextTurn, record: Json, ask: Callable[[list[ModelMessage], ModelCall], Awaitable[ModelReply]]
    ) -> Entry:
        models = self.calls.models

        async def ask_model(fitting: list[ModelMessage]) -> Entry:
            return await models.call(
                turn.key, turn.request_hash, record, partial(ask, fitting), is_first=not self._turns
            )

        if not self.summarizer:
            return await ask_model(turn.messages)
        compaction = Compaction(models, self.summarizer, turn, self._summary)
        try:
            return await compaction.ask(ask_model)
        finally:
            self._summary = compaction.summary
            if self._unconfirmed_keys:  # a summary of turns that are made anew must be made anew too
                self._unconfirmed_keys += compaction.keys

    def _request_record(
        self,
        instructions: str | None,
        parts: list[dict[str, Json]],
        digests: list[str],
        parameters: ModelRequestParameters,
        hints: list[str],
    ) -> dict[str, Json]:
        """What was new to the model in a request. A tool's result is named by its snapshot, and so stored once."""
        for name, part in zip(digests, parts, strict=True):
            if part["role"] == "tool" and name in self.calls.journal.result_snapshots:
                part.pop("content", None)
                part["snapshot"] = name
        record: dict[str, Json] = {"parts": [*parts, *({"role": "hint", "content": text} for text in hints)]}
        if instructions != self._instructions:
            record["instructions"] = instructions
        if not self._turns:
            record["tools"] = [tool.name for tool in parameters.function_tools]
        return record


def _response(result: Any) -> ModelResponse:
    response: ModelResponse = getattr(result, "response", result)  # a streamed one comes wrapped
    return response

"""Runs an agent that a team file declares: asks the model, calls its tools, and repeats until it has an answer.

It is a loop of our own on pydantic-ai's models and tools. The library's `Agent` would double the CPU time of a task.
"""

import asyncio
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from pydantic_ai import (
    InstructionPart,
    ModelMessage,
    ModelRequest,
    ModelRequestPart,
    ModelResponse,
    RunContext,
    RunUsage,
    ToolAvailabilityDeltaPart,
    ToolCallPart,
    ToolReturn,
    ToolReturnPart,
    UsageLimits,
    UserPromptPart,
)
from pydantic_ai.direct import model_request
from pydantic_ai.exceptions import ToolFailedError, ToolRetryError
from pydantic_ai.models import Model
from pydantic_ai.tool_manager import ToolManager

from retinue.agents.pydantic_ai import envelope, memory
from retinue.agents.pydantic_ai.checkpoints import ToolRetries
from retinue.agents.pydantic_ai.conversation import Conversation
from retinue.agents.pydantic_ai.declared_answers import OUTPUT_TOOL, Answers
from retinue.agents.pydantic_ai.declared_tools import TOOL_RETRIES, DeclaredTools
from retinue.agents.pydantic_ai.media import Prompt, prompt_of
from retinue.agents.pydantic_ai.models import Models
from retinue.agents.pydantic_ai.providers import for_request
from retinue.agents.pydantic_ai.stored import TypeCodec
from retinue.agents.runner import BUSY_LOOP_STATE_AGE, Output, Runner
from retinue.journal.context import TaskContext
from retinue.types.specs import SubagentSpec
from retinue.types.values import Json

_RESPONSE_CODEC = TypeCodec(ModelResponse)


class DeclaredRunner(Runner):
    """Runs a declared agent, whose answer always comes with reasoning and a confidence."""

    max_state_age = BUSY_LOOP_STATE_AGE

    async def run(self, context: TaskContext, input: Json) -> Output:
        """Prompts the model with the input, and then with each reviewer's feedback."""
        conversation = Conversation(self.calls, explain=True)
        tools = DeclaredTools(context, conversation, self.resources)
        model = await self.resources.shared(Models).get(self.calls.tracker, context.task.model)
        conversation.summarizer = model
        loop = _AgentLoop(context.definition, conversation, model, tools)
        loop.begin_after(await memory.recall(context, conversation))
        opening = await prompt_of(input, context.attached, self.built_in_tools(context))
        with conversation.active():
            async with tools:
                for prompt, checkpoint in conversation.rounds(opening, context.feedback):
                    answer = await loop.answer(prompt, checkpoint)
        await memory.memorize(context, conversation, loop.messages())
        return envelope.unpack(answer, conversation.reasoning)


@dataclass(frozen=True)
class _TurnStart:
    """All that the loop knows just before it asks the model."""

    history: list[ModelMessage]
    unsent: list[ModelRequestPart]
    announced_tools: set[str]
    answers: Answers
    requests: int
    """How many came before in this round."""
    tool_retries: ToolRetries


class _AgentLoop:
    def __init__(self, spec: SubagentSpec, conversation: Conversation, model: Model, tools: DeclaredTools) -> None:
        self._spec, self._conversation, self._model, self._tools = spec, conversation, model, tools
        self._settings = for_request(spec.settings)
        self._history: list[ModelMessage] = []
        self._unsent: list[ModelRequestPart] = []
        self._announced_tools: set[str] = set()

    def begin_after(self, remembered: list[ModelMessage]) -> None:
        """Takes up an earlier conversation. What that had yet to send goes out with the first prompt."""
        self._history = list(remembered)
        while self._history and isinstance(last := self._history[-1], ModelRequest):
            self._unsent[:0] = last.parts
            self._history.pop()

    def messages(self) -> list[ModelMessage]:
        """All that has been said, and what is yet to be sent."""
        return [*self._history, ModelRequest(self._unsent)]

    async def answer(self, prompt: Prompt, checkpoint: _TurnStart | None) -> dict[str, Json]:
        """Goes on with the conversation, from a checkpoint if it has one, until the model gives an answer that fits."""
        answers, limits = Answers(self._spec.output), UsageLimits(request_limit=self._spec.max_turns)
        run = RunContext(deps=None, model=self._model, usage=RunUsage(), prompt=prompt, messages=self._history)
        manager: ToolManager[Any] = ToolManager(self._tools, default_max_retries=TOOL_RETRIES)
        if checkpoint:
            self._history[:] = checkpoint.history
            self._unsent, self._announced_tools = list(checkpoint.unsent), set(checkpoint.announced_tools)
            answers, run.usage.requests = copy(checkpoint.answers), checkpoint.requests
            checkpoint.tool_retries.restore(manager, self._model)
        else:
            self._unsent.append(UserPromptPart(prompt))
        while True:
            self._conversation.save_checkpoint(self._turn_start(answers, run.usage.requests, manager))
            limits.check_before_request(run.usage)
            run.usage.requests += 1
            manager = await manager.for_run_step(replace(run, run_step=run.usage.requests))
            response = await self._ask_model(answers)
            if response.tool_calls:
                results = await self._call_tools(manager, response.tool_calls)
                answer, self._unsent = answers.from_tool_calls(response.tool_calls, results, manager)
                returns = (part for part in results if isinstance(part, ToolReturnPart))
                if answer is not None and (prompts := await self._conversation.objections(returns)):
                    answer, self._unsent = None, [*self._unsent, *prompts]
            else:
                answer, self._unsent = answers.from_text(response)
            if answer is not None:
                if not (prompts := await self._conversation.late_hint(run.usage.requests)):
                    return answer
                self._unsent = [*self._unsent, *prompts]

    def _turn_start(self, answers: Answers, requests: int, manager: ToolManager[Any]) -> _TurnStart:
        history, unsent, announced = list(self._history), list(self._unsent), set(self._announced_tools)
        return _TurnStart(history, unsent, announced, copy(answers), requests, ToolRetries.of(manager))

    async def _ask_model(self, answers: Answers) -> ModelResponse:
        if added := [name for name in self._tools.added_later if name not in self._announced_tools]:
            self._unsent.append(ToolAvailabilityDeltaPart(tools_added=added))
            self._announced_tools.update(added)
        instructions = "\n\n".join([self._spec.instructions.strip(), *self._tools.server_instructions]).strip() or None
        self._history.append(ModelRequest(self._unsent, instructions=instructions))
        parameters = replace(
            answers.request_parameters,
            function_tools=self._tools.shown_to_model,
            introduced_tool_names=set(self._announced_tools),
            instruction_parts=[InstructionPart(instructions)] if instructions else None,
        )
        messages = self._model.prepare_messages(list(self._history), parameters)
        send = partial(model_request, self._model, model_settings=self._settings, model_request_parameters=parameters)
        response: ModelResponse = await self._conversation.model_call(
            messages, self._settings, parameters, send, _RESPONSE_CODEC
        )
        self._history.append(response)
        return response

    async def _call_tools(self, manager: ToolManager[Any], calls: list[ToolCallPart]) -> list[ModelRequestPart]:
        """Checks all calls before any of them runs, and then runs them at once. Their results come first."""
        calls = [call for call in calls if call.tool_name != OUTPUT_TOOL]
        checked = [await manager.validate_tool_call(self._tools.without_reason(call)) for call in calls]
        running = [_result_parts(manager, call) for call in checked]
        results = [await running[0]] if len(running) == 1 else await asyncio.gather(*running)
        return [*(parts[0] for parts in results), *(part for parts in results for part in parts[1:])]


async def _result_parts(manager: ToolManager[Any], checked: Any) -> list[ModelRequestPart]:
    try:
        result = await manager.execute_tool_call(checked)
    except ToolRetryError as error:
        return [error.tool_retry]
    except ToolFailedError as error:
        return [error.tool_failed]
    call, given = checked.call, result if isinstance(result, ToolReturn) else ToolReturn(result)
    returned = ToolReturnPart(call.tool_name, given.return_value, call.tool_call_id, metadata=given.metadata)
    return [returned, UserPromptPart(given.content)] if given.content else [returned]

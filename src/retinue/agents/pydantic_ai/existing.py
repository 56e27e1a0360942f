"""Runs a pydantic-ai Agent that the user already has, unchanged, with its calls in the journal."""

import copy
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from pydantic_ai import Agent, NativeOutput, PromptedOutput, UsageLimits
from pydantic_ai.models import Model

from retinue.agents.pydantic_ai import envelope, memory
from retinue.agents.pydantic_ai.capability import Durability
from retinue.agents.pydantic_ai.checkpoints import can_checkpoint, run_with_checkpoints
from retinue.agents.pydantic_ai.conversation import Conversation
from retinue.agents.pydantic_ai.existing_mcp import supervise_servers
from retinue.agents.pydantic_ai.media import Prompt, prompt_of
from retinue.agents.pydantic_ai.models import Models
from retinue.agents.pydantic_ai.own_tools import built_in_toolset, delegate_toolset
from retinue.agents.pydantic_ai.providers import for_request
from retinue.agents.runner import BUSY_LOOP_STATE_AGE, Output, Runner
from retinue.definitions.existing_agents import check_agent
from retinue.definitions.provider_settings import inherited_settings
from retinue.definitions.pydantic_ai_internals import compacts_itself
from retinue.journal.context import TaskContext
from retinue.journal.tracker import inside_call
from retinue.types.attachments import split_attachments, with_attachments
from retinue.types.errors import RetinueError
from retinue.types.values import Json, to_json

_COPY_ATTRIBUTE = "__retinue_copy__"


class AgentRunner(Runner):
    """Lets the library run its own loop, with `Durability` as a capability."""

    max_state_age = BUSY_LOOP_STATE_AGE

    async def run(self, context: TaskContext, input: Json) -> Output:
        """Prompts the Agent with the input, and then with each reviewer's feedback."""
        subagent = self.resources.project.subagent(context.definition.name)
        agent, explain, model = subagent._agent, subagent._explain, context.task.model
        if agent is None:
            raise RetinueError(
                f"{subagent.name} was an Agent when this task began, and is a function now. Rerun the run."
            )
        options: dict[str, Any] = {"deps": subagent._deps}
        if explain:
            marker, answer = type(agent.output_type), envelope.around_type(subagent._output_type)
            options["output_type"] = marker(answer) if marker in (NativeOutput, PromptedOutput) else answer

        conversation = Conversation(self.calls, explain=explain)
        if remembered := await memory.recall(context, conversation):
            options["message_history"] = remembered
        opening = await prompt_of(input, context.attached, self.built_in_tools(context))
        for prompt, checkpoint in conversation.rounds(opening, context.feedback):
            run = partial(run_with_checkpoints, conversation, checkpoint) if can_checkpoint(agent) else _run
            result = await self._prompt(context, conversation, agent, model, prompt, run, **options)
            options["message_history"] = result.all_messages()
        await memory.memorize(context, conversation, options["message_history"])
        if explain:
            return envelope.unpack(result.output, conversation.reasoning)
        return Output(to_json(result.output), conversation.reasoning)

    async def ask(self, context: TaskContext, agent: Agent[Any, Any], prompt: object, attach: object, deps: Any) -> Any:
        """Serves `Task.ask`. An Agent's own model gives way only to one that was chosen for the subagent or the run."""
        if inside_call():
            raise RetinueError("task.ask cannot be used inside a tool. Call it from the subagent's own code.")
        plain = with_attachments(to_json(prompt), attach)
        spec, options = context.definition, context.run.options
        label = self.calls.journal.digester.fingerprint(agent.name, plain)[:12]
        conversation = Conversation(self.calls, f"ask:{label}.{self.calls.journal.next_occurrence('ask', label)}:")
        is_chosen = options.model or spec.name in options.agent_models or spec.model or not agent.model
        model = context.task.model if is_chosen else str(getattr(agent.model, "model_id", agent.model))
        check_agent(agent.name or spec.name, agent, explain=False)
        content = await prompt_of(prompt, split_attachments(plain)[1], self.built_in_tools(context))
        return (await self._prompt(context, conversation, agent, model, content, _run, deps=deps)).output

    async def _prompt(
        self,
        context: TaskContext,
        conversation: Conversation,
        agent: Agent[Any, Any],
        model_name: str,
        prompt: Prompt,
        run: Callable[..., Awaitable[Any]],
        **options: Any,
    ) -> Any:
        for toolset in agent.toolsets:
            toolset.apply(supervise_servers)
        own_model = agent.model if isinstance(agent.model, Model) else None
        model = await self.resources.shared(Models).get(self.calls.tracker, model_name, own_model)
        conversation.summarizer = None if compacts_itself(agent) else model
        agent_copy, durability = _copy_with_model(agent, model)
        toolsets = [delegate_toolset(context, self.resources.project)]
        if names := context.definition.tools:
            toolsets.append(built_in_toolset(self.built_in_tools(context), names))
        settings = inherited_settings(context.run.team.settings, agent) | context.definition.settings
        with conversation.active():
            return await run(
                agent_copy,
                prompt,
                infer_name=False,
                model_settings=for_request(settings),
                usage_limits=UsageLimits(request_limit=context.definition.max_turns),
                toolsets=list(filter(None, toolsets)),
                capabilities=[durability],
                **options,
            )


async def _run(agent: Agent[Any, Any], prompt: Prompt, **options: Any) -> Any:
    return await agent.run(prompt, **options)


def _copy_with_model(agent: Agent[Any, Any], model: Model) -> tuple[Agent[Any, Any], Durability]:
    """The last copy is kept on the Agent, since binding a capability costs a tenth of a short run's time."""
    original, agent_copy, durability = vars(agent).get(_COPY_ATTRIBUTE, (None, agent, None))
    if original is not agent or agent_copy.model is not model:
        agent_copy, durability = copy.copy(agent), Durability(name=agent.name or "agent")
        agent_copy.model = model
        vars(agent_copy).pop(_COPY_ATTRIBUTE, None)
        vars(agent)[_COPY_ATTRIBUTE] = agent, agent_copy, durability
    return agent_copy, durability

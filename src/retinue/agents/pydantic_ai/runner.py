"""Runs a pydantic-ai Agent in an attempt: one that a team file declares, or one that the user already has."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

from pydantic_ai import Agent, NativeOutput, PromptedOutput, UsageLimits
from pydantic_ai.models import Model

from retinue.agents.pydantic_ai import envelope
from retinue.agents.pydantic_ai.capability import Durability
from retinue.agents.pydantic_ai.conversation import CONVERSATION, SCOPE, Conversation
from retinue.agents.pydantic_ai.toolsets import own_tools, server_tools
from retinue.definitions.existing_agents import check_agent, is_mcp
from retinue.journal.journal import Attempt
from retinue.journal.tracker import in_flight
from retinue.tools.built_in import BUILT_IN
from retinue.tools.threads import THREADS
from retinue.types.errors import RetinueError
from retinue.types.values import Json, as_text, decode, encode, fingerprint, to_json

_FEEDBACK = "A reviewer sent your answer back, saying:\n{}\nAnswer again."
_TWIN = "__retinue_twin__"


async def run_agent(attempt: Attempt) -> Json:
    spec = attempt.spec
    options: dict[str, Any] = {}
    if spec.kind == "declared":
        agent, explain = _declared(attempt), True
    else:
        subagent = attempt.runtime.project.subagent(spec.name)
        if subagent._agent is None:
            raise RetinueError(f"{spec.name} was an Agent when this task began, and is a function now. Rerun the run.")
        agent, explain = _adopted(subagent._agent), subagent._explain
        options["deps"] = subagent._deps
        if explain:
            marker = type(agent.output_type)
            answer = envelope.around_type(subagent._output_type)
            options["output_type"] = marker(answer) if marker in (NativeOutput, PromptedOutput) else answer

    conversation = Conversation(attempt, explain=explain)
    result = await _converse(conversation, agent, attempt.task.model, as_text(attempt.input), **options)
    for reason in attempt.feedback:
        options["message_history"] = result.all_messages()
        result = await _converse(conversation, agent, attempt.task.model, _FEEDBACK.format(reason), **options)
    output, reasoning, attempt.confidence = (
        envelope.unpack(result.output) if explain else (to_json(result.output), None, None)
    )
    attempt.reasoning = reasoning or conversation.reasoning
    return output


async def ask(attempt: Attempt, agent: Agent[Any, Any], prompt: Json, deps: Any) -> Any:
    """`Task.ask`. An Agent's own model gives way only to one that was asked for at the start of the run."""
    if in_flight():
        raise RetinueError("task.ask cannot be used inside a tool. Call it from the subagent's own code.")
    label = fingerprint(agent.name, prompt)[:12]
    conversation = Conversation(attempt, f"ask:{label}.{attempt.count('ask', label)}:")
    options = attempt.frozen.options
    chosen = options.model or attempt.spec.name in options.agent_models or attempt.spec.model or not agent.model
    model = attempt.task.model if chosen else str(getattr(agent.model, "model_id", agent.model))
    check_agent(agent.name or attempt.spec.name, agent, explain=False)
    return (await _converse(conversation, _adopted(agent), model, as_text(prompt), deps=deps)).output


@contextmanager
def journaled(conversation: Conversation) -> Iterator[None]:
    tokens = CONVERSATION.set(conversation), SCOPE.set(conversation.scope)
    try:
        with Agent.using_thread_executor(THREADS):
            yield
    finally:
        conversation.attempt.doubtful = conversation.doubtful
        CONVERSATION.reset(tokens[0])
        SCOPE.reset(tokens[1])


async def _converse(conversation: Conversation, agent: Agent[Any, Any], model: str, prompt: str, **options: Any) -> Any:
    attempt = conversation.attempt
    own = agent.model if isinstance(agent.model, Model) else None
    twin, durability = _twin(agent, await attempt.runtime.models.get(attempt, model, own))
    with journaled(conversation):
        return await twin.run(
            prompt,
            infer_name=False,
            usage_limits=UsageLimits(request_limit=attempt.spec.max_turns),
            toolsets=own_tools(attempt),
            capabilities=[durability],
            **options,
        )


def _twin(agent: Agent[Any, Any], model: Model) -> tuple[Agent[Any, Any], Durability]:
    """A copy with our model. The last is kept on the Agent, since binding costs a tenth of a short run's time."""
    original, twin, durability = vars(agent).get(_TWIN, (None, agent, None))
    if original is not agent or twin.model is not model:
        twin, durability = copy.copy(agent), Durability(name=agent.name or "agent")
        twin.model = model
        vars(twin).pop(_TWIN, None)
        vars(agent)[_TWIN] = agent, twin, durability
    return twin, durability


def _adopted(agent: Agent[Any, Any]) -> Agent[Any, Any]:
    def guard_server(leaf: Any) -> None:
        if is_mcp(leaf):
            from retinue.tools.mcp_servers import guard

            guard(leaf)

    for toolset in agent.toolsets:
        toolset.apply(guard_server)
    return agent


def _declared(attempt: Attempt) -> Agent[Any, Any]:
    spec, project = attempt.spec, attempt.runtime.project
    functions = []
    for name in spec.tools:
        if name in project.tools:
            functions.append(project.tools[name])
        elif name not in BUILT_IN and name.partition(".")[0] not in attempt.frozen.team.mcp:
            raise project.missing("tool", name, project.tools)
    servers = tuple(server_tools(attempt))  # each attempt has connections of its own
    build = _build.__wrapped__ if servers else _build
    return build(spec.name, spec.instructions, encode(spec.output), tuple(functions), servers)


@lru_cache(maxsize=256)
def _build(name: str, instructions: str, output: bytes, functions: tuple[Any, ...], servers: Any) -> Agent[Any, Any]:
    schema = decode(output)
    agent = Agent(
        name=name,
        instructions=instructions or None,
        output_type=envelope.around_schema(schema),
        tools=functions,
        toolsets=servers,
        retries={"tools": 3, "output": 2},
    )

    @agent.output_validator
    async def fits(answer: Any) -> Any:
        return envelope.check(schema, answer)

    return agent

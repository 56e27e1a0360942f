"""Lets a user's own Agent go on from the turn in which it had to wait, where all of its state is known to us."""

from collections import Counter
from copy import copy
from dataclasses import dataclass, replace
from typing import Any, Self

from pydantic_ai import (
    Agent,
    ApprovalRequiredToolset,
    FilteredToolset,
    FunctionToolset,
    ModelMessage,
    ModelRequest,
    PrefixedToolset,
    RenamedToolset,
    RunContext,
    RunUsage,
)
from pydantic_ai.models import Model
from pydantic_ai.tool_manager import ToolManager

from retinue.agents.pydantic_ai.conversation import SCOPE, Conversation
from retinue.agents.pydantic_ai.media import Prompt
from retinue.definitions import pydantic_ai_internals as internals
from retinue.definitions.existing_agents import is_mcp


@dataclass(frozen=True)
class ToolRetries:
    """What a `ToolManager` carries from one turn into the next: how often the model has got each tool wrong."""

    counts: dict[str, int]
    failed: frozenset[str]
    succeeded: frozenset[str]
    refused: frozenset[str]

    @classmethod
    def of(cls, manager: ToolManager[Any]) -> Self:
        """Those of a manager whose turn is over."""
        names = (manager.failed_tools, manager.succeeded_tools, manager.availability_refused)
        return cls(dict(manager.ctx.retries) if manager.ctx else {}, *map(frozenset, names))

    def restore(self, manager: ToolManager[Any], model: Model) -> None:
        """Makes a new manager look like the one that these were taken from."""
        manager.ctx = RunContext(deps=None, model=model, usage=RunUsage(), retries=dict(self.counts))
        manager.failed_tools, manager.succeeded_tools = set(self.failed), set(self.succeeded)
        manager.availability_refused = set(self.refused)


@dataclass(frozen=True)
class _RunState:
    """A run of an Agent, just before it asks the model."""

    history: list[ModelMessage]
    request: ModelRequest
    usage: RunUsage
    progress: dict[tuple[str, str], Any]
    tool_retries: ToolRetries
    library_calls: Counter[str]
    """The counts that number the calls between tools, such as those of a validator of arguments."""


def can_checkpoint(agent: Agent[Any, Any]) -> bool:
    """Subclasses, capabilities, event handlers and some toolsets may keep state, which only a replay would rebuild."""
    is_plain = type(agent) is Agent and all(map(_is_known_toolset, agent.toolsets))
    return is_plain and not agent.event_stream_handler and not internals.has_own_capabilities(agent)


def _is_known_toolset(toolset: Any) -> bool:
    if type(toolset) in (PrefixedToolset, RenamedToolset, FilteredToolset, ApprovalRequiredToolset):
        return _is_known_toolset(toolset.wrapped)
    return isinstance(toolset, FunctionToolset) or is_mcp(toolset)


async def run_with_checkpoints(
    conversation: Conversation, checkpoint: _RunState | None, agent: Agent[Any, Any], prompt: Prompt, **options: Any
) -> Any:
    """Does what `Agent.run` does, from `checkpoint` if there is one, and saves a checkpoint before each turn."""
    scope = SCOPE.get()
    if checkpoint:
        messages, scope.counts = [*checkpoint.history, _unshared(checkpoint.request)], checkpoint.library_calls.copy()
        options |= {"message_history": messages, "usage": copy(checkpoint.usage)}
    async with agent.iter(prompt, **options) as run:
        node: Any = run.next_node
        if checkpoint:
            # The prompt is in the history already. The run was given it all the same, for `RunContext.prompt`.
            node = await run.next(replace(node, user_prompt=None))
            internals.continue_run(run, checkpoint.progress)
            assert isinstance(agent.model, Model)
            checkpoint.tool_retries.restore(internals.tool_manager(run), agent.model)
        while run.result is None:
            if Agent.is_model_request_node(node) and node.request.parts:
                state = _RunState(
                    history=list(run.all_messages()),
                    request=_unshared(node.request),
                    usage=copy(run.usage),
                    progress=internals.run_progress(run),
                    tool_retries=ToolRetries.of(internals.tool_manager(run)),
                    library_calls=scope.counts.copy(),
                )
                conversation.save_checkpoint(state)
            node = await run.next(node)
    return run.result


def _unshared(request: ModelRequest) -> ModelRequest:
    """The library adds to a request in place as it sends it."""
    return replace(request, parts=list(request.parts))

"""What the gateway could not do for a program. Each warning goes on record, where `explain` finds it."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from retinue.agents.gateway.turns import Turn
from retinue.journal.journal import CallRecord, Journal

_TOOL_IN_TEXT = re.compile(r"^Action ?: ?\S.*\n+Action Input ?:|<tool_call>|<function_calls>", re.MULTILINE)


@dataclass
class Warnings:
    """Each is given once for a task, or once for a conversation."""

    journal: Journal
    announce: Callable[[str], None]

    async def no_request(self) -> None:
        """The program has ended without asking a model."""
        await self._warn(
            "no_request",
            "The program sent no request through the gateway, so its model and tool calls are not on record. It must "
            "take its provider's address from OPENAI_BASE_URL or ANTHROPIC_BASE_URL: remove an address that its code "
            "or its settings give.",
        )

    async def not_resumed(self, opening: Turn) -> None:
        """A recorded conversation was not matched after the program started again."""
        await self._warn(
            f"not_resumed.{opening.key}",
            f"The conversation that began with {opening.key} was not resumed: after the restart, no request had its "
            "instructions and its first message. Calls that may repeat its `once` calls wait for a review.",
        )

    async def rewritten(self, turn: Turn) -> None:
        """The program has dropped turns from its history."""
        await self._warn(
            f"rewritten.{turn.origin.conversation}",
            f"The program rewrote its history after {turn.key}. From there the model saw less than the record holds.",
        )

    async def check_reply(self, turn: Turn) -> None:
        """Looks for a tool call that is written as text."""
        texts = (part.content for part in turn.parts if part.role == "assistant" and isinstance(part.content, str))
        if not turn.calls and any(map(_TOOL_IN_TEXT.search, texts)):
            await self._warn(
                "tools_in_text",
                "The program seems to read tool calls out of the model's text. The gateway cannot see those, so they "
                "need no approval and run again after a restart. Turn on the framework's native tool calling.",
            )

    async def _warn(self, name: str, message: str) -> None:
        async def write(record: CallRecord) -> None:
            record.row.reusable = False
            record.set_result(message)
            record.change.event("task_warned", reasoning=message)
            self.announce(message)

        await self.journal.run(f"warning:{name}", "", write, kind="library", name="warning")

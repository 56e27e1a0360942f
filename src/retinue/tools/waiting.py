"""The built-in tools with which an agent waits for the world outside."""

from typing import Any

from retinue.definitions.signatures import BadInput, parse
from retinue.journal.calls import Calls
from retinue.types.errors import ToolError
from retinue.types.options import Seconds
from retinue.types.waits import MessageWait


class WaitingTools:
    """These need nothing of a team, so a user's own Agent can have them too. A model reads their docstrings."""

    def __init__(self, calls: Calls) -> None:
        self._calls = calls

    async def receive(self, name: str, deadline: str | None = None) -> Any:
        """Waits for the next message of that name that is sent to this run from outside, and returns it.

        Args:
            name: The message's name, exactly as your instructions give it.
            deadline: The longest to wait, like 90s, 4h or 2d. Without it there is no limit.
        """
        asked = {"name": name, "deadline": deadline or None, "otherwise": "No message came before the deadline."}
        try:
            return await self._calls.mailbox.receive(parse(MessageWait, asked, "The call"), keep_silence=True)
        except BadInput as error:
            raise ToolError(str(error)) from None

    async def ask_person(self, question: str, schema: dict[str, Any] | None = None, deadline: str | None = None) -> Any:
        """Asks a person, waits for their answer, and returns it.

        Args:
            question: With all that they need to know: they do not see this conversation.
            schema: A JSON Schema for the answer, like {"type": "boolean"} or {"enum": ["a", "b"]}. Without it, text.
            deadline: The longest to wait, like 90s, 4h or 2d. Without it there is no limit.
        """
        try:
            seconds = parse(Seconds, deadline, "The deadline") if deadline else None
            return await self._calls.mailbox.ask_person(question, schema, seconds)
        except BadInput as error:
            raise ToolError(str(error)) from None

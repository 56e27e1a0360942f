"""The client's method that sends a run a message."""

import uuid

from pydantic import ValidationError

from retinue.client.control import ControlMethods
from retinue.inspection.views import SentMessage
from retinue.storage import mailbox
from retinue.storage.rows import TaskRow
from retinue.storage.store import Transaction
from retinue.types.errors import RetinueError, field_errors
from retinue.types.messages import Notice
from retinue.types.values import to_json


class MessageMethods(ControlMethods):
    """The part of `Client` that sends messages to runs."""

    async def send(
        self, run: str, name: str, value: object = None, *, id: str | None = None, by: str | None = None
    ) -> SentMessage:
        """Sends a message to an open run. It is kept until a task waits for that name, and needs no worker.

        Of the messages with one name and `id`, only the first counts. So a sender that gives an id may safely repeat.
        """
        try:
            message = mailbox.IncomingMessage(name=name, value=to_json(value), id=id, by=self._actor(by).by)
        except ValidationError as error:
            raise RetinueError(f"The message is not valid: {field_errors(error)}") from None
        request_id, deliveries = uuid.uuid4().hex, []

        async def send(tx: Transaction, root: TaskRow) -> Notice | None:
            delivery, notice = await mailbox.send(tx, root, message, self._channel, request_id)
            deliveries.append(delivery)
            return notice

        await self._apply(run, send)
        # After a lost connection the transaction runs again, and may find what its first try has committed.
        return SentMessage(id=message.id or request_id, delivery=deliveries[0])

"""The route that sends a run a message. It is the only one that a token with the role `sender` may use."""

from fastapi import APIRouter, HTTPException, Request

from retinue.console.access import Sender, client_for
from retinue.console.api import Body, RunName
from retinue.inspection.views import SentMessage
from retinue.types.errors import NotFound
from retinue.types.values import Json

router = APIRouter(prefix="/api/runs", tags=["messages"])


class MessageBody(Body):
    """A message to a run."""

    name: str
    """The name that a `wait` or a `receive` gives."""
    value: Json = None
    id: str | int | None = None
    """Of the messages with one name and id, only the first counts."""


@router.post("/{run}/messages", status_code=202)
async def send_message(run: RunName, body: MessageBody, request: Request, user: Sender) -> SentMessage:
    """Sends an open run a message under the token's name. It is kept until a task waits for it."""
    if user.role == "sender" and run == "last":
        raise HTTPException(403, "A sender must name the run by its id.")
    message_id = None if body.id is None else str(body.id)
    try:
        return await client_for(request).send(run, body.name, body.value, id=message_id, by=user.name)
    except NotFound:  # the client's own message may say where a run was archived to
        raise HTTPException(404, f"There is no run {run[:200]!r}.") from None

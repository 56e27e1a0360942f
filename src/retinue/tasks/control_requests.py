"""Carries out a signal or an update that a run's workflow was sent: pause, resume, cancel, review, hint or message."""

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from retinue.settings import Settings
from retinue.storage import control, hints, mailbox, queries, reviews
from retinue.storage.results import ERROR_CHARS
from retinue.storage.rows import TaskRow
from retinue.storage.store import Transaction
from retinue.tasks.launch import check_new_budget
from retinue.types.errors import RetinueError, field_errors
from retinue.types.messages import ControlRequest, Notice
from retinue.types.options import Budget
from retinue.types.values import Json, storable


class _ControlPayload(BaseModel):
    """What the `pause`, `resume` and `cancel` signals may carry."""

    model_config = ConfigDict(extra="forbid")

    key: str | None = None
    by: str | None = Field(default=None, max_length=200)
    reason: str | None = Field(default=None, max_length=100_000)
    budget: Budget | None = None


class _HintPayload(BaseModel):
    """What the `hint` signal carries."""

    model_config = ConfigDict(extra="forbid")

    key: str
    text: str
    by: str | None = Field(default=None, max_length=200)


async def apply_request(tx: Transaction, settings: Settings, request: ControlRequest) -> Notice:
    """Gives the notice that the workflow acts on. A refusal is an answer and not an error, so that it is on record."""
    root = await tx.task(request.root_id)
    try:
        async with tx.connection.transaction():
            notice = await _apply(tx, settings, root, request)
    except (RetinueError, ValidationError) as error:
        if request.channel == "deadline":  # a person was quicker, and the workflow has yet to hear
            return Notice()
        why = str(error) if isinstance(error, RetinueError) else f"It is not valid: {field_errors(error)}"
        await record_refusal(tx, root, request.name, why, request.payload)
        return Notice(refusal=storable(tx.masker.text(why[:ERROR_CHARS])))
    if not notice.run_cancelled:  # that one is still to reach Temporal, as a request to cancel
        await queries.notices.delivered(tx, notice.number)
    return notice


async def record_refusal(tx: Transaction, root: TaskRow, request: str, why: str, payload: Json = None) -> None:
    """Adds an event that says which request was refused, and why."""
    change = tx.change(root)
    sent = None if payload is None else change.snapshot_ref(payload)
    name, error = change.summary(request, 80), change.error_ref("refused", why)
    await tx.apply(change.event("request_refused", request=name, error=error, sent=sent))


async def _apply(tx: Transaction, settings: Settings, root: TaskRow, request: ControlRequest) -> Notice:
    if request.name == "review":
        decision = reviews.Decision.model_validate(request.payload)
        return await reviews.decide(tx, root.run_id, decision, request.channel, request.request_id)
    if request.name == "hint":
        hint = _HintPayload.model_validate(request.payload)
        await hints.tell(tx, root, hint.key, hint.text, control.Actor(hint.by, request.channel), request.request_id)
        return Notice()
    if request.name == "message":
        message = mailbox.IncomingMessage.model_validate(_as_message(request.payload))
        return (await mailbox.send(tx, root, message, request.channel, request.request_id))[1] or Notice()
    if request.name not in ("pause", "resume", "cancel"):
        raise RetinueError(
            f"There is no signal {request.name[:80]!r}. A run takes pause, resume, review, cancel, hint and message."
        )
    given = _ControlPayload.model_validate({} if request.payload is None else request.payload)
    actor = control.Actor(given.by, request.channel, given.reason)
    if request.name == "resume":
        await check_new_budget(tx, settings, root, given.budget)
        return await control.resume(tx, root, given.key, actor, given.budget)
    return await (control.pause if request.name == "pause" else control.cancel)(tx, root, given.key, actor)


def _as_message(payload: Json) -> dict[str, Json]:
    """The signal takes an object, or else the message's name and its value as two arguments."""
    if isinstance(payload, list) and len(payload) == 2:
        return {"name": payload[0], "value": payload[1]}
    if not (isinstance(payload, dict) and "name" in payload):
        raise RetinueError('The signal `message` takes an object like {"name": "reply", "value": "Yes", "id": "17"}.')
    return payload

"""A run's mailbox: messages from outside, and the calls that wait for them.

A message is *held* for the oldest wait that it fits, which a notice then wakes. It is *taken* in the commit that puts
it into that task's journal. All of this happens under the run's lock, so no message goes to two tasks.
"""

from typing import Annotated, Literal, TypeAlias

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from retinue.definitions.schemas import schema_errors
from retinue.storage import queries
from retinue.storage.notices import queue_notice
from retinue.storage.rows import TaskRow
from retinue.storage.store import Transaction
from retinue.types.errors import Conflict, RetinueError
from retinue.types.messages import Notice
from retinue.types.status import OPEN
from retinue.types.values import Json, encode, storable
from retinue.types.waits import message_name

MAX_MESSAGES = 2000
"""For one run. Each adds to its history in Temporal, which has a limit."""
MAX_MESSAGE_BYTES = 2**20

Delivery: TypeAlias = Literal["delivered", "kept", "repeated"]
"""A task was waiting for the message; or none was yet; or its id has been sent before, and nothing changed."""


class IncomingMessage(BaseModel):
    """What the `message` signal takes."""

    model_config = ConfigDict(extra="forbid", defer_build=True, coerce_numbers_to_str=True)

    name: Annotated[str, AfterValidator(message_name)]
    value: Json = None
    id: str | None = Field(default=None, min_length=1, max_length=200)
    by: str | None = Field(default=None, max_length=200)


async def send(
    tx: Transaction, root: TaskRow, message: IncomingMessage, channel: str, request_id: str
) -> tuple[Delivery, Notice | None]:
    """Puts a message on record, and gives the notice that wakes its wait. `request_id` stands in for a missing id."""
    digester = tx.keyring.digester_of(root.definition)
    run_id, name = root.run_id, digester.fingerprint(message.name)
    message = message.model_copy(update={"id": message.id or request_id})
    key = digester.fingerprint(message.name, message.id)
    if await queries.mailbox.has_message(tx, run_id, key):
        return "repeated", None
    await _check(tx, root, message, name)

    change = tx.change(root)
    body = change.store_snapshot(message.model_dump())
    change.event(
        "message_received",
        name=change.summary(message.name),
        key=key,
        message={"snapshot": body, "summary": change.summary(message.value)},
        by=message.by and storable(message.by),
        channel=channel,
    )
    await tx.apply(change)
    await queries.mailbox.add_message(tx, run_id, key, name, body)
    notice = await hand_out(tx, run_id, name)
    return "delivered" if notice else "kept", notice


async def _check(tx: Transaction, root: TaskRow, message: IncomingMessage, name: str) -> None:
    if root.status not in OPEN:
        raise Conflict(f"Run {root.run_id} has already ended ({root.status}), so it takes no message.")
    if (size := len(encode(message.value))) > MAX_MESSAGE_BYTES:
        raise RetinueError(f"A message of {size:,} bytes is over the limit of 1 MiB. Send a path or a URL to it.")
    if await queries.mailbox.message_count(tx, root.run_id) >= MAX_MESSAGES:
        raise Conflict(
            f"Run {root.run_id} has had the {MAX_MESSAGES:,} messages that a run takes. Go on in a new run of a thread."
        )
    waits = await queries.mailbox.unserved_waits(tx, root.run_id, name)
    subjects = await tx.snapshot_values(wait.subject for wait in waits)
    problems = [_misfit(subject, message.value) for subject in subjects.values()]
    if problems and all(problems):
        raise RetinueError(f"The message does not fit what the run waits for: {problems[0]}")


def _misfit(subject: dict[str, Json], value: Json) -> str | None:
    return schema_errors(subject["schema"], value) if subject["schema"] else None


async def hand_out(tx: Transaction, run_id: str, name: str, *, awake: str | None = None) -> Notice | None:
    """Holds each free message of that name for the oldest wait that it fits, and queues the notice that wakes those.

    `awake` is the id of a wait whose attempt is running, and needs no notice.
    """
    if not await queries.mailbox.free_messages(tx, run_id, name, 1):
        return None
    waits = await queries.mailbox.unserved_waits(tx, run_id, name)
    subjects = await tx.snapshot_values(wait.subject for wait in waits)
    has_schemas = any(subject["schema"] for subject in subjects.values())
    woken = []
    for message in await queries.mailbox.free_messages(tx, run_id, name, None if has_schemas else len(waits)):
        if not waits:
            break
        value = (await tx.snapshot_value(message.body))["value"] if has_schemas else None
        if wait := next((wait for wait in waits if not _misfit(subjects[wait.subject], value)), None):
            waits.remove(wait)
            await queries.mailbox.hold(tx, run_id, message.key, wait.wait_id)
            woken += [wait.wait_id] * (wait.wait_id != awake)
    return await queue_notice(tx, run_id, Notice(decided=woken)) if woken else None


async def release_held(tx: Transaction, run_id: str) -> None:
    """Hands on the messages that were held for tasks which have ended without taking them."""
    for name in set(await queries.mailbox.release(tx, run_id)):
        await hand_out(tx, run_id, name)


async def restore(tx: Transaction, run_id: str) -> None:
    """Fills an imported run's mailbox from its events, so that a rerun finds the messages that nobody took."""
    events = [(event.event_type, tx.event_body(event)[1]) for event in await queries.mailbox.events(tx, run_id)]
    taken = {payload.get("message_key") for _, payload in events}
    for event_type, payload in events:
        if event_type == "message_received":
            key, body = payload["key"], payload["message"]["snapshot"]
            name = tx.keyring.digester_of(key).fingerprint((await tx.snapshot_value(body))["name"])
            await queries.mailbox.add_message(tx, run_id, key, name, body, key in taken)

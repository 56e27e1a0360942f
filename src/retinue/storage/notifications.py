"""Puts what people are to be told into the outbox, in the transaction that makes it true."""

from retinue.storage import queries
from retinue.storage.store import Transaction
from retinue.types.notifications import NotificationType
from retinue.types.trials import EVAL_PREFIX
from retinue.types.values import Json, encode


async def queue_notification(
    tx: Transaction, run_id: str, about: NotificationType, *, review_id: str | None = None, **details: Json
) -> None:
    """Queues it whether or not this process knows a receiver, since the workers' settings decide that.

    `details` must hold none of the run's content: they are not encrypted, and may end up in a chat room.
    """
    run = await queries.runs.get(tx, run_id)
    assert run
    if run.team.startswith(EVAL_PREFIX):  # a trial that fails is a finding, and no incident
        return
    details |= {"team": run.team, "revision": run.revision, "schedule": run.schedule, "labels": run.labels}
    await queries.notifications.add(tx, run_id, run.task_queue, about, encode(details).decode(), review_id)

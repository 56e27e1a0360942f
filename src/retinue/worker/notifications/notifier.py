"""A worker's part in the outbox: gives each notification its receivers, and sends it until each has taken it."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterator
from datetime import datetime, timedelta
from functools import partial

from retinue.settings import Settings
from retinue.storage import queries
from retinue.storage.labels import mask_labels, read_labels
from retinue.storage.queries.notifications import NotificationRow
from retinue.storage.rows import ReviewRow
from retinue.storage.store import Store, Transaction
from retinue.types.errors import RetinueError
from retinue.types.notifications import ReceiverConfig
from retinue.types.status import EventType
from retinue.types.values import Json, decode
from retinue.worker.maintenance import every
from retinue.worker.notifications import wording
from retinue.worker.notifications.receivers import SEND_SECONDS, Receiver

log = logging.getLogger("retinue")

_CLAIM_SECONDS = SEND_SECONDS + 5
"""If a worker dies while it sends, another tries after this long."""

_LONGEST_PAUSE = 300


class Notifier:
    """Every worker has one. Each receiver is served by itself, so one that hangs holds up no other."""

    def __init__(self, settings: Settings, store: Store, task_queue: str) -> None:
        self._settings, self._store, self._queue = settings, store, task_queue
        self._receivers = [Receiver(name, config) for name, config in settings.config.receivers.items()]
        self._sending = {receiver.name: asyncio.Lock() for receiver in self._receivers}

    async def run(self) -> None:
        """Serves the outbox until it is cancelled."""
        if not self._receivers:
            return await every(300, self._drop_unwanted_notifications)
        senders = (every(0.5, self._sender(receiver)) for receiver in self._receivers)
        await asyncio.gather(every(0.5, self._address_notifications), *senders)
        return None

    async def flush(self) -> None:
        """Sends what is due. A worker that served just one run stops right after that run has failed."""
        if self._receivers:
            await self._address_notifications()
            await asyncio.gather(*(self._sender(receiver)() for receiver in self._receivers))

    async def _drop_unwanted_notifications(self) -> None:
        await queries.notifications.sweep(self._store, self._queue)

    async def _address_notifications(self) -> None:
        while rows := await queries.notifications.unaddressed(self._store, self._queue):
            for row in rows:
                review = await self._open_review(row)
                copies = list(self._copies(row, review)) if review or not row.review_id else []
                names, types, due = zip(*copies, strict=True) if copies else ((), (), ())
                await queries.notifications.address(self._store, row.notification_id, names, types, due)

    def _copies(self, row: NotificationRow, review: ReviewRow | None) -> Iterator[tuple[str, str, datetime]]:
        """Who gets it, as what, and when. A review's reminder is queued now, to be sent later."""
        details = decode(row.details)
        labels = read_labels(self._store.keyring, details["labels"])
        for receiver in self._receivers:
            if receiver.config.follows(details["team"], labels):
                if row.type in receiver.config.on:
                    yield receiver.name, row.type, row.created_at
                if review and review.deadline_at and "deadline" in receiver.config.on:
                    yield receiver.name, "deadline", _reminder(receiver.config, review.opened_at, review.deadline_at)

    async def _open_review(self, row: NotificationRow) -> ReviewRow | None:
        review = await queries.reviews.get(self._store, row.review_id) if row.review_id else None
        return review if review and review.decision is None else None

    def _sender(self, receiver: Receiver) -> Callable[[], Awaitable[None]]:
        async def send_notifications() -> None:
            claim = partial(queries.notifications.claim, self._store, self._queue, receiver.name, _CLAIM_SECONDS)
            async with self._sending[receiver.name]:  # so that `flush` waits for a request in flight
                while (row := await claim()) and await self._try(receiver, row):
                    pass

        return send_notifications

    async def _try(self, receiver: Receiver, row: NotificationRow) -> bool:
        """Makes one try, and returns whether the row has left the outbox."""
        try:
            notification = await self._compose(row)
            was_sent = notification and await receiver.send(notification)
        except RetinueError as error:
            reason = self._store.masker.text(str(error))[:500]
            await self._store.transact(row.run_id, lambda tx: _postpone(tx, receiver.name, row, reason))
            if reason != row.error:
                log.warning("A notification to %s failed, and will be tried again. %s", receiver.name, reason)
            return False

        async def remove(tx: Transaction) -> None:
            if await queries.notifications.remove(tx, row.notification_id) and was_sent:
                await _record(tx, "notification_sent", receiver.name, row, tries=row.tries)

        await self._store.transact(row.run_id, remove)
        return True

    async def _compose(self, row: NotificationRow) -> wording.Notification | None:
        """None for a review that has closed, since nobody can act on it."""
        details = decode(row.details)
        details["labels"] = mask_labels(self._store.masker, read_labels(self._store.keyring, details["labels"]))
        if not row.review_id:
            return wording.about_run(self._settings, row, details)
        if review := await self._open_review(row):
            details["task_key"] = (await self._store.task(review.task_id)).key
            return wording.about_review(self._settings, row, details, review)
        return None


def _reminder(config: ReceiverConfig, opened: datetime, deadline: datetime) -> datetime:
    asked = timedelta(seconds=config.before_deadline or 0)
    return deadline - (asked if timedelta() < asked < deadline - opened else (deadline - opened) / 4)


async def _postpone(tx: Transaction, receiver: str, row: NotificationRow, reason: str) -> None:
    await queries.notifications.postpone(tx, row.notification_id, reason, min(2 ** min(row.tries, 16), _LONGEST_PAUSE))
    if row.error is None:
        await _record(tx, "notification_failed", receiver, row, reason=reason)


async def _record(tx: Transaction, event: EventType, receiver: str, row: NotificationRow, **payload: Json) -> None:
    run = await queries.runs.get(tx, row.run_id)
    if run and not run.forgotten_at:
        about = {"receiver": receiver, "type": row.type, "id": row.notification_id, "review_id": row.review_id}
        await tx.apply(tx.change(await tx.task(run.root_id)).event(event, **about, **payload))

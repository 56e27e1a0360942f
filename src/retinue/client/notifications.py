"""The client's methods that look after the receivers of notifications."""

import asyncio
from datetime import datetime

from retinue.client.base import BaseClient
from retinue.inspection.views import View
from retinue.storage import queries
from retinue.types.errors import NotFound, RetinueError, suggest
from retinue.types.values import storable


class ReceiverView(View):
    """A receiver of notifications, and what it has yet to take."""

    name: str
    on: list[str]
    """What it is told of. Empty if `retinue.yaml` no longer has it."""
    waiting: int = 0
    oldest: datetime | None = None
    error: str | None = None
    """Why the last try failed."""


class NotificationMethods(BaseClient):
    """The part of `Client` that shows, tries and empties the receivers in `retinue.yaml`."""

    async def receivers(self) -> list[ReceiverView]:
        """The receivers, and any former ones for which notifications still wait."""
        views = {name: ReceiverView(name=name, on=[*one.on]) for name, one in self._settings.config.receivers.items()}
        for row in await queries.notifications.waiting(await self._store(), self._settings.task_queue):
            view = views.setdefault(row.receiver, ReceiverView(name=row.receiver, on=[]))
            view.waiting, view.oldest, view.error = row.waiting, row.oldest, row.error
        return list(views.values())

    async def test_receivers(self, name: str | None = None) -> dict[str, str | None]:
        """Sends a test to one receiver or to all, from this process. Gives each one's error, or None if it took it."""
        from retinue.worker.notifications.receivers import Receiver
        from retinue.worker.notifications.wording import trial

        known = self._settings.config.receivers
        if name is not None and name not in known:
            raise _unknown(name, list(known))

        async def error_of(name: str) -> str | None:
            try:
                was_sent = await Receiver(name, known[name]).send(trial(self._settings))
            except RetinueError as error:
                return self._unopened_store.masker.text(str(error))
            return None if was_sent else "Its address is blank, which turns it off."

        names = [name] if name else list(known)
        return dict(zip(names, await asyncio.gather(*map(error_of, names)), strict=True))

    async def drop_notifications(self, receiver: str) -> int:
        """Gives up the notifications that wait for a receiver, and returns how many there were."""
        if receiver not in (names := [view.name for view in await self.receivers()]):
            raise _unknown(receiver, names)
        return await queries.notifications.drop(await self._store(), self._settings.task_queue, storable(receiver))


def _unknown(name: str, known: list[str]) -> NotFound:
    return NotFound(f"retinue.yaml has no receiver {name!r} under `notifications`.{suggest(name, known)}")

"""Sends one notification to one receiver. An address is a secret, so no error repeats it."""

import asyncio
import base64
from typing import TYPE_CHECKING

from retinue.definitions.config_file import expand
from retinue.storage.rows import now
from retinue.types.errors import RetinueError
from retinue.types.notifications import ReceiverConfig
from retinue.types.values import encode
from retinue.worker.notifications.wording import Notification

if TYPE_CHECKING:
    from apprise import Apprise

SEND_SECONDS = 15
"""How long a receiver may take."""

_SHORTEST_SECRET = 24
"""In bytes, as Standard Webhooks asks."""


class Receiver:
    """An entry under `notifications`. Its variables are read at each use, so a missing one only fails the try."""

    def __init__(self, name: str, config: ReceiverConfig) -> None:
        self.name, self.config = name, config

    def check(self) -> None:
        """Raises `RetinueError` if its address or its secret cannot be used."""
        if address := self._address():
            self._apprise(address) if self.config.webhook is None else self._check_webhook(address)

    async def send(self, notification: Notification) -> bool:
        """Raises `RetinueError` unless the receiver takes it. False if a blank address has turned the receiver off."""
        if not (address := self._address()):
            return False
        try:
            async with asyncio.timeout(SEND_SECONDS):
                await (self._notify if self.config.webhook is None else self._post)(address, notification)
        except TimeoutError:
            raise RetinueError(f"It did not answer within {SEND_SECONDS} s.") from None
        return True

    def _address(self) -> str:
        return expand(self.config.webhook or self.config.apprise or "", where="Its address").strip()

    def _check_webhook(self, address: str) -> None:
        if not address.lower().startswith(("http://", "https://")):
            raise RetinueError("A webhook's address starts with https:// or http://. For others, write `apprise`.")
        self._keys()

    def _keys(self) -> list[bytes]:
        if self.config.secret is None:
            return []
        secrets = expand(self.config.secret, where="Its secret").split(",")
        try:
            keys = [base64.b64decode(secret.strip().removeprefix("whsec_"), validate=True) for secret in secrets]
        except ValueError:
            keys = [b""]
        if min(map(len, keys)) < _SHORTEST_SECRET:
            raise RetinueError(
                f"Its secret should be {_SHORTEST_SECRET} random bytes or more, in base64. "
                "`openssl rand -base64 32` makes one."
            )
        return keys

    async def _post(self, address: str, notification: Notification) -> None:
        import httpx2
        from standardwebhooks.webhooks import Webhook

        self._check_webhook(address)
        body, time = encode(notification.fields), now()
        headers = {
            "content-type": "application/json",
            "webhook-id": notification.id,
            "webhook-timestamp": str(int(time.timestamp())),
        }
        if keys := self._keys():
            headers["webhook-signature"] = " ".join(Webhook(key).sign(notification.id, time, body) for key in keys)
        try:
            async with (
                httpx2.AsyncClient(timeout=None) as http,
                http.stream("POST", address, content=body, headers=headers) as answer,  # its body is never read
            ):
                if not answer.is_success:
                    raise RetinueError(f"It answered {answer.status_code}.")
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            raise RetinueError(f"It could not be reached ({type(error).__name__}).") from None

    @staticmethod
    def _apprise(address: str) -> "Apprise":
        from apprise import Apprise, AppriseAsset

        service = Apprise(asset=AppriseAsset(app_id="Retinue", app_desc="Retinue"))
        if not service.add(address):
            raise RetinueError("Apprise does not know its URL. Write it like slack://A/B/C or mailtos://USER:KEY@HOST.")
        return service

    async def _notify(self, address: str, notification: Notification) -> None:
        service = await asyncio.to_thread(self._apprise, address)  # the first call imports a hundred plugins
        body = notification.text.partition("\n")[2]  # the first line is the title
        result = await service.async_notify(body, notification.title, body_format="text", timeout=SEND_SECONDS)
        if not result:
            reason = next((entry.message for entry in result.logs()), "Apprise gave no reason.")
            raise RetinueError(reason.replace(address, "its URL"))

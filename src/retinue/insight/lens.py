"""Reads snapshots for showing: masked, unless they are to be revealed."""

from collections.abc import Iterable

from retinue.audit.store import Reader
from retinue.model.values import Json, decode


class Lens:
    def __init__(self, reader: Reader, *, reveal: bool = False) -> None:
        self.reader = reader
        self.reveal = reveal
        self._bodies: dict[str, bytes] = {}
        self._shown: dict[str, Json] = {}

    async def load(self, digests: Iterable[str | None]) -> None:
        self._bodies |= await self.reader.bodies(name for name in digests if name not in self._bodies)

    def true(self, name: str | None) -> Json:
        """None for a snapshot that was not loaded, or was forgotten."""
        return decode(self._bodies[name]) if name in self._bodies else None

    def mask(self, value: Json) -> Json:
        return value if self.reveal else self.reader.masker.value(value)

    def __call__(self, name: str | None) -> Json:
        if name and name not in self._shown:
            self._shown[name] = self.mask(self.true(name))
        return self._shown.get(name or "")

    def message(self, error: str | None) -> str | None:
        return str(self(error)["message"]) if self(error) else None

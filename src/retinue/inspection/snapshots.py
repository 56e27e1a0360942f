"""Reads snapshots for showing: masked, unless they are to be revealed."""

from collections.abc import Iterable
from typing import Any

from retinue.inspection.matching import Hit, Needle
from retinue.storage.store import Reader
from retinue.types.values import Json, decode


class SnapshotReader:
    def __init__(self, reader: Reader, *, reveal: bool = False) -> None:
        self.reader = reader
        self.reveal = reveal
        self._blind = False
        self._bodies: dict[str, bytes] = {}
        self._values: dict[str, Json] = {}
        self._shown: dict[str, Json] = {}

    def of(self, run: Any) -> "SnapshotReader":
        """For a forgotten run, a lens that loads nothing: another run may keep a snapshot that was also this one's."""
        if not run["forgotten_at"]:
            return self
        blind = SnapshotReader(self.reader)
        blind._blind = True
        return blind

    async def load(self, digests: Iterable[str | None]) -> None:
        if not self._blind:
            self._bodies |= await self.reader.snapshot_bytes(name for name in digests if name not in self._bodies)

    def raw(self, name: str | None) -> bytes | None:
        """An artifact's content, which is not JSON."""
        return self._bodies.get(name or "")

    def true(self, name: str | None) -> Json:
        """None for a snapshot that was not loaded, or was forgotten."""
        if name in self._bodies and name not in self._values:
            self._values[name] = decode(self._bodies[name])
        return self._values.get(name or "")

    def mask(self, value: Json) -> Json:
        return value if self.reveal else self.reader.masker.value(value)

    def find(self, needle: Needle, value: Json) -> Hit | None:
        """Only in what would be shown of the value, or a search would confirm a guess at what is masked."""
        hit = needle.find(value)
        return needle.find(self.mask(value)) if hit and not self.reveal else hit

    def __call__(self, name: str | None) -> Json:
        if name and name not in self._shown:
            self._shown[name] = self.mask(self.true(name))
        return self._shown.get(name or "")

    def message(self, error: str | None) -> str | None:
        return str(self(error)["message"]) if self(error) else None

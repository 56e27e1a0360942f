"""Keeps the values that all items of a pipeline share, such as the run's input, so that they are read once."""

from collections import OrderedDict

from retinue.storage.store import Reader
from retinue.types.values import Json, decode

_ROOM_BYTES = 8 * 2**20
"""Of JSON. The value used last is kept whatever its size."""


class SharedValues:
    """A cache of decoded snapshots, which never change. Expressions cannot alter what they are given."""

    def __init__(self) -> None:
        self._held: OrderedDict[str, tuple[Json, int]] = OrderedDict()
        self._size = 0

    async def read(self, reader: Reader, digests: list[str | None]) -> dict[str | None, Json]:
        """As `Reader.snapshot_values`."""
        found = {name: self._held[name] for name in digests if name and name in self._held}
        bodies = await reader.snapshot_bytes(name for name in digests if name not in found)
        found |= {name: (decode(body), len(body)) for name, body in bodies.items()}
        for name, entry in found.items():
            self._size += 0 if name in self._held else entry[1]
            self._held[name] = entry
            self._held.move_to_end(name)
        while self._size > _ROOM_BYTES and len(self._held) > max(len(found), 1):
            self._size -= self._held.popitem(last=False)[1][1]
        return {name: value for name, (value, _) in found.items()}

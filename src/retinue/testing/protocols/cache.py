"""A provider's cache of the beginnings of requests."""

import hashlib
import json
import time
from collections.abc import Iterable

from retinue.types.values import Json


class PromptCache:
    """Knows which prefixes are cached, and until when."""

    def __init__(self) -> None:
        self._entries: dict[bytes, tuple[float, float]] = {}

    def write(self, prefix: bytes, seconds: float = 300) -> None:
        """Keeps a prefix until it has not been used for that long."""
        self._entries[prefix] = time.monotonic(), seconds

    def read(self, prefix: bytes) -> bool:
        """Whether it is cached. If so, its time starts again."""
        used_at, seconds = self._entries.get(prefix, (0, -1))
        if is_cached := time.monotonic() - used_at <= seconds:
            self.write(prefix, seconds)
        return is_cached


def prefixes(start: Json, blocks: Iterable[Json]) -> list[bytes]:
    """For each block, a digest of all up to and with it. The order of keys counts, as it does for a model."""
    running, digests = hashlib.sha256(json.dumps(start).encode()), []
    for block in blocks:
        running.update(json.dumps(block).encode())
        digests.append(running.digest())
    return digests

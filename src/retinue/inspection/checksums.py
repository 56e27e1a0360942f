"""The plain SHA-256 of stored content, which people compare with their own files."""

from collections.abc import Collection

from cachetools import LRUCache

from retinue.storage.digests import key_id_in
from retinue.storage.store import Reader
from retinue.storage.versions import content_batches
from retinue.types.values import digest

_KNOWN: LRUCache[str, str] = LRUCache(10_000)
"""By keyed digest, so that a page that is polled does not read its files each time."""


async def checksums(reader: Reader, digests: Collection[str]) -> dict[str, str]:
    """By each snapshot's digest. That is the checksum itself, unless it is keyed."""
    found = {name: _KNOWN.get(name) if key_id_in(name) else name for name in digests}
    async for batch in content_batches(reader, [name for name, checksum in found.items() if checksum is None]):
        for name, body in batch.items():
            found[name] = _KNOWN[name] = digest(body)
    return {name: checksum for name, checksum in found.items() if checksum}

"""Reads snapshots in order to show them: masked, unless the caller has asked to reveal them."""

from collections.abc import Iterable, Mapping

from retinue.inspection.matching import Hit, Needle
from retinue.storage.labels import mask_labels, matching_entries, read_labels
from retinue.storage.masking import Masker
from retinue.storage.rows import RunRow
from retinue.storage.store import Reader
from retinue.types.content import strict_text
from retinue.types.errors import RetinueError
from retinue.types.values import Json, decode


class CannotMask(RetinueError):
    """The content is not text, so it can be shown only by revealing it."""


def mask_artifact(masker: Masker, content: bytes) -> bytes:
    """An artifact's text, masked. Raises `CannotMask` for any other content."""
    if (text := strict_text(content)) is None:
        raise CannotMask("This artifact is not text, so it cannot be masked. An operator can reveal it.")
    return str(masker.value(text)).encode()


class SnapshotReader:
    """A cache of snapshots for one request. `load` fetches them in a batch, and the other methods read the cache."""

    def __init__(self, reader: Reader, *, reveal: bool = False, forgotten: bool = False) -> None:
        self.reader = reader
        self.reveal = reveal
        self._forgotten = forgotten
        self._bodies: dict[str, bytes] = {}
        self._unmasked: dict[str, Json] = {}
        self._shown: dict[str, Json] = {}

    def for_run(self, run: RunRow) -> "SnapshotReader":
        """This reader, or for a forgotten run one that loads nothing.

        A forgotten run's snapshot may still exist, because another run has the same content.
        """
        return SnapshotReader(self.reader, forgotten=True) if run.forgotten_at else self

    async def load(self, digests: Iterable[str | None]) -> None:
        """Fetches those of the snapshots that are not in the cache yet."""
        if not self._forgotten:
            self._bodies |= await self.reader.snapshot_bytes(name for name in digests if name not in self._bodies)

    def raw(self, digest: str | None) -> bytes | None:
        """A snapshot's bytes. Use this for an artifact's content, which is not JSON."""
        return self._bodies.get(digest or "")

    def unmasked(self, digest: str | None) -> Json:
        """A snapshot's value as it is stored, or None if it was not loaded or was forgotten."""
        if digest in self._bodies and digest not in self._unmasked:
            self._unmasked[digest] = decode(self._bodies[digest])
        return self._unmasked.get(digest or "")

    def shown(self, digest: str | None) -> Json:
        """A snapshot's value as the caller may see it."""
        if digest and digest not in self._shown:
            self._shown[digest] = self.mask(self.unmasked(digest))
        return self._shown.get(digest or "")

    def error_message(self, digest: str | None) -> str | None:
        """The message in an error's snapshot, as the caller may see it."""
        return str(error["message"]) if (error := self.shown(digest)) else None

    def mask(self, value: Json) -> Json:
        """Any value as the caller may see it."""
        return value if self.reveal else self.reader.masker.value(value)

    def labels(self, entries: Iterable[str]) -> dict[str, str]:
        """A run's stored labels as the caller may see them."""
        labels = read_labels(self.reader.keyring, entries)
        return labels if self.reveal else mask_labels(self.reader.masker, labels)

    def label_filter(self, wanted: Mapping[str, list[str]]) -> list[str] | None:
        """The stored entries that a query is to look for. Like a search, it must not confirm a guess at a secret."""
        for name, values in wanted.items() if not self.reveal else ():
            if any(mask_labels(self.reader.masker, {name: value}) != {name: value} for value in values):
                raise RetinueError(f"That value of the label {name} is masked, so filtering by it needs --reveal.")
        return matching_entries(self.reader.keyring, wanted)

    def find(self, needle: Needle, value: Json) -> Hit | None:
        """Searches only what the caller may see of the value. Otherwise a search would confirm a guess at a secret."""
        hit = needle.find(value)
        return needle.find(self.mask(value)) if hit and not self.reveal else hit

"""Names that are content: an artifact's, and whatever a read that found none had asked for, such as a file's path.

With a key, such a name is stored as a snapshot, and its column holds a reference to that. The reference does not
change when the snapshot is encrypted anew, so the seal over the column survives an import.
"""

from retinue.storage.keyring import Keyring

PREFIX = "*snapshot:"
"""A reference is this and a digest. No artifact's name has a `*`."""


def snapshot_of(stored: str) -> str | None:
    """The digest of the snapshot that a column's value refers to, or None if the value is the name itself."""
    return stored.removeprefix(PREFIX) if stored.startswith(PREFIX) else None


def stored_forms(keyring: Keyring, name: str) -> list[str]:
    """All that a column may hold for that name, to look it up by."""
    references = [PREFIX + digester.digest(name.encode()) for digester in keyring.digesters()]
    return references if snapshot_of(name) else [name, *references]

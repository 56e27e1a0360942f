"""Names that are content. A read that finds no artifact has for its name whatever was asked for, such as a file's path.

With a key set, such a name is stored as a snapshot, and its column holds a reference to that. The reference is the
same under any key, so the seal over the column survives an import.
"""

PREFIX = "*snapshot:"
"""A reference is this and a digest. No artifact's name has a `*`."""


def snapshot_of(stored: str) -> str | None:
    """The digest of the snapshot that a column's value refers to, or None if the value is the name itself."""
    return stored.removeprefix(PREFIX) if stored.startswith(PREFIX) else None

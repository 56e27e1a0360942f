"""Long lists, cut short for a message."""

from collections.abc import Iterable


def first_few(names: Iterable[str], most: int = 8) -> str:
    """The first `most` different names, in their order, and `…` if there are more."""
    distinct = list(dict.fromkeys(names))
    return ", ".join(distinct[:most]) + ", …" * (len(distinct) > most)


def listed(paths: Iterable[str], most: int = 10) -> str:
    """The first few paths in sorted order, and how many more there are."""
    names = sorted(paths)
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")

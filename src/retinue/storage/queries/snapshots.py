"""Snapshots: values stored once, under the digest of their bytes."""

from collections.abc import Sequence
from dataclasses import dataclass

from retinue.storage.query import Executor, query


@dataclass(kw_only=True)
class SnapshotRow:
    """A snapshot as it is stored. With a `key_id`, `body` is encrypted."""

    digest: str
    key_id: str | None
    body: bytes


@query
async def get(db: Executor, digests: Sequence[str]) -> list[SnapshotRow]:
    """Those of the snapshots that exist."""


@dataclass(kw_only=True)
class PlainSize:
    """How many bytes a snapshot has before encryption."""

    digest: str
    size: int


@query
async def sizes(db: Executor, digests: Sequence[str]) -> list[PlainSize]:
    """The sizes of those of the snapshots that exist."""


@query
async def store(
    db: Executor,
    run_ids: Sequence[str],
    digests: Sequence[str],
    key_id: str | None,
    sizes: Sequence[int],
    bodies: Sequence[bytes | None],
) -> None:
    """Stores each body, and has the run at the same index retain it. None stands for a body that is already stored."""

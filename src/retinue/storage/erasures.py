"""What became of runs that were archived or forgotten."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from retinue.storage.store import Reader, Transaction
from retinue.types.values import decode, encode, storable

Action = Literal["archive", "forget"]


@dataclass(frozen=True)
class Erasure:
    action: Action
    erased_at: datetime
    trace_id: str
    """Tells the run from others that had its id."""
    path: str | None


async def record_erasure(
    tx: Transaction, run_id: str, action: Action, seal: str, *, trace_id: str, path: str | None = None
) -> None:
    await tx.fetch("erasing.record", run_id, action, seal, encode({"trace_id": trace_id, "path": path}).decode())


async def erasures_of(reader: Reader, run_id: str) -> list[Erasure]:
    """The newest first."""
    found = []
    for row in await reader.fetch("erasing.of_run", storable(run_id)):
        detail = decode(row["detail"] or "{}")
        found.append(Erasure(row["action"], row["erased_at"], detail.get("trace_id", ""), detail.get("path")))
    return found


async def whereabouts(reader: Reader, run_id: str) -> str | None:
    """For an id that names no run: where that run went, if it was archived."""
    for erasure in await erasures_of(reader, run_id):
        if erasure.action == "archive":
            return (
                f"Run {run_id} was archived on {erasure.erased_at:%Y-%m-%d} to {erasure.path}. "
                "`retinue import` with that file brings it back."
            )
    return None

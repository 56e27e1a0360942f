"""The hash chain of a task's events, format 1.

An event's hash covers the hash before it, its place, the task's status and its metadata. The body (reasoning and
payload) enters only as a salted digest, so it can be erased and the chain still holds.
"""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from retinue.types.values import digest, encode

VERSION = 1

_METADATA = (
    "version", "event_id", "run_id", "trace_id", "task_id", "parent_task_id", "task_key", "agent", "attempt",
    "event_type", "timestamp", "body_digest",
)  # fmt: skip


def stamp(moment: datetime) -> str:
    """Writes a time in the one form in which it is hashed: UTC, to the microsecond."""
    return moment.astimezone(UTC).isoformat(timespec="microseconds")


def body_digest(salt: str, reasoning: str | None, payload: str) -> str:
    """Returns the salted digest of an event's body. `payload` must be the JSON text exactly as it is stored."""
    return digest(encode([salt, reasoning, payload]))


def entry(event: Mapping[str, Any]) -> str:
    """Returns the digest of an event's metadata. Its `timestamp` must be text, as `stamp` writes it."""
    return digest(encode([event[field] for field in _METADATA]))


def link(previous: str, seq: int, status: str, entry_digest: str) -> str:
    """Returns an event's hash, given the hash before it. The SQL function `retinue.apply` computes the same."""
    return digest(f"{previous}:{seq}:{status}:{entry_digest}".encode())

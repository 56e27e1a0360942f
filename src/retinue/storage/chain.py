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
    return moment.astimezone(UTC).isoformat(timespec="microseconds")


def body_digest(salt: str, reasoning: str | None, payload: str) -> str:
    """`payload` is the JSON text exactly as stored."""
    return digest(encode([salt, reasoning, payload]))


def entry(event: Mapping[str, Any]) -> str:
    """The digest of an event's metadata, with `timestamp` as `stamp` writes it."""
    return digest(encode([event[field] for field in _METADATA]))


def link(previous: str, seq: int, status: str, entry_digest: str) -> str:
    """The event's hash. The database computes the same in `retinue.apply`, where it holds the task's lock."""
    return digest(f"{previous}:{seq}:{status}:{entry_digest}".encode())

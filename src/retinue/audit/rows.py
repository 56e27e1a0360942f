"""Rows of the record as the engine reads and writes them. The first migration describes the columns."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from datetime import UTC, datetime
from functools import cache
from typing import Any, Self

from retinue.model.status import CallKind, Effect, Status


def now() -> datetime:
    return datetime.now(UTC)


@cache
def _columns(row_type: type) -> tuple[str, ...]:
    return tuple(column.name for column in fields(row_type))


class _Row:
    @classmethod
    def of(cls, record: Mapping[str, Any] | Any) -> Self:
        return cls(**{name: record[name] for name in _columns(cls)})  # type: ignore[arg-type]


@dataclass(kw_only=True)
class TaskRow(_Row):
    task_id: str
    run_id: str
    root_id: str
    parent_id: str | None
    trace_id: str
    revision: int
    depth: int
    key: str
    agent: str
    kind: str
    identity: str
    definition: str
    version: str
    input: str
    step: str | None = None
    options: str | None = None
    model: str = ""
    status: Status = "pending"
    output: str | None = None
    error: str | None = None
    error_type: str | None = None
    reasoning: str | None = None
    confidence: float | None = None
    review: str | None = None
    attempt: int = 0
    retry_count: int = 0
    max_retries: int = 0
    stalls: int = 0
    pause_requested: bool = False
    out_of_budget: bool = False
    budget_tokens: int | None = None
    budget_usd: float | None = None
    reused_from: str | None = None
    seq: int = 0
    head: str = ""


@dataclass(kw_only=True)
class CallRow(_Row):
    position: str
    kind: CallKind
    name: str
    basis: str = ""
    attempt: int = 0
    effect: Effect | None = None
    arguments: str | None = None
    result: str | None = None
    format: str = "json"
    reasoning: str | None = None
    replay: bool = True
    heritable: bool = True
    input_tokens: int = 0
    output_tokens: int = 0
    usd: float | None = None
    started_at: datetime = field(default_factory=now)
    ended_at: datetime = field(default_factory=now)

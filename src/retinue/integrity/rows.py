"""The rows of one run, as they are verified, exported and imported. These are version 1 of the export format.

Fields are the columns of the same name. A field may be added if it has a default; anything else is a new version.
"""

from typing import Annotated, Literal, TypeAlias

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field


class Line(BaseModel):
    model_config = ConfigDict(defer_build=True, ser_json_inf_nan="constants")


class Run(Line):
    type: Literal["run"] = "run"
    run_id: str
    trace_id: str
    lineage: str
    team: str
    root_id: str
    forked_from: str | None
    schedule: str | None
    task_queue: str
    budget_tokens: int | None
    budget_usd: float | None
    input_tokens: int
    output_tokens: int
    usd: float
    created_at: AwareDatetime
    forgotten_at: AwareDatetime | None


class Execution(Line):
    type: Literal["execution"] = "execution"
    temporal_run_id: str
    run_id: str
    root_id: str
    workflow_id: str
    started_at: AwareDatetime


class Task(Line):
    type: Literal["task"] = "task"
    task_id: str
    n: int
    run_id: str
    root_id: str
    parent_id: str | None
    revision: int
    depth: int
    key: str
    agent: str
    kind: str
    step: str | None
    identity: str
    definition: str
    version: str
    options: str | None
    model: str
    status: str
    input: str
    output: str | None
    error: str | None
    error_type: str | None
    reasoning: str | None
    confidence: float | None
    review: str | None
    attempt: int
    retry_count: int
    max_retries: int
    stalls: int
    pause_requested: bool
    out_of_budget: bool
    budget_tokens: int | None
    budget_usd: float | None
    reused_from: str | None
    input_tokens: int
    output_tokens: int
    usd: float
    seq: int
    head: str
    created_at: AwareDatetime
    updated_at: AwareDatetime
    started_at: AwareDatetime | None
    ended_at: AwareDatetime | None


class Attempt(Line):
    type: Literal["attempt"] = "attempt"
    task_id: str
    number: int
    status: str
    error: str | None
    error_type: str | None
    worker_id: str
    dispatched_at: AwareDatetime
    started_at: AwareDatetime
    ended_at: AwareDatetime | None


class Call(Line):
    type: Literal["call"] = "call"
    task_id: str
    n: int
    attempt: int
    position: str
    kind: str
    name: str
    basis: str
    effect: str | None
    arguments: str | None
    result: str | None
    format: str
    reasoning: str | None
    replay: bool
    heritable: bool
    input_tokens: int
    output_tokens: int
    usd: float | None
    started_at: AwareDatetime
    ended_at: AwareDatetime


class Review(Line):
    type: Literal["review"] = "review"
    review_id: str
    run_id: str
    task_id: str
    position: str
    kind: str
    subject: str
    decisions: list[str]
    otherwise: str
    opened_at: AwareDatetime
    deadline_at: AwareDatetime | None
    decision: str | None
    answer: str | None
    request_id: str | None
    decided_at: AwareDatetime | None


class Artifact(Line):
    type: Literal["artifact"] = "artifact"
    root_id: str
    name: str
    version: int
    task_id: str
    content: str
    format: str
    created_at: AwareDatetime


class Event(Line):
    type: Literal["event"] = "event"
    task_id: str
    seq: int
    n: int
    event_id: str
    version: int
    run_id: str
    trace_id: str
    parent_task_id: str | None
    task_key: str
    agent: str
    attempt: int
    event_type: str
    timestamp: AwareDatetime
    status: str
    reasoning: str | None
    payload: str | None
    """JSON text, exactly as it was digested."""
    salt: str | None
    body_digest: str
    hash: str


class Effect(Line):
    type: Literal["effect"] = "effect"
    run_id: str
    key: str
    root_id: str
    identity: str
    task_key: str
    tool: str
    basis: str
    state: str
    tries: int
    result: str | None
    format: str | None


class Snapshot(Line):
    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    type: Literal["snapshot"] = "snapshot"
    digest: str
    key_id: str | None
    size: int
    body: bytes


class End(Line):
    type: Literal["end"] = "end"
    sha256: str
    """Of all lines before."""


Part: TypeAlias = Attempt | Call | Review | Artifact | Event
"""These follow the task that they belong to."""

Row: TypeAlias = Run | Execution | Task | Part | Effect | Snapshot

AnyLine: TypeAlias = Annotated[Row | End, Field(discriminator="type")]

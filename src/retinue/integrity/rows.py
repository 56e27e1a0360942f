"""The rows of one run, as they are verified, exported and imported. They define version 1 of the export format.

Each field holds the column of the same name. A field may be added if it has a default; any other change needs a new
version.
"""

from typing import Annotated, Literal, TypeAlias

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field


class ExportLine(BaseModel):
    """A line of an export file after its header. Its first field, `type`, says which kind."""

    model_config = ConfigDict(defer_build=True, ser_json_inf_nan="constants")


class ExportedRun(ExportLine):
    """The run's row in `runs`. It comes first."""

    type: Literal["run"] = "run"
    run_id: str
    trace_id: str
    lineage: str
    team: str
    root_id: str
    forked_from: str | None
    schedule: str | None
    thread: str | None = None
    labels: list[str] = []
    task_queue: str
    budget_tokens: int | None
    budget_usd: float | None
    input_tokens: int
    cached_tokens: int = 0
    output_tokens: int
    usd: float
    created_at: AwareDatetime
    forgotten_at: AwareDatetime | None


class ExportedExecution(ExportLine):
    """A row of `executions`: a Temporal workflow execution that worked for the run."""

    type: Literal["execution"] = "execution"
    temporal_run_id: str
    run_id: str
    root_id: str
    workflow_id: str
    started_at: AwareDatetime


class ExportedTask(ExportLine):
    """A row of `tasks`: a task, or the root of an execution. Parents come before their children."""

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
    cached_tokens: int = 0
    output_tokens: int
    usd: float
    seq: int
    head: str
    created_at: AwareDatetime
    updated_at: AwareDatetime
    started_at: AwareDatetime | None
    ended_at: AwareDatetime | None


class ExportedAttempt(ExportLine):
    """A row of `attempts`, without the task token, which only the original Temporal server could use."""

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


class ExportedCall(ExportLine):
    """A row of `calls`. `basis` and `heritable` are what `CallRow` calls `request_hash` and `reusable`."""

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
    cached_tokens: int = 0
    output_tokens: int
    usd: float | None
    started_at: AwareDatetime
    ended_at: AwareDatetime


class ExportedReview(ExportLine):
    """A row of `reviews`."""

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


class ExportedArtifact(ExportLine):
    """A row of `artifacts`: one version of a named value."""

    type: Literal["artifact"] = "artifact"
    root_id: str
    name: str
    version: int
    task_id: str
    content: str
    format: str
    created_at: AwareDatetime


class ExportedEvent(ExportLine):
    """A row of `events`: one link of a task's hash chain."""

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


class ExportedEffect(ExportLine):
    """A row of `effects`: a try at a call of a `once` tool. An older file has only the fields with no default.

    The acts of related runs are there as marks, so that a rerun in another database does not repeat them unasked.
    """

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
    call_key: str | None = None
    outer_key: str | None = None
    key_rule: str | None = None
    path: list[str] | None = None
    attempt: int | None = None
    arguments: str | None = None
    same_as: str | None = None
    left_by: list[str] = []
    erased: bool = False
    began_at: AwareDatetime | None = None

    def as_mark(self) -> "ExportedEffect":
        """The row without its content."""
        return self.model_copy(update={"erased": True, "basis": "", "arguments": None, "result": None, "format": None})


class ExportedSnapshot(ExportLine):
    """A snapshot that the run holds. With a `key_id`, `body` is encrypted."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    type: Literal["snapshot"] = "snapshot"
    digest: str
    key_id: str | None
    size: int
    body: bytes


class EndLine(ExportLine):
    """The last line of a file."""

    type: Literal["end"] = "end"
    sha256: str
    """The checksum of all lines before this one."""


TaskPart: TypeAlias = ExportedAttempt | ExportedCall | ExportedReview | ExportedArtifact | ExportedEvent
"""The rows that follow the task they belong to."""

Row: TypeAlias = ExportedRun | ExportedExecution | ExportedTask | TaskPart | ExportedEffect | ExportedSnapshot

AnyLine: TypeAlias = Annotated[Row | EndLine, Field(discriminator="type")]

"""The vocabulary of the record. Which status may follow which is the `transitions` table in the schema."""

from typing import Literal, TypeAlias

Status: TypeAlias = Literal[
    "pending", "running", "retrying", "paused", "needs_review",
    "succeeded", "failed", "timed_out", "cancelled", "skipped",
]  # fmt: skip

OPEN: tuple[Status, ...] = ("pending", "running", "retrying", "paused", "needs_review")

AttemptStatus: TypeAlias = Literal[
    "running", "succeeded", "failed", "timed_out", "interrupted", "suspended", "cancelled"
]  # fmt: skip

Effect: TypeAlias = Literal["read", "idempotent", "once"]

CallKind: TypeAlias = Literal["model", "tool", "delegate", "read", "write", "decision", "library"]
"""`read` and `write` are of artifacts, and `library` is other work of pydantic-ai."""

ReviewKind: TypeAlias = Literal["output", "tool", "unknown_effect"]

EventType: TypeAlias = Literal[
    "run_created", "run_started", "run_paused", "run_resumed", "tasks_sealed", "run_finished", "run_forgotten",
    "request_refused", "content_revealed",
    "task_created", "task_started", "task_suspended", "task_retrying", "task_interrupted", "task_paused",
    "task_resumed", "task_reused", "task_skipped", "task_succeeded", "task_failed", "task_timeout", "task_cancelled",
    "subagent_dispatched", "subagent_received", "model_call_finished", "model_call_failed",
    "tool_call_started", "tool_call_finished",
    "decision", "artifact_written", "artifact_read", "review_requested", "review_decided", "pause_requested",
]  # fmt: skip

ENDINGS: dict[Status, EventType] = {
    "succeeded": "task_succeeded",
    "failed": "task_failed",
    "timed_out": "task_timeout",
    "cancelled": "task_cancelled",
    "skipped": "task_skipped",
}

"""The statuses, kinds and event types that are stored. The `transitions` table says which status may follow which."""

from typing import Literal, TypeAlias

Status: TypeAlias = Literal[
    "pending", "running", "retrying", "paused", "needs_review",
    "succeeded", "failed", "timed_out", "cancelled", "skipped",
]  # fmt: skip
"""The status of a task or a run."""

OPEN: tuple[Status, ...] = ("pending", "running", "retrying", "paused", "needs_review")
"""The statuses of a task that has not ended."""

AttemptStatus: TypeAlias = Literal[
    "running", "succeeded", "failed", "timed_out", "interrupted", "suspended", "cancelled"
]  # fmt: skip
"""`interrupted` lost its worker. `suspended` stopped in order to wait, as for a review."""

Effect: TypeAlias = Literal["read", "idempotent", "once"]
"""What a tool does: `read` changes nothing, `idempotent` is safe to repeat, and `once` must not be repeated."""

CallKind: TypeAlias = Literal["model", "tool", "delegate", "read", "write", "decision", "library", "hint", "files"]
"""`read` and `write` are calls on artifacts. `library` is other work that pydantic-ai does, such as listing tools.
`hint` puts a person's hint into a conversation.

`files` is no call of the subagent's. It holds the task's files: at its start or end, or after a program's turn.
"""

ReviewKind: TypeAlias = Literal["output", "tool", "unknown_effect", "question"]
"""What a person is asked: about an output, a call to approve or a `once` call's unknown outcome, or by `ask_person`."""

EventType: TypeAlias = Literal[
    "run_created", "run_started", "run_paused", "run_resumed", "tasks_sealed", "run_finished", "run_forgotten",
    "request_refused", "content_revealed", "message_received", "thread_continued",
    "notification_sent", "notification_failed",
    "task_created", "task_started", "task_suspended", "task_retrying", "task_interrupted", "task_paused",
    "task_resumed", "task_reused", "task_skipped", "task_succeeded", "task_failed", "task_timeout", "task_cancelled",
    "task_warned", "hint_given", "hint_delivered",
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
"""The event that records the end of a task, for each final status."""

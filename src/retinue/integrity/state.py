"""Checks that a task's rows agree with its events. `show` and `why` read the rows, but only events are hash-chained."""

import hashlib
import json
import math
import struct
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any

from retinue.integrity.rows import (
    ExportedArtifact,
    ExportedAttempt,
    ExportedCall,
    ExportedEvent,
    ExportedReview,
    ExportedRun,
    ExportedTask,
    ExportLine,
)
from retinue.integrity.seals import CheckedTask
from retinue.storage.hidden_names import PREFIX, snapshot_of
from retinue.types.status import ENDINGS, OPEN
from retinue.types.values import Json, storable

EventsWithPayloads = Sequence[tuple[ExportedEvent, dict[str, Json]]]
"""A task's events, each with its payload."""

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_RESULT_EVENTS = {*ENDINGS.values(), "task_reused", "run_finished"}

# The columns that the query `tasks.sealed` digests, in its order.
_SEALED_COLUMNS: dict[type[ExportLine], str] = {
    ExportedTask: "kind step identity version model reasoning review retry_count max_retries confidence "
    "created_at started_at ended_at",
    ExportedAttempt: "number status error error_type worker_id started_at ended_at",
    ExportedReview: "review_id position decision opened_at decided_at",
    ExportedArtifact: "name version format",
    ExportedCall: "attempt position kind name basis effect arguments result format reasoning replay heritable "
    "input_tokens output_tokens usd started_at ended_at",
}


@dataclass
class TaskRecord:
    """One task with all of its rows."""

    task: ExportedTask
    attempts: list[ExportedAttempt] = field(default_factory=list)
    calls: list[ExportedCall] = field(default_factory=list)
    reviews: list[ExportedReview] = field(default_factory=list)
    artifacts: list[ExportedArtifact] = field(default_factory=list)
    events: list[ExportedEvent] = field(default_factory=list)

    def snapshot_references(self) -> Iterator[tuple[str, str]]:
        """Yields the digest of each snapshot that the rows name, with a description for messages."""
        references = [
            (getattr(self.task, column), f"its {column}")
            for column in ("input", "definition", "options", "output", "error", "reasoning", "review")
        ]
        references += [(attempt.error, "an attempt's error") for attempt in self.attempts]
        references += [(review.subject, "a review's subject") for review in self.reviews]
        references += [(review.answer, "a review's answer") for review in self.reviews]
        references += [(artifact.content, "an artifact") for artifact in self.artifacts]
        references += [(snapshot_of(artifact.name), "an artifact's name") for artifact in self.artifacts]
        for call in self.calls:
            references += [(call.arguments, "a call's arguments"), (call.result, "a call's result")]
            references.append((call.reasoning, "a call's reasoning"))
            references += [(snapshot_of(text), "a call's name") for text in (call.name, call.position)]
        return ((digest, description) for digest, description in references if digest)

    def state_digests(self) -> set[str]:
        """Returns each digest of the task's state that its execution's seal may list.

        There can be several, because a stale attempt may record model and tool calls after the seal was made.
        """
        reviews = sorted(self.reviews, key=lambda review: review.review_id)
        artifacts = sorted(self.artifacts, key=lambda artifact: (artifact.name, artifact.version))
        running_hash = hashlib.sha256(b"".join(map(_sealed_bytes, [self.task, *self.attempts, *reviews, *artifacts])))
        possible = {running_hash.hexdigest()}
        for call in self.calls:
            running_hash.update(_sealed_bytes(call))
            if call.replay or not call.attempt or call.kind not in ("model", "tool"):
                possible.clear()
            possible.add(running_hash.hexdigest())
        return possible


def micros(moment: datetime) -> int:
    """A time as it enters a digest. The SQL function `retinue.micros` gives the same."""
    return (moment - _EPOCH) // timedelta(microseconds=1)


def _sealed_bytes(row: ExportLine) -> bytes:
    def plain(value: Any) -> Json:
        if isinstance(value, datetime):
            return micros(value)
        return struct.pack(">d", value).hex() if isinstance(value, float) else value

    values = [plain(getattr(row, column)) for column in _SEALED_COLUMNS[type(row)].split()]
    return json.dumps(values, ensure_ascii=False).encode()


def snapshot_in(payload: dict[str, Json], name: str) -> Any:
    """Returns the digest of the snapshot that a field of an event's payload refers to, or None."""
    return (payload.get(name) or {}).get("snapshot")


def usage_adds_up(total: ExportedTask | ExportedRun, parts: Sequence[ExportedCall | CheckedTask]) -> bool:
    """Whether the tokens and cost of a task are the sum of its calls', or those of a run the sum of its tasks'."""
    counted = [part for part in parts if part.input_tokens + part.output_tokens > 0]
    return (
        total.input_tokens == sum(part.input_tokens for part in counted)
        and total.cached_tokens == sum(part.cached_tokens for part in counted)
        and total.output_tokens == sum(part.output_tokens for part in counted)
        and math.isclose(total.usd, sum(part.usd or 0 for part in counted), rel_tol=1e-6, abs_tol=1e-9)
    )


def metadata_differences(record: TaskRecord, run: ExportedRun) -> Iterator[str]:
    """Names what differs between the rows and the events' metadata. This works on a forgotten run too."""
    task, last = record.task, record.events[-1]
    origin = (task.run_id, run.trace_id, task.parent_id, task.key, task.agent)
    if any(
        (event.run_id, event.trace_id, event.parent_task_id, event.task_key, event.agent) != origin
        for event in record.events
    ):
        yield "run, parent, key or subagent"
    if task.status != last.status or (task.status in OPEN) != (task.ended_at is None):
        yield "status"
    last_attempt = max(event.attempt for event in record.events)
    # `min` keeps a forged attempt number from making a huge list.
    expected_numbers = list(range(1, min(last_attempt, len(record.events)) + 1))
    if task.attempt != last_attempt or [attempt.number for attempt in record.attempts] != expected_numbers:
        yield "attempts"
    if not usage_adds_up(task, record.calls):
        yield "usage"


def payload_differences(record: TaskRecord, events: EventsWithPayloads) -> Iterator[str]:
    """Names what differs between the rows and the events' payloads."""
    task, created = record.task, events[0][1]
    expected = {column: snapshot_in(created, column) for column in ("input", "definition", "options")}
    expected |= dict.fromkeys(("output", "error", "error_type", "reused_from"))
    expected |= {column: created[column] for column in ("model", "revision") if column in created}
    for event, payload in events:
        if event.event_type in _RESULT_EVENTS and "error" in payload:
            expected |= {"error": snapshot_in(payload, "error"), "error_type": payload["error"]["type"]}
        elif event.event_type in _RESULT_EVENTS:
            expected |= {"output": snapshot_in(payload, "output"), "reused_from": payload.get("origin")}
        if event.event_type == "task_succeeded":
            expected["confidence"] = payload.get("confidence")
    yield from (column.replace("_", " ") for column, value in expected.items() if getattr(task, column) != value)
    for table, matches in (("calls", _calls_match), ("artifacts", _artifacts_match), ("reviews", _reviews_match)):
        if not matches(record, events):
            yield table


def _calls_match(record: TaskRecord, events: EventsWithPayloads) -> bool:
    """Only the seal covers the calls that have no event: delegations, reused calls, and reads that found nothing."""
    expected: Counter[tuple[Any, ...]] = Counter()
    arguments, cached = defaultdict(set), defaultdict(set)
    for event, payload in events:
        call_id = (event.attempt, storable(payload.get("position", "")))
        result = snapshot_in(payload, "error") or snapshot_in(payload, "result") or snapshot_in(payload, "response")
        match event.event_type:
            case "model_call_finished" | "model_call_failed" if result:
                cached[call_id].add(payload.get("cached_tokens"))
                usage = (payload["input_tokens"], payload["output_tokens"], payload.get("usd"))
                expected[
                    "model", *call_id, storable(payload["model"]), snapshot_in(payload, "request"), result, *usage
                ] += 1
            case "tool_call_started":
                arguments[call_id].add(snapshot_in(payload, "arguments"))
            case "tool_call_finished":
                expected["tool", *call_id, storable(payload["tool"]), result, "error" in payload] += 1
            case "decision":
                expected["decision", event.attempt, snapshot_in(payload, "action")] += 1
            case "artifact_read":
                expected["read", event.attempt, snapshot_in(payload, "content")] += 1

    stored: Counter[tuple[Any, ...]] = Counter()
    for call in filter(lambda call: call.attempt, record.calls):
        call_id = (call.attempt, call.position)
        if call.kind == "model":
            usage = (call.input_tokens, call.output_tokens, call.usd)
            stored["model", *call_id, call.name, call.arguments, call.result, *usage] += 1
            # A row from before migration 007 has no count of cached tokens, though its event may.
            if call.cached_tokens and call.cached_tokens not in cached[call_id]:
                return False
        elif call.kind == "tool":
            stored["tool", *call_id, call.name, call.result, call.format == "error"] += 1
            if call_id in arguments and call.arguments not in arguments[call_id]:
                return False
        elif call.kind == "decision" or (call.kind == "read" and call.arguments and call.result):
            stored[call.kind, call.attempt, call.result] += 1
    return stored == expected


def _artifacts_match(record: TaskRecord, events: EventsWithPayloads) -> bool:
    written = [payload for event, payload in events if event.event_type == "artifact_written"]
    stored = Counter((row.version, row.content, row.root_id) for row in record.artifacts)
    if stored != Counter(
        (payload["version"], snapshot_in(payload, "content"), record.task.root_id) for payload in written
    ):
        return False
    names = {(" ".join(row.name.split()), row.version, row.content) for row in record.artifacts}
    for payload in written:
        hidden = snapshot_in(payload, "full_name")
        name = PREFIX + hidden if hidden else payload["name"]
        is_masked = "[" in name
        if not is_masked and (name, payload["version"], snapshot_in(payload, "content")) not in names:
            return False
    return True


def _reviews_match(record: TaskRecord, events: EventsWithPayloads) -> bool:
    expected: dict[str, tuple[Any, ...]] = {}
    for event, payload in events:
        if event.event_type == "review_requested":
            expected.setdefault(payload["review_id"], (payload["kind"], snapshot_in(payload, "subject"), None, None))
        elif event.event_type == "review_decided":
            request = expected[payload["review_id"]][:2]
            expected[payload["review_id"]] = (*request, payload["decision"], snapshot_in(payload, "answer"))
    unanswered = None if record.task.status in OPEN else "cancelled"
    stored = {row.review_id: (row.kind, row.subject, row.decision, row.answer) for row in record.reviews}
    return stored == {review_id: (*row[:2], row[2] or unanswered, row[3]) for review_id, row in expected.items()}

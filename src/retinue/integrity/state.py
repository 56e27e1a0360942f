"""Holds a task's rows of state, which `show` and `why` read, against its events."""

import hashlib
import json
import math
import struct
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any

from retinue.integrity.rows import Artifact, Attempt, Call, Event, Line, Review, Run, Task
from retinue.types.status import ENDINGS, OPEN
from retinue.types.values import Json, storable

Told = Sequence[tuple[Event, dict[str, Json]]]
"""A task's events, each with its payload."""

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_RESULTS = {*ENDINGS.values(), "task_reused", "run_finished"}

# The columns that `seal.heads` digests, in its order.
_SEALED: dict[type[Line], str] = {
    Task: "kind step identity version model reasoning review retry_count max_retries confidence created_at started_at "
    "ended_at",
    Attempt: "number status error error_type worker_id started_at ended_at",
    Review: "review_id position decision opened_at decided_at",
    Artifact: "name version format",
    Call: "attempt position kind name basis effect arguments result format reasoning replay heritable input_tokens "
    "output_tokens usd started_at ended_at",
}


@dataclass
class TaskRecord:
    task: Task
    attempts: list[Attempt] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)
    reviews: list[Review] = field(default_factory=list)
    artifacts: list[Artifact] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)

    def cited(self) -> Iterator[tuple[str, str]]:
        """Each snapshot that its rows name, with what it is."""
        found = [
            (getattr(self.task, column), f"its {column}")
            for column in ("input", "definition", "options", "output", "error", "reasoning", "review")
        ]
        found += [(attempt.error, "an attempt's error") for attempt in self.attempts]
        found += [(review.subject, "a review's subject") for review in self.reviews]
        found += [(review.answer, "a review's answer") for review in self.reviews]
        found += [(artifact.content, "an artifact") for artifact in self.artifacts]
        for call in self.calls:
            found += [(call.arguments, "a call's arguments"), (call.result, "a call's result")]
            found.append((call.reasoning, "a call's reasoning"))
        return ((name, what) for name, what in found if name)

    def state_digests(self) -> set[str]:
        """What the seal may say of it. A superseded attempt can add its model and tool calls after the seal."""
        reviews = sorted(self.reviews, key=lambda review: review.review_id)
        artifacts = sorted(self.artifacts, key=lambda artifact: (artifact.name, artifact.version))
        total = hashlib.sha256(b"".join(map(_sealed, [self.task, *self.attempts, *reviews, *artifacts])))
        possible = {total.hexdigest()}
        for call in self.calls:
            total.update(_sealed(call))
            if call.replay or not call.attempt or call.kind not in ("model", "tool"):
                possible.clear()
            possible.add(total.hexdigest())
        return possible


def _sealed(row: Line) -> bytes:
    def plain(value: Any) -> Json:
        if isinstance(value, datetime):
            return (value - _EPOCH) // timedelta(microseconds=1)
        return struct.pack(">d", value).hex() if isinstance(value, float) else value

    values = [plain(getattr(row, column)) for column in _SEALED[type(row)].split()]
    return json.dumps(values, ensure_ascii=False).encode()


def snapshot_in(payload: dict[str, Json], name: str) -> Any:
    return (payload.get(name) or {}).get("snapshot")


def same_spend(whole: Task | Run, parts: Sequence[Any]) -> bool:
    counted = [part for part in parts if part.input_tokens + part.output_tokens > 0]
    return (
        whole.input_tokens == sum(part.input_tokens for part in counted)
        and whole.output_tokens == sum(part.output_tokens for part in counted)
        and math.isclose(whole.usd, sum(part.usd or 0 for part in counted), rel_tol=1e-6, abs_tol=1e-9)
    )


def against_metadata(record: TaskRecord, run: Run) -> Iterator[str]:
    """What differs, of all that can be told without the events' bodies."""
    task, last = record.task, record.events[-1]
    whose = (task.run_id, run.trace_id, task.parent_id, task.key, task.agent)
    if any((e.run_id, e.trace_id, e.parent_task_id, e.task_key, e.agent) != whose for e in record.events):
        yield "run, parent, key or subagent"
    if task.status != last.status or (task.status in OPEN) != (task.ended_at is None):
        yield "status"
    begun = max(event.attempt for event in record.events)
    if task.attempt != begun or [attempt.number for attempt in record.attempts] != list(
        range(1, min(begun, len(record.events)) + 1)
    ):
        yield "attempts"
    if not same_spend(task, record.calls):
        yield "usage"


def against_bodies(record: TaskRecord, told: Told) -> Iterator[str]:
    """What differs from what the events tell."""
    task, created = record.task, told[0][1]
    expected = {column: snapshot_in(created, column) for column in ("input", "definition", "options")}
    expected |= dict.fromkeys(("output", "error", "error_type", "reused_from"))
    expected |= {column: created[column] for column in ("model", "revision") if column in created}
    for event, payload in told:
        if event.event_type in _RESULTS and "error" in payload:
            expected |= {"error": snapshot_in(payload, "error"), "error_type": payload["error"]["type"]}
        elif event.event_type in _RESULTS:
            expected |= {"output": snapshot_in(payload, "output"), "reused_from": payload.get("origin")}
        if event.event_type == "task_succeeded":
            expected["confidence"] = payload.get("confidence")
    yield from (column.replace("_", " ") for column, value in expected.items() if getattr(task, column) != value)
    for what, holds in (("calls", _calls_hold), ("artifacts", _artifacts_hold), ("reviews", _reviews_hold)):
        if not holds(record, told):
            yield what


def _calls_hold(record: TaskRecord, told: Told) -> bool:
    """Calls that have no event (delegations, inherited calls, reads that found nothing) are left to the seal."""
    expected: Counter[tuple[Any, ...]] = Counter()
    arguments = defaultdict(set)
    for event, payload in told:
        at = (event.attempt, storable(payload.get("position", "")))
        result = snapshot_in(payload, "error") or snapshot_in(payload, "result") or snapshot_in(payload, "response")
        match event.event_type:
            case "model_call_finished" | "model_call_failed" if result:
                spend = (payload["input_tokens"], payload["output_tokens"], payload.get("usd"))
                expected["model", *at, storable(payload["model"]), snapshot_in(payload, "request"), result, *spend] += 1
            case "tool_call_started":
                arguments[at].add(snapshot_in(payload, "arguments"))
            case "tool_call_finished":
                expected["tool", *at, storable(payload["tool"]), result, "error" in payload] += 1
            case "decision":
                expected["decision", event.attempt, snapshot_in(payload, "action")] += 1
            case "artifact_read":
                expected["read", event.attempt, snapshot_in(payload, "content")] += 1

    found: Counter[tuple[Any, ...]] = Counter()
    for call in filter(lambda call: call.attempt, record.calls):
        at = (call.attempt, call.position)
        if call.kind == "model":
            spend = (call.input_tokens, call.output_tokens, call.usd)
            found["model", *at, call.name, call.arguments, call.result, *spend] += 1
        elif call.kind == "tool":
            found["tool", *at, call.name, call.result, call.format == "error"] += 1
            if at in arguments and call.arguments not in arguments[at]:
                return False
        elif call.kind == "decision" or (call.kind == "read" and call.arguments and call.result):
            found[call.kind, call.attempt, call.result] += 1
    return found == expected


def _artifacts_hold(record: TaskRecord, told: Told) -> bool:
    written = [payload for event, payload in told if event.event_type == "artifact_written"]
    found = Counter((row.version, row.content, row.root_id) for row in record.artifacts)
    if found != Counter((one["version"], snapshot_in(one, "content"), record.task.root_id) for one in written):
        return False
    names = {(" ".join(row.name.split()), row.version, row.content) for row in record.artifacts}
    unmasked = [one for one in written if "[" not in one["name"]]
    return all((one["name"], one["version"], snapshot_in(one, "content")) in names for one in unmasked)


def _reviews_hold(record: TaskRecord, told: Told) -> bool:
    expected: dict[str, tuple[Any, ...]] = {}
    for event, payload in told:
        if event.event_type == "review_requested":
            expected.setdefault(payload["review_id"], (payload["kind"], snapshot_in(payload, "subject"), None, None))
        elif event.event_type == "review_decided":
            asked = expected[payload["review_id"]][:2]
            expected[payload["review_id"]] = (*asked, payload["decision"], snapshot_in(payload, "answer"))
    unanswered = None if record.task.status in OPEN else "cancelled"
    found = {row.review_id: (row.kind, row.subject, row.decision, row.answer) for row in record.reviews}
    return found == {name: (*row[:2], row[2] or unanswered, row[3]) for name, row in expected.items()}

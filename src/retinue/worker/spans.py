"""Events of the record as spans, named by OpenTelemetry's conventions for generative AI."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime

from retinue.storage import queries
from retinue.storage.queries.traces import TracedEvent
from retinue.storage.rows import EventRow
from retinue.storage.store import Reader
from retinue.types.specs import FALLBACK_MARK
from retinue.types.values import Json

_CALLS = ("model_call_finished", "model_call_failed", "tool_call_finished")
_MILESTONES = (
    "task_retrying", "task_interrupted", "task_paused", "task_resumed", "run_paused", "run_resumed",
    "review_requested", "review_decided", "decision",
)  # fmt: skip
_SHOWN = ("response", "result", "output", "subject", "action")
_PROVIDERS = {
    "openai": "openai",
    "chat": "openai",
    "responses": "openai",
    "azure": "azure.ai.openai",
    "bedrock": "aws.bedrock",
    "converse": "aws.bedrock",
    "google": "gcp.gemini",
    "google-cloud": "gcp.vertex_ai",
    "google-vertex": "gcp.vertex_ai",
    "mistral": "mistral_ai",
    "xai": "x_ai",
    "gateway/google": "gcp.vertex_ai",
}
"""The convention's names, by pydantic-ai's prefix. An entry also covers its other APIs, such as `openai-responses`."""


@dataclass(kw_only=True)
class Span:
    """One span, as plain data."""

    trace_id: str
    span_id: str
    parent_id: str | None
    name: str
    start: datetime
    end: datetime
    attributes: dict[str, Json]
    error: str | None
    remote: bool = False
    """It is a request to another service."""
    milestones: list[tuple[str, datetime, dict[str, Json]]] = field(default_factory=list)


class Spans:
    """A span for each event that ends a run, a task or a call. A replayed call has no event, and so no span."""

    def __init__(self, reader: Reader, *, content: bool) -> None:
        self._reader, self._content = reader, content

    async def from_events(self, events: Sequence[TracedEvent]) -> list[Span]:
        """The spans that end with those events."""
        tasks = {event.task_id: self._task(event) for event in events if event.ends}
        for event in await queries.tasks.events(self._reader, list(tasks), _MILESTONES) if tasks else ():
            reasoning, payload = self._reader.event_body(event)
            about = {f"retinue.{name}": payload.get(name) for name in ("review_id", "decision")}
            about = self._masked(about | self._outcome(event, reasoning, payload))
            tasks[event.task_id].milestones.append((event.event_type, event.timestamp, about))

        calls = [event for event in events if event.event_type in _CALLS]
        times: dict[tuple[str, int, Json], list[tuple[datetime, datetime]]] = defaultdict(list)
        if calls:
            task_ids, latest = list({event.task_id for event in calls}), max(event.timestamp for event in calls)
            for row in await queries.traces.calls(self._reader, task_ids, latest):
                times[row.task_id, row.attempt, row.position].append((row.started_at, row.ended_at))
        return [*(self._call(event, times) for event in calls), *tasks.values()]

    def _task(self, event: TracedEvent) -> Span:
        reasoning, payload = self._reader.event_body(event)
        operation = "invoke_agent" if event.parent_task_id else "invoke_workflow"
        attributes = {
            "gen_ai.operation.name": operation,
            "gen_ai.agent.name" if event.parent_task_id else "gen_ai.workflow.name": event.agent,
            "retinue.status": event.status,
            "retinue.revision": event.revision,
            "retinue.reused": event.event_type == "task_reused" or None,
        }
        if event.model:
            attributes |= _model(event.model.partition(FALLBACK_MARK)[0])
        span = self._span(event, f"{operation} {event.agent}", attributes, reasoning, payload)
        span.span_id, span.parent_id = event.task_id[:16], event.parent_task_id and event.parent_task_id[:16]
        span.start = min(event.started_at, span.end)  # two clocks: the database's and the worker's
        return span

    def _call(self, event: TracedEvent, times: dict[tuple[str, int, Json], list[tuple[datetime, datetime]]]) -> Span:
        reasoning, payload = self._reader.event_body(event)
        if event.event_type == "tool_call_finished":
            name = f"execute_tool {payload.get('tool', '')}"
            attributes = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": payload.get("tool")}
        else:
            attributes = _model(payload.get("model", "")) | {
                "gen_ai.operation.name": "chat",
                "gen_ai.usage.input_tokens": payload.get("input_tokens"),
                "gen_ai.usage.output_tokens": payload.get("output_tokens"),
                "gen_ai.usage.cache_read.input_tokens": payload.get("cached_tokens"),
                "gen_ai.usage.reasoning.output_tokens": payload.get("reasoning_tokens"),
                "retinue.usd": payload.get("usd"),
            }
            name = f"chat {attributes['gen_ai.request.model']}"
        span = self._span(event, name, attributes | {"gen_ai.agent.name": event.agent}, reasoning, payload)
        span.remote = event.event_type != "tool_call_finished"
        # A fallback model's call has the position of the one that failed before it.
        made = times.get((event.task_id, event.attempt, payload.get("position")), ())
        span.start = max((start for start, end in made if end <= span.end), default=span.end)
        return span

    def _span(
        self, event: TracedEvent, name: str, attributes: dict[str, Json], reasoning: str | None, payload: Json
    ) -> Span:
        where = {"retinue.run_id": event.run_id, "retinue.task_key": event.task_key or None}
        if event.ends and event.status in ("cancelled", "skipped"):
            payload.pop("error", None)
        return Span(
            trace_id=event.trace_id,
            span_id=event.event_id[:16],
            parent_id=event.task_id[:16],
            name=self._reader.masker.text(name.strip()),
            start=event.timestamp,
            end=event.timestamp,
            attributes=self._masked(attributes | where | self._outcome(event, reasoning, payload)),
            error=self._reader.masker.text(payload["error"].get("summary", "")) if "error" in payload else None,
        )

    def _outcome(self, event: EventRow, reasoning: str | None, payload: Json) -> dict[str, Json]:
        about = {"retinue.attempt": event.attempt or None, "error.type": payload.get("error", {}).get("type")}
        if self._content:
            summary = next((payload[name].get("summary") for name in _SHOWN if name in payload), None)
            about |= {"retinue.reasoning": reasoning, "retinue.summary": summary}
        return about

    def _masked(self, attributes: dict[str, Json]) -> dict[str, Json]:
        """An event's body is masked already, but a run's id and a task's key are not."""
        mask = self._reader.masker.text
        return {k: mask(v) if isinstance(v, str) else v for k, v in attributes.items() if v is not None}


def _model(name: str) -> dict[str, Json]:
    prefix, _, model = name.partition(":")
    return {"gen_ai.provider.name": provider_name(prefix) or None, "gen_ai.request.model": model or prefix}


def provider_name(prefix: str) -> str:
    """The convention's name for the provider of a model with that prefix. One that it lacks keeps its own name."""
    direct = prefix.removeprefix("gateway/")
    return next((_PROVIDERS[key] for key in (prefix, direct, direct.partition("-")[0]) if key in _PROVIDERS), direct)

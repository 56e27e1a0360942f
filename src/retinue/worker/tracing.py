"""Sends runs to an OpenTelemetry collector. Imported only where the `OTEL_*` settings name one.

Spans are made from the record, after the fact. So a killed worker loses none that it had not yet taken to send,
a run is one trace however many workers had a hand in it, and the path of a call is no longer for being traced.
"""

import asyncio
import os
from collections.abc import Sequence
from dataclasses import astuple
from datetime import datetime
from importlib.metadata import version
from typing import Any

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan, SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.export import SpanExportResult
from opentelemetry.sdk.trace.id_generator import IdGenerator
from opentelemetry.sdk.trace.sampling import ALWAYS_ON, Decision
from temporalio import activity
from temporalio.worker import ActivityInboundInterceptor, ExecuteActivityInput, Interceptor

from retinue.storage import queries
from retinue.storage.store import Store
from retinue.tools.threads import in_thread
from retinue.types.messages import Plan
from retinue.types.status import OPEN
from retinue.types.values import digest
from retinue.worker.spans import Span, Spans

_RUNS_AT_ONCE = 10
_EVENTS_OF_EACH = 200


class Tracing(Interceptor):
    """Follows each run that this worker opens, and sends the spans of all runs that are followed."""

    def __init__(self, store: Store, task_queue: str) -> None:
        self._store, self._queue = store, task_queue
        content = os.environ.get("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "").lower()
        self._spans = Spans(store, content=content in ("true", "span_only", "span_and_event"))
        self._sender = _Sender()
        self._one_batch = asyncio.Lock()

    def intercept_activity(self, next: ActivityInboundInterceptor) -> ActivityInboundInterceptor:
        """Notices when a workflow opens a run."""
        store = self._store

        class Following(ActivityInboundInterceptor):
            async def execute_activity(self, input: ExecuteActivityInput) -> Any:
                result = await super().execute_activity(input)
                if isinstance(result, Plan):  # a workflow has taken up a run
                    await queries.traces.follow(store, result.root_id, activity.info().task_queue)
                return result

        return Following(next)

    async def send_spans(self) -> None:
        """Sends all that is due. If it is cancelled, the batch in hand is still seen through."""
        while await asyncio.shield(self._send_batch()):
            pass

    async def _send_batch(self) -> bool:
        """Events are taken before they are sent, so that a kill in between cannot double them."""
        async with self._one_batch:
            ranges = await queries.traces.take(self._store, self._queue, _RUNS_AT_ONCE, _EVENTS_OF_EACH)
            if not ranges:
                return False
            root_ids, taken, through = zip(*map(astuple, ranges), strict=True)
            try:
                events = await queries.traces.events(self._store, root_ids, taken, through, OPEN)
                spans = await self._spans.from_events(events)
                if spans and not await in_thread(lambda: self._sender.send(spans)):
                    raise ConnectionError("the OpenTelemetry collector did not take them; they will be sent again")
            except Exception:
                await queries.traces.give_back(self._store, root_ids, taken, through)
                raise
            if ended := [event.root_id for event in events if event.event_type == "run_finished"]:
                await queries.traces.drop_finished(self._store, ended)
            return True


class _Sender(IdGenerator, SpanProcessor):
    """Has the SDK build each span, with its limits and resource but the record's ids."""

    def __init__(self) -> None:
        resource = Resource.create()
        if str(resource.attributes["service.name"]).startswith("unknown_service"):
            resource = resource.merge(Resource({"service.name": "retinue"}))
        self._sampler = TracerProvider(shutdown_on_exit=False).sampler
        provider = TracerProvider(ALWAYS_ON, resource, shutdown_on_exit=False, id_generator=self)
        provider.add_span_processor(self)
        self._tracer = provider.get_tracer("retinue", version("retinue"))
        self._exporter = OTLPSpanExporter()
        self._built: list[ReadableSpan] = []
        self._next: Span

    def generate_trace_id(self) -> int:
        return int(self._next.trace_id, 16)

    def generate_span_id(self) -> int:
        return int(self._next.span_id, 16)

    def on_end(self, span: ReadableSpan) -> None:
        self._built.append(span)

    def send(self, spans: Sequence[Span]) -> bool:
        self._built = []
        for span in spans:
            # A ratio is taken of the id's low bits, and a UUID has two there that never vary.
            well_mixed = int(digest(span.trace_id.encode()), 16)
            if self._sampler.should_sample(Context(), well_mixed, span.name).decision is Decision.RECORD_AND_SAMPLE:
                self._build(span)
        return not self._built or self._exporter.export(self._built) is SpanExportResult.SUCCESS

    def _build(self, span: Span) -> None:
        self._next, context = span, Context()
        if span.parent_id:
            parent = trace.SpanContext(self.generate_trace_id(), int(span.parent_id, 16), is_remote=False)
            context = trace.set_span_in_context(trace.NonRecordingSpan(parent), context)
        kind = trace.SpanKind.CLIENT if span.remote else trace.SpanKind.INTERNAL
        built = self._tracer.start_span(span.name, context, kind, span.attributes, start_time=_nanoseconds(span.start))
        for name, moment, attributes in span.milestones:
            built.add_event(name, attributes, _nanoseconds(moment))
        if span.error is not None:
            built.set_status(trace.StatusCode.ERROR, span.error)
        built.end(_nanoseconds(span.end))


def _nanoseconds(moment: datetime) -> int:
    return round(moment.timestamp() * 1e6) * 1000

"""One worker process's Prometheus metrics. Counters count what that process has committed."""

import asyncio
from datetime import timedelta

from prometheus_client import Counter, Gauge, Histogram
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client

from retinue.storage import queries
from retinue.storage.change import Change
from retinue.storage.rows import TaskState
from retinue.tasks.runtime import Runtime
from retinue.types.status import OPEN
from retinue.worker.health import CONTACT
from retinue.worker.maintenance import every

_SECONDS = (0.01, 0.05, 0.25, 1, 2.5, 5, 10, 30, 60, 180, 600)

_runs = Counter("retinue_runs_ended", "Runs that ended.", ["team", "status"])
_tasks = Counter("retinue_tasks_ended", "Tasks that ended.", ["agent", "status"])
_attempts = Counter("retinue_attempts_ended", "Attempts that ended.", ["agent", "status"])
_calls = Histogram("retinue_call_seconds", "Model and tool calls.", ["kind", "name", "outcome"], buckets=_SECONDS)
_tokens = Counter("retinue_tokens", "Tokens that providers reported.", ["model", "direction"])
_cached = Counter("retinue_cached_tokens", "The input tokens that they read from a prompt cache.", ["model"])
_usd = Counter("retinue_usd", "The cost of all tokens, where a price is known.", ["model"])
_running = Gauge("retinue_attempts_running", "Attempts under way.", multiprocess_mode="livesum")
_open = Gauge("retinue_open", "What is open in the whole task queue.", ["what"], multiprocess_mode="livemostrecent")
_contact = Gauge(CONTACT, "When a server last answered.", ["server"], multiprocess_mode="liveall")


def count_commit(change: Change, state: TaskState) -> None:
    """Counts what a committed change holds."""
    task, body = change.task, change.document
    if state.applied:
        if (ended := body.get("end_attempt")) and task.status == "running":
            _attempts.labels(task.agent, ended["status"]).inc()
        if "status" in body.get("set", ()) and state.status not in OPEN:
            (_tasks if task.parent_id else _runs).labels(task.agent, state.status).inc()
    elif "witness" not in body:
        return
    for call in change.calls:
        if call.attempt and call.kind in ("model", "tool"):
            seconds = (call.ended_at - call.started_at).total_seconds()
            _calls.labels(call.kind, call.name, "error" if call.format == "error" else "ok").observe(seconds)
        if call.input_tokens > 0 or call.output_tokens > 0:
            _tokens.labels(call.name, "input").inc(max(call.input_tokens, 0))
            _cached.labels(call.name).inc(max(call.cached_tokens, 0))
            _tokens.labels(call.name, "output").inc(max(call.output_tokens, 0))
            _usd.labels(call.name).inc(max(call.usd or 0, 0))


async def measure(runtime: Runtime, temporal: Client, task_queue: str) -> None:
    """Keeps the metrics up to date until cancelled."""

    async def ask_postgres() -> None:
        _running.set(len(runtime.running))
        for what, number in vars(await queries.workers.backlog(runtime.store, task_queue)).items():
            _open.labels(what).set(number)
        _contact.labels("postgres").set_to_current_time()

    async def ask_temporal() -> None:
        # Temporal Cloud refuses gRPC's own health check to an API key. Every worker makes this call at its start.
        request = DescribeNamespaceRequest(namespace=temporal.namespace)
        await temporal.workflow_service.describe_namespace(request, timeout=timedelta(seconds=5))
        _contact.labels("temporal").set_to_current_time()

    runtime.store.on_commit = count_commit
    await asyncio.gather(every(2, ask_postgres), every(2, ask_temporal))

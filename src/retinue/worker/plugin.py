"""`Plugin`: makes an ordinary Temporal client and worker serve a project."""

import asyncio
import logging
import os
import socket
import uuid
from collections.abc import Awaitable, Callable, Coroutine, Iterator, Sequence
from contextlib import suppress
from datetime import timedelta
from functools import cached_property
from typing import TYPE_CHECKING, Any

from temporalio import activity
from temporalio.common import RawValue
from temporalio.plugin import SimplePlugin
from temporalio.worker import ReplayerConfig, Worker, WorkerConfig
from temporalio.worker.workflow_sandbox import SandboxedWorkflowRunner, SandboxRestrictions

from retinue.definitions.project import Project
from retinue.orchestration.shard import ShardWorkflow
from retinue.orchestration.team import TeamWorkflow
from retinue.settings import Settings
from retinue.storage import queries
from retinue.storage.connection import SingleConnection
from retinue.storage.store import Store
from retinue.tasks.activity import run_subagent
from retinue.tasks.local_activities import LocalActivities
from retinue.tasks.runtime import Runtime
from retinue.tools.terminal import Terminal
from retinue.tools.workdirs.pool import Workdirs
from retinue.types.errors import RetinueError
from retinue.types.messages import ActivityInput, AttemptOutcome
from retinue.worker.logs import masked_logs
from retinue.worker.maintenance import Maintenance, every
from retinue.worker.notifications.notifier import Notifier
from retinue.worker.payloads import data_converter
from retinue.worker.standby import Standby

if TYPE_CHECKING:
    from retinue.worker.tracing import Tracing

log = logging.getLogger("retinue")

SLOTS = 256
"""Subagents at once, unless the worker says otherwise. Most of them only wait for a model."""

_PASSED_THROUGH = (
    "activities", "retinue.types", "retinue.definitions", "retinue.orchestration",
    "retinue.tasks", "retinue.agents", "retinue.tools", "retinue.journal",
    "pydantic", "pydantic_core", "pydantic_ai", "annotated_types", "typing_extensions",
    "beartype",  # loading MCP installs its import hook, which then takes part in every import
)  # fmt: skip
"""A project's `workflows` are not, so the sandbox still catches a team that reads a file or the clock."""


class Plugin(SimplePlugin):
    """Pass it to `Client.connect(plugins=[...])`. A `Worker` on that client then serves the project's teams."""

    def __init__(self, project: str | os.PathLike[str] = ".") -> None:
        self._settings = Settings(project)
        self._worker_id = f"{socket.gethostname()[:40]}:{os.getpid()}:{uuid.uuid4().hex[:6]}"
        self._store = self._settings.new_store(self._worker_id)
        self._runtime: Runtime | None = None
        self._tracing: Tracing | None = None
        self._metrics = False
        self._terminal: Terminal | None = None
        super().__init__("retinue", data_converter=data_converter(self._ready, self._settings.keyring))

    @property
    def task_queue(self) -> str:
        """The task queue that `RETINUE_TASK_QUEUE` names."""
        return self._settings.task_queue

    async def _ready(self) -> Store:
        await self._settings.open(self._store)
        return self._store

    @cached_property
    def _project(self) -> Project:
        # For a wrapped command, a folder with no code to import stands in.
        project = Project(self._settings.home if self._terminal else self._settings.root)
        project.read_code()
        return project

    def _add_workflows(self, config: Any) -> None:
        config["workflows"] = [*config.get("workflows", ()), TeamWorkflow, ShardWorkflow]
        runner = config.get("workflow_runner")
        if isinstance(runner, SandboxedWorkflowRunner):
            restrictions: SandboxRestrictions = runner.restrictions.with_passthrough_modules(*_PASSED_THROUGH)
            config["workflow_runner"] = SandboxedWorkflowRunner(restrictions=restrictions)

    def configure_replayer(self, config: ReplayerConfig) -> ReplayerConfig:
        """Adds the workflows, so that a `Replayer` can replay a run's history."""
        self._project  # noqa: B018 - puts its modules on the path
        self._add_workflows(config)
        return super().configure_replayer(config)

    def configure_worker(self, config: WorkerConfig) -> WorkerConfig:
        """Adds the workflows and activities, and sets what quick recovery needs."""
        if config["client"].data_converter is not self.data_converter:
            raise RetinueError("Give retinue.Plugin to Client.connect(plugins=[...]), not to the Worker.")
        runtime = self._runtime = Runtime(self._settings, self._project, self._store, self._worker_id, self._terminal)
        for problem in runtime.project.broken.values():
            log.warning("A file did not load: %s", self._store.masker.text(str(problem)))

        @activity.defn(dynamic=True)
        async def subagent(args: Sequence[RawValue]) -> AttemptOutcome:
            return await run_subagent(
                runtime, activity.payload_converter().from_payload(args[0].payload, ActivityInput)
            )

        self._add_workflows(config)
        config["activities"] = [*config.get("activities", ()), subagent, *LocalActivities(runtime).all()]
        if not config.get("tuner"):
            config["max_concurrent_activities"] = config.get("max_concurrent_activities") or SLOTS
        drain = timedelta(seconds=self._settings.config.drain_timeout)
        config["graceful_shutdown_timeout"] = config.get("graceful_shutdown_timeout") or drain
        # A dead worker's sticky queue holds its workflows up for this long.
        config["sticky_queue_schedule_to_start_timeout"] = timedelta(seconds=1)
        # By default a heartbeat is held back for 80% of the timeout, and a short outage then costs the attempt.
        often = timedelta(seconds=self._settings.config.heartbeat_timeout / 4)
        config["max_heartbeat_throttle_interval"] = min(config.get("max_heartbeat_throttle_interval", often), often)
        if _wants_traces(self._settings):
            from retinue.worker.tracing import Tracing

            self._tracing = Tracing(self._store, config["task_queue"])
            config["interceptors"] = [*config.get("interceptors", ()), self._tracing]
        return config

    async def run_worker(self, worker: Worker, next: Callable[[Worker], Awaitable[None]]) -> None:
        """Runs the worker, with Postgres connected and the background jobs beside it."""
        # The process may be a user's own, whose other loggers are not ours to change.
        with masked_logs(self._store.masker, only=("retinue", "temporalio")):
            await self._ready()
            notifier = Notifier(self._settings, self._store, worker.task_queue)
            jobs = [asyncio.create_task(job) for job in (*self._background_jobs(worker), notifier.run())]
            try:
                await next(worker)
            finally:
                with suppress(Exception):  # the next worker sends what is left
                    await asyncio.wait_for(notifier.flush(), 5)
                for job in jobs:
                    job.cancel()
                if self._tracing:
                    with suppress(Exception):  # the next worker sends what is left
                        await asyncio.wait_for(self._tracing.send_spans(), 5)
                if self._runtime:
                    await self._runtime.resources.shared(Workdirs).close()
                with suppress(RetinueError):
                    await self._store.db.use(self._leave, patience=0)
                await self._store.db.close()

    async def _leave(self, connection: Any, is_retry: bool) -> None:
        await queries.workers.leave(SingleConnection(connection), self._worker_id)

    def _background_jobs(self, worker: Worker) -> Iterator[Coroutine[Any, Any, None]]:
        runtime = self._runtime
        assert runtime
        log.info("Serving task queue %s: %s", worker.task_queue, ", ".join(runtime.project.team_names()) or "no teams")
        yield Maintenance(runtime, worker.client, worker.task_queue).run()
        yield every(0.5, Standby(runtime, worker.task_queue).import_libraries)
        if self._tracing:
            yield every(1, self._tracing.send_spans)
        if self._metrics:
            from retinue.worker.metrics import measure

            yield measure(runtime, worker.client, worker.task_queue)


def _wants_traces(settings: Settings) -> bool:
    def otel(*names: str) -> str:
        return next(filter(None, (settings.variable(f"OTEL_{name}") for name in names)), "").lower()

    endpoint = otel("EXPORTER_OTLP_TRACES_ENDPOINT", "EXPORTER_OTLP_ENDPOINT")
    if otel("SDK_DISABLED") == "true" or "otlp" not in (otel("TRACES_EXPORTER") or "otlp" * bool(endpoint)):
        return False
    if otel("EXPORTER_OTLP_TRACES_PROTOCOL", "EXPORTER_OTLP_PROTOCOL") not in ("", "http/protobuf"):
        log.warning("No traces are sent: set OTEL_EXPORTER_OTLP_PROTOCOL to http/protobuf, usually on port 4318")
        return False
    return True

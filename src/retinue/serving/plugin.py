"""`Plugin`: makes an ordinary Temporal client and worker serve a project."""

import asyncio
import logging
import os
import socket
import uuid
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from datetime import timedelta
from functools import cached_property
from typing import Any

from temporalio import activity
from temporalio.common import RawValue
from temporalio.plugin import SimplePlugin
from temporalio.worker import ReplayerConfig, Worker, WorkerConfig
from temporalio.worker.workflow_sandbox import SandboxedWorkflowRunner, SandboxRestrictions

from retinue.audit.store import Store
from retinue.execution.activity import run_subagent
from retinue.execution.bookkeeper import Bookkeeper
from retinue.execution.runtime import Runtime
from retinue.model.errors import RetinueError
from retinue.model.messages import Job, Outcome
from retinue.orchestration.shard import ShardWorkflow
from retinue.orchestration.team import TeamWorkflow
from retinue.serving.janitor import Janitor
from retinue.serving.payloads import data_converter
from retinue.settings import Settings
from retinue.teams.project import Project

log = logging.getLogger("retinue")

SLOTS = 256
"""Subagents at once, unless the worker says otherwise. Most of them only wait for a model."""

_PASSED_THROUGH = (
    "activities", "retinue.model", "retinue.teams", "retinue.orchestration", "retinue.execution",
    "pydantic", "pydantic_core", "pydantic_ai", "annotated_types", "typing_extensions",
)  # fmt: skip
"""A project's `workflows` are not, so the sandbox still catches a team that reads a file or the clock."""


class Plugin(SimplePlugin):
    """Pass it to `Client.connect(plugins=[...])`. A `Worker` on that client then serves the project's teams."""

    def __init__(self, project: str | os.PathLike[str] = ".") -> None:
        self._settings = Settings(project)
        self._worker_id = f"{socket.gethostname()[:40]}:{os.getpid()}:{uuid.uuid4().hex[:6]}"
        self._store = self._settings.new_store(self._worker_id)
        self._runtime: Runtime | None = None
        super().__init__("retinue", data_converter=data_converter(self._ready, self._settings.vault))

    @property
    def task_queue(self) -> str:
        """`RETINUE_TASK_QUEUE`."""
        return self._settings.task_queue

    async def _ready(self) -> Store:
        await self._settings.open(self._store)
        return self._store

    @cached_property
    def _project(self) -> Project:
        return Project(self._settings.root)

    def _add_workflows(self, config: Any) -> None:
        config["workflows"] = [*config.get("workflows", ()), TeamWorkflow, ShardWorkflow]
        runner = config.get("workflow_runner")
        if isinstance(runner, SandboxedWorkflowRunner):
            restrictions: SandboxRestrictions = runner.restrictions.with_passthrough_modules(*_PASSED_THROUGH)
            config["workflow_runner"] = SandboxedWorkflowRunner(restrictions=restrictions)

    def configure_replayer(self, config: ReplayerConfig) -> ReplayerConfig:
        self._project  # noqa: B018 - puts its modules on the path
        self._add_workflows(config)
        return super().configure_replayer(config)

    def configure_worker(self, config: WorkerConfig) -> WorkerConfig:
        if config["client"].data_converter is not self.data_converter:
            raise RetinueError("Give retinue.Plugin to Client.connect(plugins=[...]), not to the Worker.")
        runtime = self._runtime = Runtime(self._settings, self._project, self._store, self._worker_id)
        for problem in runtime.project.broken.values():
            log.warning("A file did not load: %s", problem)

        @activity.defn(dynamic=True)
        async def subagent(args: Sequence[RawValue]) -> Outcome:
            return await run_subagent(runtime, activity.payload_converter().from_payload(args[0].payload, Job))

        self._add_workflows(config)
        config["activities"] = [*config.get("activities", ()), subagent, *Bookkeeper(runtime).activities()]
        if not config.get("tuner"):
            config["max_concurrent_activities"] = config.get("max_concurrent_activities") or SLOTS
        drain = timedelta(seconds=self._settings.config.drain_timeout)
        config["graceful_shutdown_timeout"] = config.get("graceful_shutdown_timeout") or drain
        # A dead worker's sticky queue holds its workflows up for this long.
        config["sticky_queue_schedule_to_start_timeout"] = timedelta(seconds=1)
        return config

    async def run_worker(self, worker: Worker, next: Callable[[Worker], Awaitable[None]]) -> None:
        runtime = self._runtime
        assert runtime
        await self._ready()
        log.info("Serving task queue %s: %s", worker.task_queue, ", ".join(runtime.project.team_names()) or "no teams")
        chores = asyncio.create_task(Janitor(runtime, worker.client, worker.task_queue).run())
        try:
            await next(worker)
        finally:
            chores.cancel()
            with suppress(RetinueError):
                await self._store.db.fetch("workers.leave", self._worker_id, patience=0)
            await self._store.db.close()

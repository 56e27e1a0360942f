"""Readies a worker to take over from the others, by importing what their running tasks use.

pydantic-ai and a provider's SDK take longer to import than a dead worker takes to be noticed.
"""

import sys

from retinue.agents.kinds import runner_for
from retinue.storage import queries
from retinue.tasks.runtime import Runtime
from retinue.types.specs import MODEL_KINDS


class Standby:
    """A worker that is alone on its task queue imports nothing ahead of its use."""

    def __init__(self, runtime: Runtime, task_queue: str) -> None:
        self._runtime, self._queue = runtime, task_queue

    async def import_libraries(self) -> None:
        """Looks at a few of each other worker's tasks. It connects to no provider, and starts no local model."""
        runtime = self._runtime
        for task in await queries.workers.running_elsewhere(runtime.store, self._queue, runtime.worker_id):
            definition = await runtime.definition(task.definition)
            runner_for(definition, runtime.project)
            if definition.kind in MODEL_KINDS and "pydantic_ai" in sys.modules:  # without it, a function asks no model
                from retinue.agents.pydantic_ai.models import Models

                await runtime.resources.shared(Models).import_providers(task.model)

"""The worker that `retinue worker` and an attached `retinue run` start."""

import asyncio
import logging
from pathlib import Path

from temporalio.worker import Worker

from retinue.serving.connecting import connect
from retinue.serving.logs import masked_logs
from retinue.serving.plugin import Plugin

log = logging.getLogger("retinue")


async def serve(project: Path, stop: asyncio.Event, *, slots: int | None = None, metrics: bool = False) -> None:
    """Once `stop` is set, calls in flight finish, and their tasks go on elsewhere."""
    plugin = Plugin(project)
    plugin._metrics = metrics
    with masked_logs(plugin._store.masker):
        client = await connect(plugin._settings, plugins=[plugin])
        worker = Worker(client, task_queue=plugin.task_queue, max_concurrent_activities=slots)
        running, stopping = asyncio.create_task(worker.run()), asyncio.create_task(stop.wait())
        await asyncio.wait([running, stopping], return_when=asyncio.FIRST_COMPLETED)
        stopping.cancel()
        if stop.is_set():
            log.info("Stopping, once calls in flight have finished")
        shutdown = asyncio.create_task(worker.shutdown())
        try:
            await running
        finally:
            shutdown.cancel()

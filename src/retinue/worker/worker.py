"""The worker that `retinue worker` and an attached `retinue run` start."""

import asyncio
import logging
from pathlib import Path
from typing import Any

from temporalio.client import Client
from temporalio.worker import Worker

from retinue.tools.terminal import Terminal
from retinue.types.specs import wrap_queue
from retinue.worker.connecting import connect
from retinue.worker.logs import masked_logs
from retinue.worker.plugin import Plugin

log = logging.getLogger("retinue")


async def serve(project: Path, stop: asyncio.Event, *, slots: int | None = None, metrics: bool = False) -> None:
    """Runs a worker. Once `stop` is set, calls in flight finish, and their tasks go on elsewhere."""
    plugin = Plugin(project)
    plugin._metrics = metrics
    await _serve(plugin, stop, slots)


async def serve_wrapped(project: Path, stop: asyncio.Event, run_id: str, terminal: Terminal) -> None:
    """Like `serve`, for the one run of `retinue wrap`."""
    plugin = Plugin(project)
    plugin._settings.task_queue, plugin._terminal = wrap_queue(run_id), terminal
    await _serve(plugin, stop, None)


async def _serve(plugin: Plugin, stop: asyncio.Event, slots: int | None) -> None:
    async def reach_servers() -> Client:
        client = await connect(plugin._settings, plugins=[plugin])
        await plugin._ready()
        return client

    with masked_logs(plugin._store.masker):
        if not await _ends_first(reaching := asyncio.create_task(reach_servers()), stop):
            reaching.cancel()
            return
        worker = Worker(reaching.result(), task_queue=plugin.task_queue, max_concurrent_activities=slots)
        if not await _ends_first(running := asyncio.create_task(worker.run()), stop):
            log.info("Stopping, once calls in flight have finished")
        shutdown = asyncio.create_task(worker.shutdown())
        try:
            await running
        finally:
            shutdown.cancel()


async def _ends_first(work: "asyncio.Task[Any]", stop: asyncio.Event) -> bool:
    stopping = asyncio.create_task(stop.wait())
    await asyncio.wait([work, stopping], return_when=asyncio.FIRST_COMPLETED)
    stopping.cancel()
    return work.done()

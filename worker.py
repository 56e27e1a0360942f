"""An ordinary Temporal worker that serves `workflows/` and `activities/`. Add your own workflows beside them."""

import asyncio
import signal
from pathlib import Path

from temporalio.client import Client
from temporalio.worker import Worker

import retinue

PROJECT = Path(__file__).parent


async def main() -> None:
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)

    plugin = retinue.Plugin(PROJECT)
    client = await Client.connect(**retinue.temporal_options(PROJECT), plugins=[plugin])
    async with Worker(client, task_queue=plugin.task_queue):
        print(f"Serving task queue {plugin.task_queue}. Ctrl-C stops.", flush=True)
        await stop.wait()


if __name__ == "__main__":
    asyncio.run(main())

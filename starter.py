"""Starts, signals and follows a run with the plain Temporal client. Run `worker.py` beside it."""

import asyncio
import sys
import uuid
from pathlib import Path

from temporalio.client import Client

import retinue

PROJECT = Path(__file__).parent


async def main() -> None:
    plugin = retinue.Plugin(PROJECT)  # a client needs it only to read results that are large or encrypted
    client = await Client.connect(**retinue.temporal_options(PROJECT), plugins=[plugin])
    request = {"question": sys.argv[1]} if len(sys.argv) > 1 else {}
    run = await client.start_workflow(
        "report", request, id=f"report-{uuid.uuid4().hex[:8]}", task_queue=plugin.task_queue
    )
    print(f"Started {run.id}", file=sys.stderr)

    await run.signal("pause")
    await run.signal("resume", {"by": "starter.py", "reason": "That was only to show how."})

    result = asyncio.create_task(run.result())
    while not (await asyncio.wait([result], timeout=5))[0]:
        print(await run.query("status"), file=sys.stderr)
    print(await result)


if __name__ == "__main__":
    asyncio.run(main())

"""What the benchmarks of speed and scale run on: throwaway servers, and workers of `speed_project`."""

import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import psutil

from retinue.stack import Stack
from retinue.testing import Harness

PROJECT = Path(__file__).parent / "speed_project"
sys.path.append(str(PROJECT))


@contextmanager
def servers():
    with tempfile.TemporaryDirectory() as folder:
        stack = Stack(Path(folder), lambda line: None)
        try:
            yield stack
        finally:
            stack.down()
    print(f"{psutil.cpu_count()} cores, load average {psutil.getloadavg()[0]:.1f}")


@contextmanager
def serving(stack, processes=1):
    """Yields a harness with an empty database, and its worker, once every process serves."""
    with Harness(PROJECT, stack) as harness, tempfile.NamedTemporaryFile() as log:
        worker = harness.start_worker("--processes", str(processes), log=log)
        while Path(log.name).read_bytes().count(b"Serving") < processes:
            if worker.poll() is not None:
                raise SystemExit(Path(log.name).read_text())
            time.sleep(0.05)
        yield harness, worker
        worker.terminate()
        worker.wait()


async def result(client, team, given):
    """Starts a run, and returns its id and its output as soon as Temporal has that."""
    run = await client.start(team, given)
    return run, await (await client.temporal()).get_workflow_handle(run).result()

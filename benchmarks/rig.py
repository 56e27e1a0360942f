"""What the benchmarks run on: throwaway servers, projects and workers."""

import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import asyncpg
import psutil

from retinue.embedded import Stack
from retinue.testing import Harness

PROJECT = Path(__file__).parent / "speed_project"
sys.path.append(str(PROJECT))


@contextmanager
def servers():
    psutil.cpu_times_percent()
    with tempfile.TemporaryDirectory() as folder:
        stack = Stack(Path(folder), lambda line: None)
        try:
            yield stack
        finally:
            stack.down()
    stolen = getattr(psutil.cpu_times_percent(), "steal", 0)  # by other guests of a virtual machine's host
    print(f"{psutil.cpu_count()} cores, load average {psutil.getloadavg()[0]:.1f}, {stolen:.0f}% of CPU time stolen")


@contextmanager
def project_of(files):
    """Yields a harness, on servers of its own, for a project that has just these files."""
    with tempfile.TemporaryDirectory() as folder, servers() as stack:
        for name, text in files.items():
            Path(folder, name).parent.mkdir(exist_ok=True)
            Path(folder, name).write_text(text)
        with Harness(Path(folder), stack) as harness:
            yield harness


def start_serving(harness, processes=1):
    """Returns a worker, once each of its processes serves."""
    with tempfile.NamedTemporaryFile() as log:
        worker = harness.start_worker("--processes", str(processes), log=log)
        while Path(log.name).read_bytes().count(b"Serving") < processes:
            if worker.poll() is not None:
                raise SystemExit(Path(log.name).read_text())
            time.sleep(0.02)
    return worker


@contextmanager
def serving(stack, processes=1):
    """Yields a harness for `speed_project`, with an empty database, and its worker."""
    with Harness(PROJECT, stack) as harness:
        worker = start_serving(harness, processes)
        yield harness, worker
        worker.terminate()
        worker.wait()


async def result(client, team, given, **options):
    """Starts a run, and returns its id and its output as soon as Temporal has that."""
    run = await client.start(team, given, **options)
    return run, await (await client.temporal()).get_workflow_handle(run).result()


async def sql(harness, query):
    """The one value that a query gives in the harness's database."""
    connection = await asyncpg.connect(harness.env["RETINUE_DATABASE_URL"])
    try:
        return await connection.fetchval(query)
    finally:
        await connection.close()

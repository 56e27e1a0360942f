"""`retinue worker` as a process: its log, its signals, its port, and its children if it has any."""

import asyncio
import gc
import logging
import os
import signal
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from retinue.definitions.config_file import load_config
from retinue.storage.masking import Masker
from retinue.types.errors import RetinueError
from retinue.worker.logs import log_to_stderr, masked_logs
from retinue.worker.supervisor import REFUSED, supervise

log = logging.getLogger("retinue")

GC_THRESHOLDS = (50_000, 1, 1)
"""For Python's garbage collector, which by default takes a seventh of a busy worker's time.

Young objects are collected seldom. Old ones must then follow soon: a workflow that Temporal drops from its cache is
old, and full of cycles.
"""


@dataclass(frozen=True)
class WorkerOptions:
    """The flags of `retinue worker`."""

    processes: int
    slots: int | None
    health_host: str
    health_port: int | None
    log_json: bool
    until_idle: bool


def run_worker(options: WorkerOptions) -> int:
    """Serves the project in the current folder until a signal stops it. Returns the exit status."""
    return _with_logging(_run_main_process, options)


def _with_logging(work: Callable[[WorkerOptions], int], options: WorkerOptions) -> int:
    log_to_stderr(as_json=options.log_json)
    with ExitStack() as stack:
        try:
            stack.enter_context(masked_logs(Masker(load_config(Path().resolve()).mask)))
            return work(options)
        except RetinueError as error:
            log.error("%s", error)
            return REFUSED
        except Exception:
            log.exception("The worker crashed")
            return 1


def _run_main_process(options: WorkerOptions) -> int:
    with ExitStack() as stack:
        folder = None
        if options.health_port:
            from retinue.worker.health import health_server

            if options.processes > 1:
                folder = stack.enter_context(TemporaryDirectory(prefix="retinue-metrics-"))
                os.environ["PROMETHEUS_MULTIPROC_DIR"] = folder
            stack.enter_context(health_server(options.health_host, options.health_port, options.processes, folder))
        if options.processes == 1:
            return _run_one_worker(options)
        return supervise(
            partial(_with_logging, _run_one_worker, options), options.processes, partial(_drop_gauges, folder)
        )


def _drop_gauges(folder: str | None, pid: int) -> None:
    if folder:
        from prometheus_client.multiprocess import mark_process_dead

        mark_process_dead(pid, folder)  # type: ignore[no-untyped-call]


def _run_one_worker(options: WorkerOptions) -> int:
    from retinue.settings import Settings
    from retinue.worker.idling import serve_until_idle
    from retinue.worker.worker import serve

    gc.set_threshold(*GC_THRESHOLDS)

    async def until_signalled() -> None:
        stop = asyncio.Event()

        def stopping() -> None:
            stop.set()
            signal.signal(signal.SIGINT, signal.SIG_DFL)

        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stopping)
        work = partial(serve, Path(), slots=options.slots, metrics=bool(options.health_port))
        await (serve_until_idle(Settings(), stop, work) if options.until_idle else work(stop))

    asyncio.run(until_signalled())
    return 0

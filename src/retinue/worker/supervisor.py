"""Keeps several worker processes running, and stops them together."""

import logging
import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess

log = logging.getLogger("retinue")

REFUSED = 2
"""The exit status of a worker that could not start."""

_STEADY_SECONDS = 60
_LONGEST_PAUSE = 30


@dataclass
class _Slot:
    process: BaseProcess | None = None
    starts_at: float = 0
    pause: float = 0
    """Before the next start. It grows while the process keeps dying young."""
    first: bool = True


def supervise(work: Callable[[], int], processes: int, on_exit: Callable[[int], None]) -> int:
    """Runs `work`, which must be picklable, in each process until SIGTERM or SIGINT. Returns the exit status."""
    slots = [_Slot() for _ in range(processes)]
    statuses: list[int] = []  # any entry means that it is stopping
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: statuses.append(0))

    while not statuses:
        for slot in slots:
            if slot.process is None and time.monotonic() >= slot.starts_at:
                slot.process = multiprocessing.get_context("spawn").Process(target=_child, args=(work,))
                slot.process.start()
        wait([slot.process.sentinel for slot in slots if slot.process], 0.2)
        for slot in slots:
            if not statuses and (process := slot.process) and process.exitcode is not None:
                on_exit(process.pid or 0)
                if slot.first and process.exitcode == REFUSED:  # wrong settings, which no restart mends
                    statuses.append(REFUSED)
                    break
                pause = slot.pause if time.monotonic() - slot.starts_at < _STEADY_SECONDS else 0
                log.warning(
                    "Process %s ended with status %d; another starts in %g s", process.pid, process.exitcode, pause
                )
                slot.process, slot.first, slot.starts_at = None, False, time.monotonic() + pause
                slot.pause = min(pause * 2 or 1, _LONGEST_PAUSE)

    signal.signal(signal.SIGINT, signal.SIG_DFL)  # a second Ctrl-C does not wait for calls in flight
    running = [slot.process for slot in slots if slot.process]
    for process in running:
        process.terminate()
    for process in running:
        process.join()
    return statuses[0]


def _child(work: Callable[[], int]) -> None:
    def end_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os.kill(os.getpid(), signal.SIGKILL)

    signal.signal(signal.SIGINT, signal.SIG_DFL)
    threading.Thread(target=end_with_parent, daemon=True).start()
    raise SystemExit(work())

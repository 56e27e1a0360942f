"""Watches what a command uses. Unlike the kernel's limits on a process, this also holds for root and for a sum."""

import asyncio
import shutil
from contextlib import suppress
from pathlib import Path

import psutil

from retinue.definitions.config_file import CONFIG_FILE
from retinue.types.config import SandboxConfig

_INTERVAL_SECONDS = 0.25
_LEAST_FREE_BYTES = 256 * 2**20


class LimitExceeded(Exception):
    """A command was ended for what it used."""


async def watch(pid: int, folder: Path, limits: SandboxConfig) -> None:
    """Raises `LimitExceeded` once the process and those below it are past a limit."""
    while True:
        await asyncio.sleep(_INTERVAL_SECONDS)
        with suppress(psutil.NoSuchProcess):
            await asyncio.to_thread(_check, pid, folder, limits)


def _check(pid: int, folder: Path, limits: SandboxConfig) -> None:
    processes, memory = psutil.Process(pid).children(recursive=True), 0
    if len(processes) > limits.processes:
        raise LimitExceeded(f"It had more than {limits.processes} processes, the sandbox.processes of {CONFIG_FILE}.")
    for process in processes:
        with suppress(psutil.Error):
            memory += process.memory_info().rss
    if memory > limits.memory_mb * 2**20:
        raise LimitExceeded(f"It used more than {limits.memory_mb:,} MB, the sandbox.memory_mb of {CONFIG_FILE}.")
    if shutil.disk_usage(folder).free < _LEAST_FREE_BYTES:
        raise LimitExceeded(f"The worker's disk had less than {_LEAST_FREE_BYTES // 2**20} MiB left.")

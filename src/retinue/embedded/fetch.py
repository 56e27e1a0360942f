"""Installs one conda package: run with CHANNEL SPEC PREFIX DOWNLOADS, with progress on stdout.

It runs as a separate process, to keep rattler's event loop and native threads out of the caller's process, and to have
a umask of its own.
"""

import asyncio
import os
import sys
from pathlib import Path

import rattler

from retinue.embedded.progress import ProgressPrinter


class _DownloadReporter(rattler.InstallerReporter):
    def __init__(self, total: int) -> None:
        self._printer = ProgressPrinter(total, lambda share: print(f"progress {share}", flush=True))
        self._downloaded: dict[int, int] = {}

    # What these two return is the id by which rattler later reports on the download.
    def on_populate_cache_start(self, operation: int, package_name: str) -> int:
        return operation

    def on_download_start(self, cache_entry: int) -> int:
        return cache_entry

    def on_download_progress(self, download_idx: int, progress: int, total: int | None) -> None:
        self._printer.add(progress - self._downloaded.get(download_idx, 0))
        self._downloaded[download_idx] = progress


async def _install(channel: str, spec: str, prefix: Path, downloads: Path) -> None:
    records = await rattler.solve(
        [channel],
        [spec],
        gateway=rattler.Gateway(cache_dir=downloads / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    total = sum(record.size or 0 for record in records)
    print(f"progress {total / 1e6:.0f} MB to download", flush=True)
    progress = _DownloadReporter(total)  # type: ignore[abstract]  # the other callbacks are optional
    await rattler.install(records, prefix, cache_dir=downloads / "packages", reporter=progress)


if __name__ == "__main__":
    try:
        asyncio.run(_install(sys.argv[1], sys.argv[2], Path(sys.argv[3]), Path(sys.argv[4])))
    except Exception as error:  # rattler's errors share no base class
        print(error, flush=True)
        os._exit(1)
    os._exit(0)  # rattler's threads sometimes crash an interpreter that is shutting down

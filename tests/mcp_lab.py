"""Runs `tools/plain_mcp_server.py` over HTTP, and watches its processes."""

import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from lab import until

PLAIN_SERVER = str(Path(__file__).parent / "tools/plain_mcp_server.py")


def quick_first(*values, quick=1):
    """Parameters of a test. All but the first `quick` of them are marked slow."""
    return [*values[:quick], *(pytest.param(value, marks=pytest.mark.slow) for value in values[quick:])]


def for_kinds(*kinds, quick=1):
    return pytest.mark.parametrize("kind", quick_first(*kinds, quick=quick))


class HttpServer:
    """It keeps its port when it is started again."""

    def __init__(self, folder):
        self._folder, self._port = folder, 0
        self.start()
        self.url = f"http://127.0.0.1:{self._port}/mcp"

    def start(self):
        command = [sys.executable, PLAIN_SERVER, str(self._port)]
        self._process = subprocess.Popen(command, cwd=self._folder, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
        with self._process.stdout as output:
            self._port = int(output.readline())

    def stop(self):
        self._process.kill()
        self._process.wait()

    def restart(self):
        self.stop()
        self.start()


def is_gone(pid):
    try:
        return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def kill(pid):
    psutil.Process(int(pid)).kill()
    until(lambda: is_gone(pid))

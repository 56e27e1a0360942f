"""Gives the worker a listening socket inside a sandbox's network, from where nothing else can be reached.

This file also runs as a script, in the new network namespace and before the sandbox. There it listens on `PORT`, passes
that socket to the worker through a Unix socket, and then becomes the command. So it imports nothing of Retinue's.
"""

import asyncio
import os
import signal
import socket
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

PORT = 7787


class Handover:
    """The worker's end."""

    def __init__(self, server: socket.socket) -> None:
        self.launcher = [sys.executable, "-I", "-S", __file__, server.getsockname()]
        """What to put before the command."""
        self._server = server

    async def listener(self) -> socket.socket:
        """Waits for the socket."""
        connection, _ = await asyncio.get_running_loop().sock_accept(self._server)
        with connection:
            connection.setblocking(True)
            _, descriptors, _, _ = await asyncio.to_thread(socket.recv_fds, connection, 1, 1)
        return socket.socket(fileno=descriptors[0])


@contextmanager
def handover() -> Iterator[Handover]:
    """Within this, one command can be launched."""
    with tempfile.TemporaryDirectory(prefix="retinue-") as folder, socket.socket(socket.AF_UNIX) as server:
        server.bind(f"{folder}/socket")
        server.listen()
        server.setblocking(False)
        yield Handover(server)


if __name__ == "__main__":
    with socket.create_server(("127.0.0.1", PORT)) as listener, socket.socket(socket.AF_UNIX) as worker:
        worker.connect(sys.argv[1])
        socket.send_fds(worker, [b"."], [listener.fileno()])
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execv(sys.argv[2], sys.argv[2:])

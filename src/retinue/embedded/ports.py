"""Choosing loopback ports, without a race between projects or users that start at the same moment."""

import random
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from retinue.types.errors import RetinueError

LOOPBACK = "127.0.0.1"

# Below the ports that systems hand to outgoing connections, so that one is still free at the next start.
_SPARE_PORTS = range(20000, 32000)
_RELEASE_SECONDS = 2


@contextmanager
def reserve(*preferred: int) -> Iterator[int]:
    """Yields the first free TCP port of `preferred`, or else a spare one. Start listening before leaving.

    The reservation is the UDP port of the same number: a lock that all users share, that needs no file,
    and that the system releases if we die.
    """
    for port in (*preferred, *random.SystemRandom().sample(_SPARE_PORTS, 100)):
        with socket.socket(type=socket.SOCK_DGRAM) as reservation:
            try:
                reservation.bind((LOOPBACK, port))
                _try_tcp(port)
            except OSError:
                continue
            yield port
            return
    raise RetinueError(f"No port on {LOOPBACK} can be opened. Check that the loopback interface is up.")


def wait_until_free(port_numbers: list[int]) -> None:
    """Waits briefly for a killed server's ports, which stay bound for a moment after its process is gone."""
    deadline = time.monotonic() + _RELEASE_SECONDS
    for port in port_numbers:
        while time.monotonic() < deadline:
            with suppress(OSError):
                _try_tcp(port)
                break
            time.sleep(0.02)


def _try_tcp(port: int) -> None:
    # macOS lets a loopback bind shadow a server on all addresses, so try both. Nothing listens here.
    for host in (LOOPBACK, ""):
        with socket.socket() as trial:
            trial.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)  # as the servers do
            trial.bind((host, port))


def responds(port: int, probe: bytes) -> bool:
    """Whether a server replies to `probe`. Connecting is not enough: that succeeds even while a server is dying."""
    try:
        with socket.create_connection((LOOPBACK, port), timeout=2) as connection:
            connection.sendall(probe)
            return bool(connection.recv(4096))
    except OSError:
        return False

"""Network namespaces that stand for hosts. The soak's own is their router, and none has a way out of it."""

import ctypes
import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from retinue.embedded import programs

_NEW_NETWORK = 0x40000000
_LIBC = ctypes.CDLL(None, use_errno=True)


def _system_call(name: str, *arguments: int) -> None:
    if getattr(_LIBC, name)(*arguments):
        raise SystemExit(f"--hosts needs root on Linux. {name}: {os.strerror(ctypes.get_errno())}")


def _ip(*commands: str) -> None:
    subprocess.run(["ip", "-batch", "-"], input="\n".join(commands), text=True, check=True)


def _new_namespace() -> int:
    """Moves this thread into one, and returns its file descriptor."""
    _system_call("unshare", _NEW_NETWORK)
    _ip("link set lo up")
    return os.open("/proc/thread-self/ns/net", os.O_RDONLY)


class Host:
    """This machine, as it is."""

    address = "127.0.0.1"

    @contextmanager
    def entered(self) -> Iterator[None]:
        """The sockets, threads and processes that this thread makes meanwhile are on the host."""
        yield


class SeparateHost(Host):
    def __init__(self, number: int, router: int) -> None:
        self.address, self._link, self._router = f"10.77.{number}.2", f"host{number}", router
        gateway, router_file = f"10.77.{number}.1", f"/proc/{os.getpid()}/fd/{router}"
        self._namespace = _new_namespace()
        with self.entered():
            _ip(f"link add name eth0 type veth peer name {self._link} netns {router_file}", "link set eth0 up")
            _ip(f"address add {self.address}/24 dev eth0", f"route add default via {gateway}")
        _ip(f"address add {gateway}/24 dev {self._link}", f"link set {self._link} up")

    @contextmanager
    def entered(self) -> Iterator[None]:
        _system_call("setns", self._namespace, _NEW_NETWORK)
        try:
            yield
        finally:
            _system_call("setns", self._router, _NEW_NETWORK)

    @contextmanager
    def unplugged(self) -> Iterator[None]:
        _ip(f"link set {self._link} down")
        yield
        _ip(f"link set {self._link} up")


class Network:
    """Make it before any thread starts, since threads stay in the namespace that they began in."""

    def __init__(self, *, is_split: bool) -> None:
        self.is_split, self._count = is_split, 0
        if is_split:
            for program in ("temporal", "postgres", "bwrap"):  # while they can still be fetched
                programs.find(program, lambda line: None)
            self._router = _new_namespace()
            Path("/proc/sys/net/ipv4/ip_forward").write_text("1")
            _ip("route add blackhole default")  # what is sent over a cut link vanishes, and nobody is told

    def new_host(self) -> Host:
        self._count += 1
        return SeparateHost(self._count, self._router) if self.is_split else Host()

"""The socket of an HTTP server, its address, and the host names that it answers to."""

import ipaddress
import socket
from contextlib import suppress
from urllib.parse import urlsplit

from retinue.types.errors import RetinueError

_LOOPBACK = ("127.0.0.1", "localhost", "::1")


def listen(host: str, port: int, server: str) -> socket.socket:
    """A listening socket. `server` names the server in the error."""
    try:
        family, kind, protocol, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        # asyncio turns Nagle's delay off only where the socket names its protocol, which `create_server` leaves out.
        return socket.socket(family, kind, protocol, socket.create_server(address, family=family).detach())
    except (OSError, UnicodeError) as error:
        why = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise RetinueError(f"{server} cannot listen on {host}:{port}: {why}. Give another --port or --host.") from None


def address_of(listener: socket.socket, host: str) -> str:
    """The URL by which this machine reaches a socket that was bound to `host`."""
    bound, port = listener.getsockname()[:2]
    reachable = "127.0.0.1" if ipaddress.ip_address(bound).is_unspecified else host
    return f"http://{f'[{reachable}]' if ':' in reachable else reachable}:{port}"


def host_names(*names: str) -> set[str]:
    """Loopback's names, and the host of each URL, `HOST:PORT` or bare name."""
    return {*_LOOPBACK, *map(_host_of, names)}


def _host_of(name: str) -> str:
    with suppress(ValueError):
        if (host := urlsplit(name if "//" in name else f"//{name}").hostname) and "*" not in host:
            return host
    raise RetinueError(f"{name!r} is not a host. Write it in full, like retinue.example.org.")

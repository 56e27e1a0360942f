"""Puts the console together, and serves it."""

import ipaddress
import socket
from collections.abc import Callable, Collection
from contextlib import suppress
from importlib.metadata import version
from urllib.parse import urlsplit

import uvicorn
from fastapi import FastAPI
from starlette.middleware.body_limit import RequestBodyLimitMiddleware

from retinue.client import Client
from retinue.client.base import user_name
from retinue.console import pages
from retinue.console.access import ConsoleState, User
from retinue.console.api import actions, analysis, codec, messages, reviews, runs, session, stream
from retinue.console.guard import Guard
from retinue.inspection.links import publish_address
from retinue.console.responses import JsonResponse, add_error_handlers
from retinue.settings import Settings
from retinue.storage.tokens import new_token, token_digest
from retinue.types.errors import RetinueError

_MAX_REQUEST_BYTES = 8 * 2**20
_LOOPBACK = ("127.0.0.1", "localhost", "::1")


def build(state: ConsoleState, hosts: Collection[str]) -> FastAPI:
    """The application, which answers only to those host names."""
    app = FastAPI(
        title="Retinue",
        version=version("retinue"),
        openapi_url="/api/openapi.json",
        docs_url=None,  # those pages load scripts from a CDN
        redoc_url=None,
        default_response_class=JsonResponse,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.console = state
    for part in (session, runs, stream, analysis, reviews, actions, messages, codec, pages):
        app.include_router(part.router)
    add_error_handlers(app, state.client)
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=_MAX_REQUEST_BYTES)
    app.add_middleware(Guard, hosts=hosts, temporal_web=lambda: state.settings.web_link(""))
    return app


async def serve(
    client: Client,
    settings: Settings,
    host: str,
    port: int,
    allowed: Collection[str],
    ready: Callable[[str, str | None], None],
) -> None:
    """Serves the console until a signal stops it.

    `ready` gets the address and, on loopback, an operator's token that ends with the process. On any other address it
    gets no token, because the output there tends to be a log that many can read.
    """
    public = _public_address(settings.variable("RETINUE_CONSOLE_URL"))
    with _listen(host, port) as listener:
        bound, port = listener.getsockname()[:2]
        reachable_host = "127.0.0.1" if ipaddress.ip_address(bound).is_unspecified else host
        address = public or f"http://{f'[{reachable_host}]' if ':' in reachable_host else reachable_host}:{port}"
        token = new_token() if ipaddress.ip_address(bound).is_loopback and not (public or allowed) else None
        users = {token_digest(token): User(user_name() or "operator", "operator")} if token else {}
        state = ConsoleState(client, settings, users)
        app = build(state, {*_LOOPBACK, reachable_host.lower(), *map(_host_of, [address, *allowed])})
        await client.ping()
        settings.web_link("")  # reads Temporal's settings now, and not during the first request
        config = uvicorn.Config(
            app, log_level="warning", lifespan="off", ws="none", server_header=False, timeout_graceful_shutdown=5
        )
        server = uvicorn.Server(config)
        state.is_stopping = lambda: server.should_exit
        with publish_address(settings, address):
            ready(address, token)
            await server.serve([listener])


def _listen(host: str, port: int) -> socket.socket:
    try:
        family, kind, protocol, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        # asyncio turns Nagle's delay off only where the socket names its protocol, which `create_server` leaves out.
        return socket.socket(family, kind, protocol, socket.create_server(address, family=family).detach())
    except (OSError, UnicodeError) as error:
        why = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise RetinueError(
            f"The console cannot listen on {host}:{port}: {why}. Give another --port or --host."
        ) from None


def _public_address(given: str | None) -> str | None:
    address = given and given.rstrip("/")
    if address and (not address.startswith(("http://", "https://")) or address.count("/") > 2):
        raise RetinueError(
            f"RETINUE_CONSOLE_URL is {given!r}. Write it with no path, like https://retinue.example.org."
        )
    return address


def _host_of(name: str) -> str:
    """The host in a URL, in `HOST:PORT`, or in a bare name."""
    with suppress(ValueError):
        if (host := urlsplit(name if "//" in name else f"//{name}").hostname) and "*" not in host:
            return host
    raise RetinueError(f"{name!r} is not a host. Write it in full, like retinue.example.org.")

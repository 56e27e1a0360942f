"""Puts the console together, and serves it."""

import ipaddress
from collections.abc import Callable, Collection
from importlib.metadata import version

import uvicorn
from fastapi import FastAPI
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from retinue.client import Client
from retinue.client.base import user_name
from retinue.console import pages
from retinue.console.access import ConsoleState, User
from retinue.console.api import actions, analysis, codec, evals, messages, reviews, runs, session, stream, uploads
from retinue.console.guard import Guard
from retinue.console.listening import address_of, host_names, listen
from retinue.console.proxy import SignInProxy
from retinue.console.responses import JsonResponse, add_error_handlers
from retinue.inspection.links import publish_address
from retinue.settings import Settings
from retinue.storage.tokens import new_token, token_digest
from retinue.types.errors import RetinueError

_MAX_REQUEST_BYTES = 8 * 2**20
_MAX_BYTES_WITH_FILES = 48 * 2**20
"""For an operator. It holds 32 MiB of files as Base64."""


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
    for part in (session, runs, stream, analysis, evals, reviews, actions, uploads, messages, codec, pages):
        app.include_router(part.router)
    add_error_handlers(app, state.client)
    app.add_middleware(_limit_bodies)
    app.add_middleware(Guard, hosts=hosts, temporal_web=lambda: state.settings.web_link(""))
    return app


def _limit_bodies(app: ASGIApp) -> ASGIApp:
    usual, large = (RequestBodyLimitMiddleware(app, size) for size in (_MAX_REQUEST_BYTES, _MAX_BYTES_WITH_FILES))

    async def limited(scope: Scope, receive: Receive, send: Send) -> None:
        user = scope.get("state", {}).get("user")
        takes_files = user and user.role == "operator" and uploads.ROUTES_WITH_FILES.fullmatch(scope["path"])
        await (large if takes_files else usual)(scope, receive, send)

    return limited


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
    proxy = SignInProxy.of(settings)
    with listen(host, port, "The console") as listener:
        bound, local = listener.getsockname()[0], address_of(listener, host)
        address = public or local
        token = new_token() if ipaddress.ip_address(bound).is_loopback and not (public or allowed or proxy) else None
        users = {token_digest(token): User(user_name() or "operator", "operator")} if token else {}
        state = ConsoleState(client, settings, users, proxy)
        app = build(state, host_names(local, address, *allowed))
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


def _public_address(given: str | None) -> str | None:
    address = given and given.rstrip("/")
    if address and (not address.startswith(("http://", "https://")) or address.count("/") > 2):
        raise RetinueError(
            f"RETINUE_CONSOLE_URL is {given!r}. Write it with no path, like https://retinue.example.org."
        )
    return address

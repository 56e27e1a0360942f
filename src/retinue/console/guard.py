"""Checks every request's host, origin and token, and sets every response's security headers."""

import re
from collections.abc import Callable, Collection
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from retinue.console import pages
from retinue.console.access import SENDERS_ONLY, user_of
from retinue.console.responses import error_response
from retinue.types.errors import RetinueError

_CONTENT_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)
_HEADERS = {
    "Content-Security-Policy": _CONTENT_POLICY,
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}
_CORS_FOR_TEMPORAL_WEB = {
    "Access-Control-Allow-Credentials": "true",
    "Access-Control-Allow-Methods": "POST",
    "Access-Control-Allow-Headers": "authorization, authorization-extras, content-type, x-namespace",
    "Vary": "Origin",
}
_NO_TOKEN_NEEDED = {"/health", "/api/sign-in", *pages.PUBLIC}
_SENDERS_ROUTE = re.compile("POST /api/runs/[^/]+/messages")


class Guard:
    """The outermost middleware. A request reaches a route only if it passes all three checks."""

    def __init__(self, app: ASGIApp, hosts: Collection[str], temporal_web: Callable[[], str | None]) -> None:
        """`temporal_web` gives any address in Temporal Web, the only other site that may call, and only the codec."""
        self._app, self._hosts, self._temporal_web = app, hosts, temporal_web

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Answers the request itself if it is refused, and otherwise passes it on."""
        # Routes match the path as it was sent, so that an escaped slash can be part of a run's id.
        scope["path"] = scope["raw_path"].decode("latin-1")
        request, headers = Request(scope), dict(_HEADERS)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                sent = MutableHeaders(scope=message)
                for name, value in headers.items():
                    sent.setdefault(name, value)
            await send(message)

        try:
            early_response = (
                self._refuse_host(request)
                or self._refuse_site(request, headers)
                or await _refuse_unauthenticated(request)
            )
        except HTTPException as error:
            early_response = error_response(error.status_code, error.detail)
        except RetinueError as error:
            early_response = error_response(503, str(error))
        await (early_response or self._app)(scope, receive, send_with_headers)

    def _refuse_host(self, request: Request) -> Response | None:
        """Stops DNS rebinding, in which a stranger's name points at this machine to share the console's origin."""
        given = request.headers.get("host", "")
        name, _, port = given.rpartition(":")
        host = (name if port.isdigit() else given).strip("[]").lower()
        if host in self._hosts:
            return None
        return error_response(
            400, f"The console does not answer to the host {host[:100]!r}. Admit it with --allow-host."
        )

    def _refuse_site(self, request: Request, headers: dict[str, str]) -> Response | None:
        """Stops requests that another site's page makes with the user's cookie."""
        origin, path = request.headers.get("origin"), request.scope["path"]
        if origin and path.startswith("/codec/") and origin == _origin_of(self._temporal_web()):
            headers |= _CORS_FOR_TEMPORAL_WEB | {"Access-Control-Allow-Origin": origin}
            return Response(status_code=204) if request.method == "OPTIONS" else None
        same_origin = origin is None or origin.partition("://")[2] == request.headers["host"]
        from_console = request.headers.get("sec-fetch-site", "none") in ("same-origin", "none")
        opens_page = request.method == "GET" and pages.is_page(path)  # any site may link to a page
        if same_origin and (from_console or opens_page):
            return None
        return error_response(403, "Requests from other sites are refused.")


async def _refuse_unauthenticated(request: Request) -> Response | None:
    if request.scope["path"] in _NO_TOKEN_NEEDED:
        return None
    request.state.user = await user_of(request)
    if user := request.state.user:
        is_allowed = user.role != "sender" or _SENDERS_ROUTE.fullmatch(f"{request.method} {request.scope['path']}")
        return None if is_allowed else error_response(403, SENDERS_ONLY)
    if request.method == "GET" and pages.is_page(request.scope["path"]):
        return pages.sign_in_page(401)
    return error_response(
        401, "Sign in, or send a token as `Authorization: Bearer TOKEN`. `retinue token create` makes one."
    )


def _origin_of(address: str | None) -> str | None:
    return address and "{0.scheme}://{0.netloc}".format(urlsplit(address))

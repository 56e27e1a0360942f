"""What every request passes first: its Host, its origin and its token. Every response gets its headers here."""

from collections.abc import Callable, Collection
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from retinue.console import pages
from retinue.console.access import holder_of
from retinue.console.replies import problem
from retinue.types.errors import RetinueError

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}
_FOR_TEMPORAL_WEB = {
    "Access-Control-Allow-Credentials": "true",
    "Access-Control-Allow-Methods": "POST",
    "Access-Control-Allow-Headers": "authorization, authorization-extras, content-type, x-namespace",
    "Vary": "Origin",
}
_OPEN = {"/health", "/api/sign-in", *pages.PUBLIC}


class Guard:
    def __init__(self, app: ASGIApp, hosts: Collection[str], temporal_web: Callable[[], str | None]) -> None:
        """`temporal_web` gives any address in Temporal Web, the one other site that may call, and only the codec."""
        self._app, self._hosts, self._temporal_web = app, hosts, temporal_web

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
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
            answer = (
                self._refuse_host(request) or self._refuse_site(request, headers) or await _refuse_stranger(request)
            )
        except RetinueError as error:
            answer = problem(503, str(error))
        await (answer or self._app)(scope, receive, send_with_headers)

    def _refuse_host(self, request: Request) -> Response | None:
        """A name that anyone can point at this machine would make their page the console's own origin."""
        given = request.headers.get("host", "")
        name, _, port = given.rpartition(":")
        host = (name if port.isdigit() else given).strip("[]").lower()
        if host in self._hosts:
            return None
        return problem(400, f"The console does not answer to the host {host[:100]!r}. Admit it with --allow-host.")

    def _refuse_site(self, request: Request, headers: dict[str, str]) -> Response | None:
        origin, path = request.headers.get("origin"), request.scope["path"]
        if origin and path.startswith("/codec/") and origin == _origin_of(self._temporal_web()):
            headers |= _FOR_TEMPORAL_WEB | {"Access-Control-Allow-Origin": origin}
            return Response(status_code=204) if request.method == "OPTIONS" else None
        own = origin is None or origin.partition("://")[2] == request.headers["host"]
        from_here = request.headers.get("sec-fetch-site", "none") in ("same-origin", "none")
        if own and (from_here or (request.method == "GET" and pages.is_page(path))):  # any site may link to a page
            return None
        return problem(403, "Requests from other sites are refused.")


async def _refuse_stranger(request: Request) -> Response | None:
    if request.scope["path"] in _OPEN:
        return None
    request.state.holder = await holder_of(request)
    if request.state.holder:
        return None
    if request.method == "GET" and pages.is_page(request.scope["path"]):
        return pages.sign_in_page(401)
    return problem(401, "Sign in, or send a token as `Authorization: Bearer TOKEN`. `retinue token create` makes one.")


def _origin_of(address: str | None) -> str | None:
    return address and "{0.scheme}://{0.netloc}".format(urlsplit(address))

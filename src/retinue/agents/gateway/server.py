"""The gateway's HTTP server: one for each attempt, on loopback, for those who have its token."""

import asyncio
import json
import secrets
import socket
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Coroutine
from contextlib import asynccontextmanager, suppress
from typing import Any, TypeVar

from aiohttp import web

from retinue.agents.gateway.errors import ProviderError, RequestRefused
from retinue.agents.gateway.protocols import PROTOCOLS
from retinue.agents.gateway.protocols.base import WireProtocol, error_body
from retinue.agents.gateway.providers import CREDENTIAL_HEADERS, PROVIDERS
from retinue.agents.gateway.requests import masked
from retinue.agents.gateway.session import Incoming, Session, Shown
from retinue.agents.gateway.streams import Relay, server_sent
from retinue.agents.gateway.upstream import Outgoing
from retinue.journal.calls import Calls
from retinue.tools.workdirs import loopback
from retinue.types.values import fingerprint

T = TypeVar("T")

MAX_REQUEST_BYTES = 32 * 2**20
"""As at Anthropic."""

_COUNTING_ROUTES = {"messages/count_tokens": "messages", "responses/input_tokens": "responses"}
_CONNECTION_HEADERS = (
    "host", "connection", "keep-alive", "upgrade", "te", "expect", "proxy-authorization", "proxy-connection",
    "content-length", "content-encoding", "transfer-encoding", "accept-encoding",
)  # fmt: skip


class GatewayServer:
    """Serves `/PROVIDER/v1/ROUTE`. The token comes as the request's key, or in front of that path."""

    def __init__(self, session: Session, calls: Calls) -> None:
        self.token = f"sk-retinue-{secrets.token_hex(20)}"
        self._session, self._calls = session, calls
        self._tasks: set[asyncio.Task[Any]] = set()
        self._undelivered: dict[str, list[asyncio.Task[Shown]]] = defaultdict(list)
        """Answers whose clients have gone, by a digest of the request. A client's retry takes one over."""

    @asynccontextmanager
    async def listening(self, listener: Awaitable[socket.socket] | None = None) -> AsyncIterator[str]:
        """Yields the server's address. For a sandbox, `listener` gives its socket once the program is starting."""
        runner = web.ServerRunner(web.Server(self._handle, handler_cancellation=True), shutdown_timeout=0.1)
        await runner.setup()

        async def serve(coming: Awaitable[socket.socket]) -> None:
            await web.SockSite(runner, await coming).start()

        try:
            if listener:
                self._begin(serve(listener))
            else:
                await web.TCPSite(runner, "127.0.0.1", 0).start()
            yield f"http://127.0.0.1:{loopback.PORT if listener else runner.addresses[0][1]}"
        finally:
            for task in self._tasks:
                task.cancel()
            await runner.cleanup()

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        path = request.path.strip("/").split("/")
        is_in_path = self._is_token(path[0])
        provider, _, route = "/".join(path[is_in_path:]).partition("/v1/")
        own_keys = [name for name in CREDENTIAL_HEADERS if self._is_token(request.headers.get(name, ""))]
        left_out = (*_CONNECTION_HEADERS, *own_keys)
        headers = {name.lower(): value for name, value in request.headers.items() if name.lower() not in left_out}
        try:
            if not (is_in_path or own_keys):
                raise RequestRefused(
                    "The gateway takes only the key and the address in the program's environment.", 401
                )
            return await self._route(request, provider, route, headers)
        except RequestRefused as refusal:
            return web.json_response(error_body(provider, refusal.status, str(refusal)), status=refusal.status)
        except ProviderError as error:
            body = error.body or json.dumps(error_body(provider, 502, str(error))).encode()
            return web.Response(body=body, status=error.status or 502, content_type="application/json")

    def _is_token(self, text: str) -> bool:
        return secrets.compare_digest(text.rpartition(" ")[2].encode(errors="replace"), self.token.encode())

    async def _route(
        self, request: web.BaseRequest, provider: str, route: str, headers: dict[str, str]
    ) -> web.StreamResponse:
        whole_route = route + (f"?{request.rel_url.raw_query_string}" if request.query_string else "")
        protocol = PROTOCOLS.get(_COUNTING_ROUTES.get(route, route))
        is_listing = route.split("/")[0] == "models" and ".." not in route and "%" not in route
        if request.method == "GET" and is_listing and provider in PROVIDERS:
            return await self._pass_on("GET", provider, Incoming(route=whole_route, headers=headers, body={}, raw=b""))
        is_known = protocol.provider == provider if protocol else (provider, route) == ("openai", "embeddings")
        if request.method != "POST" or not is_known:
            raise RequestRefused(f"The gateway does not serve {request.method} /{route[:200]}.", 404)
        incoming = await _read(request, whole_route, headers)
        if protocol is None:
            return web.json_response(await asyncio.shield(self._begin(self._session.embed(incoming))))
        if route in _COUNTING_ROUTES:
            return await self._pass_on("POST", provider, incoming, protocol)
        return await self._converse(request, protocol, incoming)

    async def _pass_on(
        self, method: str, provider: str, incoming: Incoming, protocol: WireProtocol | None = None
    ) -> web.Response:
        """For the routes that cost nothing."""
        prefixes, body = protocol.prefixes if protocol else (provider,), incoming.body
        if protocol:
            self._session.read(protocol, incoming)
            body = masked(masker, protocol, body) if (masker := self._calls.models.masker) else body
        target = await self._session.target(provider, prefixes, body.get("model", "any"), may_swap=False)
        outgoing = Outgoing(target=target, route=incoming.route, headers=incoming.headers, body=body)
        async with self._session.upstream.send(method, outgoing) as response:
            return web.Response(body=await response.read(), content_type="application/json")

    async def _converse(
        self, request: web.BaseRequest, protocol: WireProtocol, incoming: Incoming
    ) -> web.StreamResponse:
        history, body = self._session.read(protocol, incoming), incoming.body
        stream = web.StreamResponse(headers={"Content-Type": "text/event-stream", "Cache-Control": "no-cache"})

        async def write(data: bytes) -> None:
            with suppress(ConnectionError):  # the call goes on, for the client's retry
                await stream.prepare(request)
                await stream.write(data)

        wants_usage = isinstance(options := body.get("stream_options"), dict) and options.get("include_usage")
        relay = Relay(protocol, write, bool(wants_usage)) if body.get("stream") else None
        place = fingerprint(history.parent and history.parent.key, history.digests.words, history.digests.loose)
        waiting = self._undelivered.get(place)
        answering = waiting.pop(0) if waiting else self._begin(self._session.answer(history, incoming, relay))
        try:
            shown = await asyncio.shield(answering)
        except asyncio.CancelledError:
            self._undelivered[place].append(answering)
            raise
        except (RequestRefused, ProviderError) as error:
            if not stream.prepared:
                raise
            await write(server_sent([error_body(protocol.provider, 400, str(error))]))
            return stream
        if relay is None:
            return web.json_response(protocol.with_blocks(shown.turn.reply, shown.blocks))
        await write(self._rest_of_stream(protocol, relay, shown))
        return stream

    def _rest_of_stream(self, protocol: WireProtocol, relay: Relay, shown: Shown) -> bytes:
        turn, blocks = shown.turn, shown.blocks
        if relay.reply is turn.reply and blocks == protocol.blocks(turn.reply):
            return b"".join(relay.held)
        reply = protocol.with_blocks(turn.reply, blocks)
        if relay.sent is not None and relay.reply and relay.key != turn.key:
            # The stream began with a hidden turn, and must end under that one's id.
            reply = protocol.with_blocks(turn.reply, [*relay.sent, *blocks]) | {"id": relay.reply.get("id")}
            self._session.turns.know_as(turn, reply)
        return server_sent(protocol.events(reply, relay.sent))

    def _begin(self, work: Coroutine[Any, Any, T]) -> "asyncio.Task[T]":
        """Runs work that outlives its client. An error that is not for the program ends the attempt."""

        async def contained() -> T:
            try:
                return await work
            except (RequestRefused, ProviderError):
                raise
            except Exception as error:
                await self._calls.tracker.end_attempt(error)

        self._tasks.add(task := asyncio.create_task(contained()))
        task.add_done_callback(self._tasks.discard)
        return task


async def _read(request: web.BaseRequest, route: str, headers: dict[str, str]) -> Incoming:
    raw = bytearray()
    async for chunk in request.content.iter_any():
        raw += chunk
        if max(request.content_length or 0, len(raw)) > MAX_REQUEST_BYTES:
            raise RequestRefused(f"A request may have at most {MAX_REQUEST_BYTES // 2**20} MiB.", 413)
    try:
        body = json.loads(raw)
    except (ValueError, RecursionError) as error:
        raise RequestRefused(f"The request's body is not JSON: {error}") from None
    if not isinstance(body, dict):
        raise RequestRefused("The request's body must be a JSON object.")
    return Incoming(route=route, headers=headers, body=body, raw=bytes(raw))

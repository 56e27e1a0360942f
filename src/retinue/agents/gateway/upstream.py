"""Sends a request on to its provider, within the budgets and limits, and tries again after a brief fault."""

import asyncio
import json
import random
import re
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from itertools import count
from urllib.parse import urlsplit

import aiohttp

from retinue.agents.gateway.errors import ProviderError, RequestRefused
from retinue.agents.gateway.protocols.base import Fields, Tokens, WireProtocol
from retinue.agents.gateway.providers import CREDENTIAL_HEADERS, Target
from retinue.agents.gateway.streams import Relay
from retinue.agents.gateway.turns import reply_parts
from retinue.journal.budgets import MOST_OUTPUT_TOKENS, USUAL_OUTPUT_TOKENS, RequestSize
from retinue.journal.model_calls import ModelCall, ModelRequest
from retinue.journal.tracker import CallTracker
from retinue.types.values import encode

_QUICK_TRIES = 3
_LONGEST_QUICK_WAIT = 10
"""After more tries, or for a longer wait, the program is ended and resumed later."""
_SHORTEST_KEY = 8
_LIMIT_REFUSED = re.compile(rb"max_?\w*tokens")


@dataclass(frozen=True, kw_only=True)
class Outgoing:
    """A request as it is to reach the provider."""

    target: Target
    route: str
    """With its query, if it has one."""
    headers: Mapping[str, str]
    """The program's, without those of the connection and without the gateway's token."""
    body: Fields
    raw: bytes | None = None
    """The program's own bytes, if `body` is just what they say."""


class Upstream:
    """One attempt's connections to providers."""

    def __init__(self, http: aiohttp.ClientSession, tracker: CallTracker) -> None:
        self._http, self._tracker = http, tracker

    async def ask_model(
        self, call: ModelCall, protocol: WireProtocol, outgoing: Outgoing, input_tokens: int, relay: Relay | None
    ) -> Fields:
        """The model's reply. An outage ends the attempt, and any other `ProviderError` is for the program."""
        size, largest_limit = _size(protocol, outgoing.body, input_tokens), MOST_OUTPUT_TOKENS
        if relay and call.calls.budgets.has_ceiling:  # a stream that outgrew a share of the budget could not be redone
            size = replace(size, has_own_limit=True)
        for tries in count(1):
            request, limit = ModelRequest(call, outgoing.target.name, lambda: size), None
            try:
                async with request.sending() as reserved:
                    limit = min(reserved, largest_limit) if reserved and reserved < size.output_tokens else None
                    reply = await self._reply(call, protocol, _limited(protocol, outgoing, limit), relay)
            except ProviderError as error:
                if limit and limit > USUAL_OUTPUT_TOKENS and error.status == 400 and _LIMIT_REFUSED.search(error.body):
                    largest_limit = limit // 2  # the model cannot answer at such length in any case
                else:
                    await self._ride_out(error, tries, can_resend=not (relay and relay.sent is not None))
                continue
            tokens = protocol.tokens(reply)
            if not (limit and protocol.is_cut_off(reply) and request.is_used_up(tokens)):
                request.accept(tokens)
                return reply
            await request.reject(RequestRefused("The budget cut the answer off."), tokens, cut_off=True)
        raise AssertionError

    async def embed(self, call: ModelCall, outgoing: Outgoing, input_tokens: int) -> Fields:
        """The provider's embeddings."""
        for tries in count(1):
            request = ModelRequest(call, outgoing.target.name, lambda: RequestSize(input_tokens, 1, has_own_limit=True))
            try:
                async with request.sending(), self.send("POST", outgoing) as response:
                    reply: Fields = json.loads(await response.read())
            except ProviderError as error:
                await self._ride_out(error, tries, can_resend=True)
                continue
            request.accept(Tokens(input_tokens=(reply.get("usage") or {}).get("prompt_tokens") or 0))
            return reply
        raise AssertionError

    async def _ride_out(self, error: ProviderError, tries: int, *, can_resend: bool) -> None:
        if not error.is_outage:
            raise error
        delay = error.retry_after or 0.5 * tries * random.uniform(0.5, 1)
        if tries >= _QUICK_TRIES or delay > _LONGEST_QUICK_WAIT or not can_resend:
            await self._tracker.end_attempt(error)
        await asyncio.sleep(delay)

    async def _reply(self, call: ModelCall, protocol: WireProtocol, outgoing: Outgoing, relay: Relay | None) -> Fields:
        async with self.send("POST", outgoing) as response:
            if relay and response.content_type != "application/json":
                with call.draft() as draft:
                    reply = await relay.read(response.content.iter_any(), draft)
            else:
                reply = json.loads(body := await response.read())
                if reply.get("error"):
                    raise ProviderError(f"The provider answered 200, with an error: {_excerpt(body)}", 502, body)
            reply_parts(protocol, reply)  # which raises for what is no reply
            return reply

    @asynccontextmanager
    async def send(self, method: str, outgoing: Outgoing) -> AsyncIterator[aiohttp.ClientResponse]:
        """Gives a response with the status 200. All that goes wrong, also in reading it, is a `ProviderError`."""
        target, headers = outgoing.target, dict(outgoing.headers)
        if target.credential is not None:
            headers = {name: value for name, value in headers.items() if name not in CREDENTIAL_HEADERS}
        secrets = [headers.get(name, "") for name in CREDENTIAL_HEADERS] + list((target.credential or {}).values())
        data = None if method == "GET" else outgoing.raw or encode(outgoing.body)
        url, headers = f"{target.address}/{outgoing.route}", headers | (target.credential or {})
        try:
            async with self._http.request(method, url, data=data, headers=headers, allow_redirects=False) as response:
                if response.status != 200:
                    body = await response.read()
                    for key in (secret.rpartition(" ")[2].encode() for secret in secrets):
                        if len(key) >= _SHORTEST_KEY:  # some servers quote a key that they refuse
                            body = body.replace(key, b"[key]")
                    message = f"The provider answered {response.status}: {_excerpt(body)}"
                    raise ProviderError(message, response.status, body, _retry_after(response.headers))
                yield response
        except aiohttp.ClientError as error:
            host = urlsplit(target.address).hostname
            raise ProviderError(f"The connection to {host} failed: {type(error).__name__}: {error}") from None
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise ProviderError(f"The provider's answer is not in its protocol: {error!r}") from None


def _size(protocol: WireProtocol, body: Fields, input_tokens: int) -> RequestSize:
    own_limit = next(filter(None, map(body.get, protocol.limit_fields)), None)
    thinking = (body.get("thinking") or {}).get("budget_tokens") or 0
    choices = body.get("n") or 1
    return RequestSize(input_tokens, (own_limit or MOST_OUTPUT_TOKENS) * choices, thinking, bool(own_limit))


def _limited(protocol: WireProtocol, outgoing: Outgoing, limit: int | None) -> Outgoing:
    """Many compatible servers ignore the limit's current name, and some of OpenAI's own models refuse the old one."""
    if limit is None:
        return outgoing
    is_openai = urlsplit(outgoing.target.address).hostname == "api.openai.com"
    wants_current = is_openai or outgoing.target.model.startswith(("gpt-5", "o1", "o3", "o4"))
    usual = protocol.limit_fields[0 if wants_current else -1]
    name = next((name for name in protocol.limit_fields if outgoing.body.get(name)), usual)
    body = outgoing.body | {name: max(limit // (outgoing.body.get("n") or 1), 1)}
    return replace(outgoing, body=body, raw=None)


def _retry_after(headers: Mapping[str, str]) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            return max(float(headers[name]) * unit, 0)
    return None


def _excerpt(body: bytes) -> str:
    return body[:2000].decode(errors="replace")

"""A client that keeps an MCP server working, and knows whether a call may have reached it. Slow to import."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from typing import Any, Self

from fastmcp.client import Client
from fastmcp.exceptions import ToolError as ToolReportedError
from mcp.shared.exceptions import MCPError, SessionNotFoundError
from mcp.types import INVALID_PARAMS, METHOD_NOT_FOUND, Tool
from pydantic_ai.mcp import MCPToolset

from retinue.definitions import pydantic_ai_internals as internals
from retinue.tools.mcp_faults import FaultReports
from retinue.types.errors import ToolError

log = logging.getLogger("retinue")

START_SECONDS = 60
"""How long a server may take to start."""
ANSWER_SECONDS = 30
"""A server that has no call to work on counts as hung if it is silent for this long."""
FRESH_SECONDS = 1.0
"""A call that comes this soon after a check, as it does after `prepare_call`, needs no other."""


class ServerUnavailable(ToolError):
    """No working server could be reached, so nothing was sent to one."""


def supervise(toolset: MCPToolset[Any], variables: Mapping[str, str] | None = None) -> "SupervisedClient":
    """Gives the toolset a `SupervisedClient`, unless it has one. No error will show the values of `variables`."""
    client: Any = toolset.client
    if isinstance(client, SupervisedClient):
        return client
    supervised = SupervisedClient(client, FaultReports(toolset.id, client.transport, variables))
    vars(toolset)["client"] = supervised
    if internals.connects_per_run(toolset):

        async def for_run(ctx: Any) -> MCPToolset[Any]:
            run_copy = await type(toolset).for_run(toolset, ctx)
            del vars(run_copy)["for_run"]
            supervise(run_copy)
            return run_copy

        vars(toolset)["for_run"] = for_run
    return supervised


class SupervisedClient:
    """Stands in for a toolset's fastmcp `Client`, which several tasks may share.

    It checks that the server answers before each call, and else starts it or connects to it anew. A call that was
    sent is never sent again here: that is for the journal to decide.
    """

    def __init__(self, client: Client[Any], reports: FaultReports) -> None:
        internals.lift_call_timeout(client)
        self._client, self._reports = client, reports
        self._lock = asyncio.Lock()
        self._holders = 0
        self._calls_in_flight = 0
        self._is_open = False
        self._is_working = False
        """It passed the last check, and no call has failed since."""
        self._has_worked = False
        """The server may be one from earlier, since a transport can keep it alive between connections."""
        self._silent_seconds = 0
        self._last_check: list[Tool] | str = []
        """The tools that the server listed, or why it did not."""
        self._checked_at = 0.0

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("_client"), name)

    async def __aenter__(self) -> Self:
        async with self.held():
            if not self._is_working:
                await self.list_tools()
            self._holders += 1
        return self

    async def __aexit__(self, *_: object) -> None:
        self._holders -= 1
        if not self._holders:
            await asyncio.shield(self._disconnect())  # in a task of its own: fastmcp keeps sessions by task

    @asynccontextmanager
    async def held(self) -> AsyncIterator[None]:
        """Within this, a connection stays open once it is made."""
        self._holders += 1
        try:
            yield
        finally:
            await self.__aexit__()

    async def prepare_call(self) -> None:
        """For `ToolCall.prepare`. Its error fails the attempt, so that the next one may find the server back."""
        try:
            await self.list_tools()
        except ServerUnavailable as error:
            raise ConnectionError(str(error)) from None

    async def list_tools(self) -> list[Tool]:
        """The server's tools, just listed. This is also the check: not every server or protocol version has `ping`."""
        asked_at = time.monotonic()
        async with self.held(), self._lock:
            if self._checked_at <= asked_at:  # or else a check ended while we waited, and will do for us too
                self._last_check = await self._check()
                self._checked_at = time.monotonic()
            if isinstance(self._last_check, str):
                raise ServerUnavailable(self._last_check)
            return self._last_check

    async def call_tool(self, *args: Any, **kwargs: Any) -> Any:
        """Raises `ToolError` if the call reached no server, and `ConnectionError` if it may have acted.

        Left alone, pydantic-ai would tell the model to try again in both cases.
        """
        async with self.held():
            if not self._is_working or time.monotonic() - self._checked_at > FRESH_SECONDS:
                await self.list_tools()
            self._calls_in_flight += 1
            try:
                return await self._client.call_tool(*args, **kwargs)
            except Exception as error:
                if isinstance(error, ToolReportedError) or _is_refusal(error):
                    raise
                self._is_working = False
                if isinstance(error, SessionNotFoundError):
                    raise ServerUnavailable(self._reports.describe("did not take the call", error)) from None
                raise ConnectionError(self._reports.describe("gave no result", error)) from None
            finally:
                self._calls_in_flight -= 1

    async def _check(self) -> list[Tool] | str:
        while True:
            try:
                if not self._is_open:
                    await self._client.__aenter__()  # type: ignore[no-untyped-call]
                    self._is_open = True
                tools = await self._ask_for_tools()
            except Exception as error:
                self._is_working = False
                if self._calls_in_flight:  # closing would lose their results. If the server is dead, they end soon
                    await asyncio.sleep(0.5)
                elif self._has_worked:
                    log.warning("%s no longer answers. Connecting to it anew", self._reports.server)
                    await self._stop()
                else:
                    await self._stop()
                    return self._reports.describe_start(error)
            else:
                self._is_working = self._has_worked = True
                self._reports.forget()
                return tools

    async def _ask_for_tools(self) -> list[Tool]:
        """Silence is added up over checks, so that tasks with short timeouts also get a hung server replaced."""
        listing = asyncio.ensure_future(self._client.list_tools(cache_mode="bypass"))
        try:
            while self._silent_seconds < (ANSWER_SECONDS if self._has_worked else START_SECONDS):
                await asyncio.wait([listing], timeout=1)
                if listing.done():
                    self._silent_seconds = 0
                    return listing.result()
                if not self._calls_in_flight:  # many servers answer nothing else while they work on a call
                    self._silent_seconds += 1
            raise TimeoutError
        finally:
            listing.cancel()

    async def _stop(self) -> None:
        """Ends the connection, and the server's process even if the transport would keep that alive."""
        self._is_open = self._has_worked = False
        self._silent_seconds = 0
        for closable in (self._client, self._client.transport):
            with suppress(Exception):  # a broken session raises its error once more
                await closable.close()

    async def _disconnect(self) -> None:
        async with self._lock:
            if self._is_open and not self._holders:
                self._is_open = self._is_working = False
                with suppress(Exception):  # a server that has died since its last call has spoilt nothing
                    await self._client.__aexit__(None, None, None)  # type: ignore[no-untyped-call]


def _is_refusal(error: Exception) -> bool:
    """Whether the server turned the request down before it ran any tool."""
    return type(error) is MCPError and error.error.code in (INVALID_PARAMS, METHOD_NOT_FOUND)

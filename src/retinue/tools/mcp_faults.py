"""Says what went wrong with an MCP server: which one, how, and what it last wrote. Slow to import."""

import fcntl
import os
import tempfile
import weakref
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TextIO
from urllib.parse import urlsplit

import httpx2
from fastmcp.client.transports import StdioTransport, StreamableHttpTransport
from mcp.shared.exceptions import ConnectionClosedError

_STDERR_CHARS = 1500
_STDERR_BYTES_READ = 2**16
_SHORTEST_SECRET = 6
"""Hiding a shorter value, such as `1` or `true`, would garble the text."""


class FaultReports:
    """Listens in on a transport, for the stderr of its process or the status of its HTTP responses."""

    def __init__(self, name: str | None, transport: Any, variables: Mapping[str, str] | None) -> None:
        """Errors show `${NAME}` for the value of each of `variables`, which by default is the process's own `env`."""
        self._is_process = isinstance(transport, StdioTransport)
        self._variables = variables if variables is not None else self._is_process and transport.env
        self._stderr: TextIO | None = None
        self._stderr_path: Path | None = None
        self._http_status: str | None = None
        place = urlsplit(getattr(transport, "url", "")).netloc.rpartition("@")[2]
        if self._is_process:
            place = Path(transport.command).name
            self._capture_stderr(transport)
        elif isinstance(transport, StreamableHttpTransport) and transport.verify is None:
            transport.httpx_client_factory = transport.httpx_client_factory or self._http_client
        self.server = self._hidden(" ".join(filter(None, ["The MCP server", name, place and f"({place})"])))
        """How a sentence about it begins."""

    def describe(self, what: str, error: BaseException) -> str:
        """A message such as "The MCP server crm (npx) gave no result: it exited. Its stderr ends: ..."."""
        text = self._hidden(f"{self.server} {what}: {self._cause(error).rstrip('.')}.")
        if ending := self._stderr_ending():
            return f"{text} Its stderr ends:\n{ending}"
        return f"{text} Its stderr goes to {self._stderr_path}." if self._stderr_path else text

    def describe_start(self, error: BaseException) -> str:
        """Like `describe`, for a server that has not answered yet."""
        return self.describe("did not start" if self._is_process else "cannot be reached", error)

    def forget(self) -> None:
        """Drops what came before, once the server has proved to work. This also keeps the file of stderr small."""
        self._http_status = None
        if self._stderr:
            os.ftruncate(self._stderr.fileno(), 0)

    def _capture_stderr(self, transport: StdioTransport) -> None:
        if transport.log_file is None:  # it would reach the worker's log unmasked
            transport.log_file = self._stderr = tempfile.TemporaryFile("w+")  # noqa: SIM115
            fcntl.fcntl(self._stderr, fcntl.F_SETFL, os.O_APPEND)  # or else writes after `forget` would leave a hole
            weakref.finalize(transport, self._stderr.close)
        elif isinstance(transport.log_file, Path):
            self._stderr_path = transport.log_file

    def _http_client(self, *_: Any, **options: Any) -> httpx2.AsyncClient:
        """The SDK reports every status from 400 up in the same words."""

        async def note_status(response: httpx2.Response) -> None:
            if response.request.method == "POST":
                self._http_status = f"{response.status_code} {response.reason_phrase}" if response.is_error else None

        options["follow_redirects"] = False  # the SDK follows those that stay on the same host
        return httpx2.AsyncClient(**options, event_hooks={"response": [note_status]})

    def _cause(self, error: BaseException) -> str:
        while isinstance(error, BaseExceptionGroup) or (type(error) is RuntimeError and error.__cause__):
            error = error.exceptions[0] if isinstance(error, BaseExceptionGroup) else error.__cause__  # type: ignore[assignment]
        if isinstance(error, TimeoutError):
            return "it did not answer in time"
        if self._is_process and isinstance(error, ConnectionClosedError):
            return "it exited"
        if isinstance(error, httpx2.TransportError):
            return f"{type(error).__name__}, {error}".removesuffix(", ")
        if self._http_status:
            return f"HTTP {self._http_status} ({error})"
        return str(error).partition("\n")[0] or type(error).__name__

    def _stderr_ending(self) -> str:
        """Whole lines where possible, since the masker might not know half a secret."""
        if not self._stderr:
            return ""
        file = self._stderr.fileno()
        written = os.pread(file, _STDERR_BYTES_READ, max(0, os.fstat(file).st_size - _STDERR_BYTES_READ))
        *earlier, ending = self._hidden(written.decode(errors="replace")).strip().split("\n")
        while earlier and len(earlier[-1]) + len(ending) < _STDERR_CHARS:
            ending = f"{earlier.pop()}\n{ending}"
        return ending[:_STDERR_CHARS]

    def _hidden(self, text: str) -> str:
        for name, value in sorted((self._variables or {}).items(), key=lambda item: -len(item[1])):
            if len(value) >= _SHORTEST_SECRET:
                text = text.replace(value, f"${{{name}}}")
        return text

"""A model that follows a script. It is an OpenAI-compatible server on loopback, which workers call like any other."""

import json
import threading
import traceback
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import takewhile
from typing import Any

from retinue.types.values import Json, as_text, to_json

_OUTPUT_TOOL = "final_result"


@dataclass(frozen=True)
class Ask:
    """One request to the model, as a script receives it."""

    body: dict[str, Json]
    """The request's JSON, as the worker sent it."""

    def _texts(self, *roles: str) -> list[str]:
        return [as_text(message["content"]) for message in self.body.get("messages", ()) if message["role"] in roles]

    @property
    def model(self) -> str:
        """The name of the model that was asked for, without its provider."""
        return str(self.body["model"])

    @property
    def instructions(self) -> str:
        """The subagent's instructions: all system and developer messages, joined by line breaks."""
        return "\n".join(self._texts("system", "developer"))

    @property
    def prompt(self) -> str:
        """The first user message, which holds the task's input."""
        return self._texts("user")[0]

    @property
    def turn(self) -> int:
        """The number of this request in its conversation, starting at 1."""
        return 1 + sum(message["role"] == "assistant" for message in self.body["messages"])

    @property
    def news(self) -> list[str]:
        """What has come since the model last spoke: tool results, in the order of the calls, or feedback."""
        latest = takewhile(lambda message: message["role"] != "assistant", reversed(self.body["messages"]))
        return [as_text(message["content"]) for message in latest if message["role"] in ("tool", "user")][::-1]

    @property
    def tools(self) -> list[str]:
        """The names of the tools on offer, without the one that carries the final answer."""
        return [name for name in self._schemas() if name != _OUTPUT_TOOL]

    def _schemas(self) -> dict[str, Json]:
        return {tool["function"]["name"]: tool["function"]["parameters"] for tool in self.body.get("tools", ())}


class Call:
    """A script returns this to make the model call a tool, or a list of these to call several at once."""

    def __init__(self, tool: str, /, **arguments: object) -> None:
        self.tool = tool
        self.arguments = to_json(arguments)


@dataclass(frozen=True)
class Answer:
    """A final answer with its reasoning and confidence. A script's plain value is taken as `Answer(value)`."""

    output: object
    reasoning: str = "As scripted."
    confidence: float | None = 1.0


@dataclass(frozen=True)
class Reply:
    """An HTTP response of your own making, such as `Reply(500)`."""

    status: int = 200
    body: Json = field(default_factory=lambda: {"error": {"message": "scripted failure"}})
    headers: Mapping[str, str] = field(default_factory=dict)


class ScriptedModel:
    """A model server whose answers your test decides.

    Set `script` to a function that takes an `Ask` and returns a value, an `Answer`, one or more `Call`s, or a `Reply`.
    Each request runs it in a thread of its own, so it may block.
    """

    def __init__(self) -> None:
        self.script: Callable[[Ask], object] = lambda ask: Reply(400, {"error": {"message": "No script is set."}})
        self.asks: list[Ask] = []
        """Every request so far, in the order of arrival."""
        self.tokens = 0
        """The sum of the input and output tokens that its answers have reported."""
        self._lock = threading.Lock()
        model = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def do_POST(self) -> None:
                size = int(self.headers["Content-Length"])
                if len(request := self.rfile.read(size)) < size:
                    raise ConnectionResetError
                reply = model._reply(request)
                body = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
                self.send_response(reply.status)
                for name, value in {
                    "Content-Type": "application/json",
                    "Content-Length": len(body),
                    **reply.headers,
                }.items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(body)

            def handle(self) -> None:
                with suppress(ConnectionError):  # a worker was killed
                    super().handle()

            def log_message(self, format: str, *args: Any) -> None:
                pass

        class Server(ThreadingHTTPServer):
            request_queue_size = 1024

        self._server = Server(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()

    def close(self) -> None:
        """Stops the server and frees its port."""
        self._server.shutdown()
        self._server.server_close()

    def _reply(self, request: bytes) -> Reply:
        ask = Ask(json.loads(request))
        self.asks.append(ask)
        try:
            scripted = self.script(ask)
        except Exception:
            return Reply(400, {"error": {"message": f"The script raised: {traceback.format_exc()}"}})
        if isinstance(scripted, Reply):
            return scripted
        message = _assistant_message(ask, scripted)
        usage = {
            "prompt_tokens": len(json.dumps(ask.body["messages"])) // 4,
            "completion_tokens": len(as_text(message)) // 4,
        }
        usage["total_tokens"] = sum(usage.values())
        with self._lock:
            self.tokens += usage["total_tokens"]
        choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if "tool_calls" in message else "stop"}
        header = {"id": f"scripted-{len(self.asks)}", "object": "chat.completion", "created": 1, "model": ask.model}
        return Reply(body=header | {"choices": [choice], "usage": usage})


def _assistant_message(ask: Ask, scripted: object) -> dict[str, Json]:
    calls = [scripted] if isinstance(scripted, Call) else scripted
    if isinstance(calls, Sequence) and calls and all(isinstance(call, Call) for call in calls):
        return _tool_call_message(ask, [(call.tool, call.arguments) for call in calls])
    answer = scripted if isinstance(scripted, Answer) else Answer(scripted)
    native = ask.body.get("response_format", {}).get("json_schema", {}).get("schema")
    schema, value = ask._schemas().get(_OUTPUT_TOOL, native), to_json(answer.output)
    fields = set((schema or {}).get("properties", ()))
    if fields == {"reasoning", "output", "confidence"}:
        value = {"reasoning": answer.reasoning, "output": value, "confidence": answer.confidence}
    elif fields == {"response"}:  # pydantic-ai's wrapper for what is not an object
        value = {"response": value}
    if schema is None or schema is native:
        return {"role": "assistant", "content": as_text(value)}
    return _tool_call_message(ask, [(_OUTPUT_TOOL, value)])


def _tool_call_message(ask: Ask, calls: list[tuple[str, Json]]) -> dict[str, Json]:
    tool_calls = [
        {
            "id": f"call_{ask.turn}_{index}",
            "type": "function",
            "function": {"name": name, "arguments": json.dumps(arguments)},
        }
        for index, (name, arguments) in enumerate(calls)
    ]
    return {"role": "assistant", "content": None, "tool_calls": tool_calls}

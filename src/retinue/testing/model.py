"""A model that follows a script. It is a server on loopback, which workers call as they would OpenAI or Anthropic."""

import json
import threading
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import urlsplit

from retinue.testing.protocols import DIALECTS
from retinue.testing.protocols.base import CHARACTERS_A_TOKEN, Completion, Dialect, Piece, Refusal
from retinue.testing.protocols.cache import PromptCache
from retinue.testing.protocols.chat import assistant_message
from retinue.testing.protocols.strict import constrained
from retinue.testing.script import OUTPUT_TOOL, Answer, Ask, Call, Reply, Say, Slowly
from retinue.types.values import Json, as_text, to_json


class ScriptedModel:
    """A model server whose answers your test decides.

    Set `script` to a function that takes an `Ask` and returns a value, an `Answer`, a `Say`, one or more `Call`s, a
    `Reply`, or `Slowly`. Each request runs it in a thread of its own, so it may block.
    """

    def __init__(self) -> None:
        self.script: Callable[[Ask], object] = lambda ask: Reply(400, {"error": {"message": "No script is set."}})
        self.asks: list[Ask] = []
        """Every request so far, in the order of arrival."""
        self.tokens = 0
        """The sum of the input and output tokens that its answers have reported."""
        self.strict = False
        """Whether it keeps the providers' rules. It then refuses what they refuse, cuts an answer off at its limit,
        leaves out the keys that a strict schema does not list, and caches prompts."""
        self.context_tokens: int | None = None
        """A longer request is refused. A token is four characters."""
        self.ignored: set[str] = set()
        """Fields of a request that it passes over, as some compatible servers do."""
        self._cache = PromptCache()
        self._lock = threading.Lock()
        model = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def do_POST(self) -> None:
                size = int(self.headers["Content-Length"])
                if len(request := self.rfile.read(size)) < size:
                    raise ConnectionResetError
                headers = {name.lower(): value for name, value in self.headers.items()}
                reply = model._reply(urlsplit(self.path).path, headers, json.loads(request))
                if isinstance(reply.body, Iterator):
                    self.send_slowly(reply.body)
                    return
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

            def send_slowly(self, events: Iterator[str]) -> None:
                self.send_response(200)
                self.send_header("Content-Type", "text/event-stream")
                self.send_header("Transfer-Encoding", "chunked")
                self.end_headers()
                for chunk in map(str.encode, events):
                    self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
                self.wfile.write(b"0\r\n\r\n")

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

    def _reply(self, path: str, headers: Mapping[str, str], body: dict[str, Json]) -> Reply:
        route = path.rpartition("/")[2]
        if route == "count_tokens":
            return Reply(body={"input_tokens": DIALECTS["messages"](body).input_tokens()})
        ask = Ask(body, route if route in DIALECTS else "chat", headers)
        self.asks.append(ask)
        dialect = DIALECTS[ask.protocol]({name: value for name, value in body.items() if name not in self.ignored})
        try:
            if self.strict:
                dialect.check(headers)
            if self.context_tokens and dialect.input_tokens() > self.context_tokens:
                raise dialect.too_long(self.context_tokens)
            scripted = self.script(ask)
        except Refusal as refusal:
            return Reply(refusal.status, dialect.error(refusal))
        except Exception:
            return Reply(400, dialect.error(Refusal(f"The script raised: {traceback.format_exc()}")))
        slowly, scripted = (scripted, scripted.reply) if isinstance(scripted, Slowly) else (None, scripted)
        if isinstance(scripted, Reply):
            return scripted
        completion = self._complete(ask, dialect, scripted)
        if slowly:
            completion.is_slow = True
            events = _paced(dialect.events(completion), slowly.pause)
            if body.get("stream"):
                return Reply(body=events)
            list(events)  # it takes as long, and comes whole
        if body.get("stream"):
            stream = "".join(map(_server_sent, dialect.events(completion)))
            return Reply(body=stream.encode(), headers={"Content-Type": "text/event-stream"})
        return Reply(body=dialect.response(completion))

    def _complete(self, ask: Ask, dialect: Dialect, scripted: object) -> Completion:
        completion = Completion(f"scripted-{len(self.asks)}", input_tokens=dialect.input_tokens())
        offered = {tool.name: tool for tool in dialect.tools()} if self.strict else {}
        for part in self._parts(dialect, scripted):
            if isinstance(part, Say):
                completion.text += part.text
            else:
                arguments = json.dumps(constrained(offered.get(part.tool), part.arguments))
                completion.calls.append((f"call_{ask.turn}_{len(completion.calls)}", part.tool, arguments))
        completion.output_tokens = len(as_text(assistant_message(completion))) // CHARACTERS_A_TOKEN
        with self._lock:
            if self.strict:
                _cut_off(completion, dialect.max_tokens())
                completion.read_tokens, completion.written_tokens = dialect.use_cache(self._cache)
            self.tokens += completion.input_tokens + completion.output_tokens
        return completion

    def _parts(self, dialect: Dialect, scripted: object) -> Sequence[Call | Say]:
        """What the model says. An answer takes the form that the request asks for."""
        parts = [scripted] if isinstance(scripted, Call | Say) else scripted
        if isinstance(parts, Sequence) and parts and all(isinstance(part, Call | Say) for part in parts):
            return parts
        answer = scripted if isinstance(scripted, Answer) else Answer(scripted)
        tool = next((tool for tool in dialect.tools() if tool.name == OUTPUT_TOOL), None)
        wanted, value = tool or dialect.answer_format(), to_json(answer.output)
        fields = set(wanted.schema.get("properties", ())) if wanted else set()
        if fields == {"reasoning", "output", "confidence"}:
            value = {"reasoning": answer.reasoning, "output": value, "confidence": answer.confidence}
        elif fields == {"response"}:  # pydantic-ai's wrapper for what is not an object
            value = {"response": value}
        if tool is None:
            return [Say(as_text(constrained(wanted if self.strict else None, value)))]
        call = Call(OUTPUT_TOOL)
        call.arguments = value  # which a script may have made something other than an object
        return [call]


def _cut_off(completion: Completion, max_tokens: int | None) -> None:
    if max_tokens and completion.output_tokens > max_tokens:
        room = max_tokens * CHARACTERS_A_TOKEN
        completion.is_cut, completion.output_tokens, completion.text = True, max_tokens, completion.text[:room]
        completion.calls = [(id, tool, arguments[:room]) for id, tool, arguments in completion.calls[:1]]


def _paced(events: Iterator[Json], pause: Callable[[str], object]) -> Iterator[str]:
    written = ""
    for event in events:
        yield _server_sent(event)
        if piece := _piece_in(event):
            written += piece
            pause(written)


def _piece_in(value: Json) -> str:
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return value if isinstance(value, Piece) else "".join(map(_piece_in, inner))


def _server_sent(event: Json) -> str:
    name = f"event: {event['type']}\n" if isinstance(event, dict) and "type" in event else ""
    return f"{name}data: {event if isinstance(event, str) else json.dumps(event)}\n\n"

"""An MCP server that tests can make fail. It uses no SDK, so it starts at once, and it works on one request at a time.

Usage: `plain_mcp_server.py [PORT]`, for HTTP or else stdio. It notes what it does in `marks/`, and obeys what is there.
"""

import json
import os
import sys
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

MARKS = Path("marks")
NAMES = ["pay", "look", "wait", "crash", "crash_look", "large", "users.find", "users_find", "a/b c", "long" * 20]
SESSION = str(os.getpid())


def note(name, text):
    MARKS.mkdir(exist_ok=True)
    with (MARKS / name).open("a") as file:
        print(text, file=file)


def call(name):
    note("calls", name)
    if name.startswith("crash"):
        print("out of memory", file=sys.stderr, flush=True)
        os._exit(1)
    while name == "wait" and not (MARKS / "release").exists():
        time.sleep(0.02)
    return "x" * 2**21 if name == "large" else f"{name} done"


def answer(request):
    method, reply = request["method"], {"jsonrpc": "2.0", "id": request["id"]}
    if method == "initialize":
        about = {"serverInfo": {"name": "plain", "version": "1"}, "instructions": f"Look first. I am {SESSION}."}
        return reply | {"result": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, **about}}
    if method == "tools/list":
        schema = {"type": "object"}
        tools = [{"name": n, "inputSchema": schema, "annotations": {"readOnlyHint": "look" in n}} for n in NAMES]
        return reply | {"result": {"tools": tools}}
    if method == "tools/call" and request["params"]["name"] in NAMES:
        return reply | {"result": {"content": [{"type": "text", "text": call(request["params"]["name"])}]}}
    return reply | {"error": {"code": -32602 if method == "tools/call" else -32601, "message": "Unknown"}}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if (MARKS / "locked").exists():
            return self.send_error(401)
        if self.headers.get("Mcp-Session-Id", SESSION) != SESSION:
            return self.send_error(404)
        body = f"data: {json.dumps(answer(request))}\n\n" if "id" in request else ""
        self.send_response(200 if body else 202)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Mcp-Session-Id", SESSION)
        self.end_headers()
        return self.wfile.write(body.encode())

    def do_GET(self):
        self.send_error(405)

    do_DELETE = do_GET


if __name__ == "__main__":
    if (MARKS / "broken").exists():
        print("noise\n" * 5000, file=sys.stderr)
        sys.exit(f"Login failed with {os.environ.get('TOKEN')}")
    if sys.argv[1:]:
        server = HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler)
        note("pids", SESSION)
        print(server.server_port, flush=True)
        server.serve_forever()
    note("pids", SESSION)
    while (MARKS / "mute").exists():
        time.sleep(0.02)
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            print(json.dumps(answer(request)), flush=True)

"""The client that looks after an MCP server, against real servers but with no worker."""

import asyncio
import math
import os
import signal
import sys

import pytest
from fastmcp.client import Client
from fastmcp.client.transports import StdioTransport
from mcp_lab import PLAIN_SERVER, HttpServer, for_kinds, is_gone
from pydantic_ai import ModelRetry
from pydantic_ai.mcp import MCPToolset

from retinue import RetinueError, ToolError
from retinue.tools import mcp_client, mcp_servers
from retinue.tools.mcp_client import supervise
from retinue.tools.mcp_servers import TeamServer, check_server
from retinue.types.options import McpServer

STDIO = McpServer(command=[sys.executable, PLAIN_SERVER])


@pytest.fixture
def marks(tmp_path):
    (tmp_path / "marks").mkdir()
    return tmp_path / "marks"


@pytest.fixture
def http(tmp_path, marks):
    server = HttpServer(tmp_path)
    yield server
    server.stop()


def noted(path):
    return path.read_text().split() if path.exists() else []


async def until(condition):
    while not condition():
        await asyncio.sleep(0.02)


async def let_time_pass(seconds):
    """Moves the event loop's clock on in steps, so that every timer on the way fires."""
    loop = asyncio.get_running_loop()
    for _ in range(40):
        loop.time = lambda before=loop.time: before() + seconds / 40
        await asyncio.sleep(0.005)


def toolset_of(kind, folder, url, **options):
    if kind.startswith("team"):
        return TeamServer("crm", McpServer(url=url) if kind == "team_http" else STDIO, folder).toolset
    transport = StdioTransport(sys.executable, [PLAIN_SERVER], cwd=str(folder), keep_alive=kind == "kept_alive")
    if kind == "own_client":
        toolset = MCPToolset(Client(url))
    else:
        toolset = MCPToolset(url if kind == "own_http" else transport, init_timeout=60, **options)
    supervise(toolset)
    return toolset


@for_kinds("team_stdio", "team_http", "own_stdio", "own_http", "own_client")
async def test_a_call_may_take_hours_and_others_wait_for_the_busy_server(kind, tmp_path, marks, http):
    async with toolset_of(kind, tmp_path, http.url) as toolset:
        pids, long = noted(marks / "pids"), asyncio.ensure_future(toolset.direct_call_tool("wait", {}))
        await until(lambda: noted(marks / "calls"))
        await let_time_pass(7200)
        second = asyncio.ensure_future(toolset.direct_call_tool("pay", {}))
        await let_time_pass(0 if "stdio" not in kind else 7200)  # a jump would cut a TCP connect short
        (marks / "release").touch()
        assert (await long, await second, noted(marks / "pids")) == ("wait done", "pay done", pids)


async def test_a_timeout_that_the_user_chose_holds(tmp_path, marks):
    async with toolset_of("own_stdio", tmp_path, None, read_timeout=100) as toolset:
        long = asyncio.ensure_future(toolset.direct_call_tool("wait", {}))
        await until(lambda: noted(marks / "calls"))
        await let_time_pass(200)
        with pytest.raises(ConnectionError, match="timed out"):
            await long
        (marks / "release").touch()


@pytest.mark.slow
async def test_a_kept_server_that_hangs_in_a_call_is_replaced_though_each_caller_gives_up(tmp_path, marks, monkeypatch):
    monkeypatch.setattr(mcp_client, "ANSWER_SECONDS", 2)
    toolset = toolset_of("kept_alive", tmp_path, None)
    stuck = asyncio.ensure_future(toolset.direct_call_tool("wait", {}))
    await until(lambda: noted(marks / "calls"))
    stuck.cancel()
    await asyncio.wait([stuck])
    while len(noted(marks / "pids")) < 2:
        impatient = asyncio.ensure_future(toolset.list_tools())
        await asyncio.wait([impatient], timeout=1.5)
        impatient.cancel()
        await asyncio.wait([impatient])
    assert (await toolset.direct_call_tool("pay", {}), is_gone(noted(marks / "pids")[0])) == ("pay done", True)
    await toolset.client.close()


async def test_a_kept_server_serves_one_run_after_another(tmp_path, marks):
    toolset = toolset_of("kept_alive", tmp_path, None)
    for _ in range(2):
        async with toolset:
            await asyncio.gather(*(toolset.direct_call_tool("pay", {}) for _ in range(10)))
    assert (len(noted(marks / "pids")), len(noted(marks / "calls"))) == (1, 20)
    await toolset.client.close()


async def test_a_call_in_flight_outlives_the_one_who_connected(tmp_path, marks):
    server = TeamServer("crm", STDIO, tmp_path)
    async with server.client.held():
        long = asyncio.ensure_future(server.toolset.direct_call_tool("wait", {}))
        await until(lambda: noted(marks / "calls"))
    (marks / "release").touch()
    assert (await long, is_gone(noted(marks / "pids")[0])) == ("wait done", True)


async def test_nothing_is_sent_to_a_hung_server_over_http(tmp_path, marks, http, monkeypatch):
    monkeypatch.setattr(mcp_client, "FRESH_SECONDS", 0)
    async with toolset_of("team_http", tmp_path, http.url) as toolset:
        os.kill(pid := int(noted(marks / "pids")[0]), signal.SIGSTOP)
        call = asyncio.ensure_future(toolset.direct_call_tool("pay", {}))
        while not call.done():
            await let_time_pass(40)
        with pytest.raises(ToolError, match="cannot be reached"):
            await call
        os.kill(pid, signal.SIGCONT)
        assert (await toolset.direct_call_tool("look", {}), noted(marks / "calls")) == ("look done", ["look"])


async def test_a_call_that_the_server_turns_down_did_not_act(tmp_path, marks, http, monkeypatch):
    monkeypatch.setattr(mcp_client, "FRESH_SECONDS", math.inf)
    server = TeamServer("crm", McpServer(url=http.url), tmp_path)
    async with server.toolset:
        with pytest.raises(ModelRetry):
            await server.toolset.direct_call_tool("absent", {})
        await server.client.prepare_call()
        http.restart()  # it forgets the session just after the check
        with pytest.raises(ToolError, match="did not take the call"):
            await server.toolset.direct_call_tool("pay", {})
    assert noted(marks / "calls") == []


async def test_check_lists_the_tools_and_leaves_no_process(tmp_path, marks):
    spec = STDIO.model_copy(update={"approval": ["pay", "delete_*"]})  # the second is there just in case
    assert (await check_server("crm", spec, tmp_path, ["users*"]))[:2] == ["pay", "look"]
    assert is_gone(noted(marks / "pids")[0])


@pytest.mark.parametrize(
    ("spec", "mark", "message"),
    [
        (STDIO, "broken", r"(?s)crm .* did not start: it exited. Its stderr ends:\nnoise.{,1500}Login failed"),
        (STDIO, "mute", "did not start: it did not answer in time"),
        ({"command": "no-such-mcp"}, "", "did not start: .*No such file.*no-such-mcp"),
        ({"command": "x", "env": {"A": "${NO_SUCH_VARIABLE}"}}, "", "NO_SUCH_VARIABLE is not set"),
        ({"url": "no-scheme"}, "", "must begin with http"),
        (None, "locked", r"crm \(127.0.0.1:\d+\) cannot be reached: HTTP 401 Unauthorized"),
        (None, "down", "cannot be reached: ConnectError"),
        (dict(STDIO, approval=["crm.pay"]), "", "'pay' would run unapproved"),
        (dict(STDIO, approval=["Crash_*"]), "", "'crash_look' would run unapproved"),
    ],
    ids=["exits", "mute", "absent", "variable", "url", "locked", "down", "approval", "approval_case"],
)
async def test_check_says_what_is_wrong(spec, mark, message, tmp_path, marks, http, monkeypatch):
    if mark == "mute":
        monkeypatch.setattr(mcp_servers, "START_SECONDS", 0.5)
    http.stop() if mark == "down" else (marks / mark).touch()
    with pytest.raises(RetinueError, match=message):
        await check_server("crm", McpServer.model_validate(spec or {"url": http.url}), tmp_path)
    assert all(map(is_gone, noted(marks / "pids")[1:]))

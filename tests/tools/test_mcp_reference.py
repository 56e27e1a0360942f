"""The official MCP reference servers for files, git and everything, as tools. It installs them, and Node.js."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from lab import open_lab, until

from retinue.embedded import programs
from retinue.testing import Call

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

NODE = programs.Package("Node.js", "nodejs-22", "nodejs 22.*", "")
FROM_NPM = ["@modelcontextprotocol/server-filesystem@2026.8.31", "@modelcontextprotocol/server-everything@2026.8.31"]
FROM_PYPI = "mcp-server-git==2026.10.19"
# The server has no option for its address, and would listen on every interface.
LOOPBACK_ONLY = """
    const { prototype } = require("node:net").Server;
    const listen = prototype.listen;
    prototype.listen = function (port, ...rest) { return listen.call(this, port, "127.0.0.1", ...rest); };
"""
OWN_AGENT = """
    import os
    from fastmcp.client.transports import StdioTransport
    from pydantic_ai import Agent
    from pydantic_ai.mcp import MCPToolset
    from retinue import subagent

    server = MCPToolset(StdioTransport("mcp-server-everything", [], keep_alive=False), init_timeout=60)
    own = subagent(Agent(toolsets=[server.prefixed("all")]), name="own")
"""


@pytest.fixture(scope="module")
def shared_lab(retinue_servers, tmp_path_factory):
    installed = tmp_path_factory.mktemp("servers")
    folders = [installed / "node_modules/.bin", installed / "venv/bin", programs.installed(NODE, print) / "bin"]
    path = os.pathsep.join(map(str, [*folders, os.environ["PATH"]]))
    uv, python = Path(sys.executable).with_name("uv"), installed / "venv/bin/python"
    for command in (
        ["npm", "install", "--prefix", installed, "--ignore-scripts", "--no-audit", "--no-fund", *FROM_NPM],
        [uv, "venv", "--python", sys.executable, installed / "venv"],
        [sys.executable, "-m", "pip", "--python", python, "install", "--quiet", "--no-compile", FROM_PYPI],
    ):
        subprocess.run(command, check=True, env=os.environ | {"PATH": path})
    folder, files = tmp_path_factory.mktemp("lab"), {"activities/own.py": OWN_AGENT, "papers/a.txt": "first\n"}
    with open_lab(folder, retinue_servers, files=files, env={"PATH": path}) as lab:
        lab.start_worker()
        yield lab


def run_calls(lab, team, *calls):
    """Has the model make the calls, one in each turn. Gives what it was told of each, and their effects."""
    lab.model.script = lambda ask: calls[ask.turn - 1] if ask.turn <= len(calls) else "done"
    run = lab.run(lab.team(team), "go")
    assert (run.error, run.output, run.tasks[0].retry_count) == (None, "done", 0)
    effects = [event.payload["effect"] for event in lab.events(run.run_id, "tool_call_started")]
    return [" ".join(ask.news) for ask in lab.model.asks[1:]], effects


def test_files(lab):
    server, papers = "mcp: {files: {command: [mcp-server-filesystem, papers]}}\n", lab.project / "papers"
    told, effects = run_calls(
        lab,
        server + "agents: [{name: a, tools: [files.*]}]",
        Call("files_write_file", path=papers / "b.txt", content="second"),
        Call("files_move_file", source=papers / "b.txt", destination=papers / "c.txt"),
        Call("files_list_directory", path=papers),
        Call("files_read_text_file", path=papers / "absent.txt"),
    )
    assert (effects, (papers / "c.txt").read_text()) == (["idempotent", "once", "read", "read"], "second")
    assert ("c.txt" in told[2], "ENOENT" in told[3]) == (True, True)
    step = lab.team(server + "steps: [{id: s, tool: files.read_text_file}]")
    assert lab.run(step, {"path": str(papers / "a.txt")}).output == {"content": "first\n"}


def test_files_says_why_it_does_not_start(lab):
    server = "mcp: {files: {command: [mcp-server-filesystem, absent]}}\n"
    run = lab.run(lab.team(server + "agents: [{name: a, tools: [files.*], max_retries: 0}]"), "go")
    assert "The MCP server files (mcp-server-filesystem) did not start" in run.error
    assert "absent" in run.error


def test_git(lab):
    repo = lab.project / "repo"
    subprocess.run(["git", "init", "--quiet", repo], check=True)
    (repo / "a.txt").write_text("first\n")
    server = "mcp: {git: {command: [mcp-server-git, --repository, repo]}}\n"
    told, effects = run_calls(
        lab,
        server + "agents: [{name: a, tools: [git.*]}]",
        Call("git_git_status", repo_path=repo),
        Call("git_git_add", repo_path=repo, files=["a.txt"]),
        Call("git_git_commit", repo_path=repo, message="Add a"),
    )
    assert ("a.txt" in told[0], effects) == (True, ["read", "idempotent", "once"])
    assert "Add a" in lab.run(lab.team(server + "steps: [{id: s, tool: git.git_log}]"), {"repo_path": str(repo)}).output


@pytest.fixture
def everything_url(lab, request):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    log = lab.project / "everything.log"
    (lab.project / "loopback.cjs").write_text(LOOPBACK_ONLY)
    with log.open("w") as file:
        env = {"PATH": lab.env["PATH"], "PORT": str(port), "NODE_OPTIONS": f"--require {lab.project}/loopback.cjs"}
        server = subprocess.Popen(["mcp-server-everything", "streamableHttp"], env=env, stdout=file, stderr=file)
    request.addfinalizer(server.kill)
    until(lambda: "listening" in log.read_text())
    return f"http://127.0.0.1:{port}/mcp"


@pytest.mark.parametrize("way", ["stdio", "http", "own"])
def test_everything(lab, way, request):
    where = f"url: '{request.getfixturevalue('everything_url')}'" if way == "http" else "command: mcp-server-everything"
    server = f"mcp: {{all: {{{where}}}}}\n"
    told, _ = run_calls(
        lab,
        "steps: [{id: s, agent: own}]" if way == "own" else server + "agents: [{name: a, tools: [all.*]}]",
        Call("all_echo", message="hello"),
        Call("all_get-sum", a=2, b=3),
        Call("all_get-structured-content", location="Chicago"),
        Call("all_get-tiny-image"),
        Call("all_get-resource-links", count=2),
        Call("all_get-resource-reference"),
        Call("all_trigger-long-running-operation", duration=0.2, steps=2),
        Call("all_get-sum", a="two"),
    )
    expected = ["hello", "is 5", "temperature", "image/png", "demo://", "Resource 1", "completed", "nvalid"]
    assert [text for text, word in zip(told, expected, strict=True) if word not in text] == []
    if way != "own":
        assert "Everything Server" in lab.model.asks[0].instructions
        _, image, _ = lab.run(lab.team(server + "steps: [{id: s, tool: all.get-tiny-image}]"), {}).output
        assert image["media_type"] == "image/png"

"""MCP servers: the reference time server over stdio, and one of our own over HTTP and stdio."""

import json
import socket
import subprocess
import sys

import pytest
from lab import open_lab, until

from retinue.testing import Call, Reply

TOKEN = "quite-a-private-word"
SERVER = """
    import os, sys
    from pathlib import Path
    from mcp.server.mcpserver import MCPServer

    server = MCPServer("crm")

    @server.tool()
    def delete_user(name: str) -> str:
        Path("marks").mkdir(exist_ok=True)
        with open("marks/deleted", "a") as file:
            print(name, file=file)
        return f"deleted with a token of {len(os.environ.get('TOKEN', ''))}"

    @server.tool()
    def crash() -> str:
        os._exit(1)

    server.run("streamable-http", port=int(sys.argv[1])) if sys.argv[1:] else server.run()
"""
CRM = f"mcp: {{crm: {{command: [{sys.executable}, crm.py], env: {{TOKEN: '${{CRM_TOKEN}}'}}, approval: [delete_*]}}}}\n"


@pytest.fixture(scope="module")
def shared_lab(retinue_servers, tmp_path_factory):
    folder = tmp_path_factory.mktemp("lab")
    with open_lab(folder, retinue_servers, files={"crm.py": SERVER}, env={"CRM_TOKEN": TOKEN}) as lab:
        lab.start_worker()
        yield lab


def test_calls_of_the_reference_time_server_are_journaled(lab):
    def script(ask):
        if ask.turn == 1:
            return Call("time_convert_time", source_timezone="UTC", time="12:00", target_timezone="Asia/Tokyo")
        return Reply(500) if len(lab.model.asks) == 2 else ask.news[0]

    lab.model.script = script
    team = f"""
        mcp: {{time: {{command: [{sys.executable}, -m, mcp_server_time]}}}}
        agents: [{{name: a, tools: [time.convert_*], backoff: {{initial: 10ms}}}}]
    """
    run = lab.run(lab.team(team), "go")
    assert ("T21:00:00+09:00" in run.output, lab.model.asks[0].tools) == (True, ["time_convert_time"])
    [call] = lab.events(run.run_id, "tool_call_started")
    assert (call.payload["tool"], call.payload["effect"]) == ("time.convert_time", "read")
    assert len(run.tasks[0].attempts) == 2


def test_approval_and_a_token_that_is_never_stored(lab):
    lab.model.script = lambda ask: Call("crm_delete_user", name="ann") if ask.turn == 1 else ask.news[0]
    run = lab.start(lab.team(CRM + "agents: [{name: a, tools: [crm.*]}]"), "go")
    [review] = lab.reviews(run)
    assert (review.tool, lab.marks("deleted")) == ("crm.delete_user", [])
    lab.do.decide(review.review_id, "approve")
    assert (lab.wait(run).output, lab.marks("deleted")) == (f"deleted with a token of {len(TOKEN)}", ["ann"])
    stored = b"".join(row["body"] for row in lab.sql("SELECT body FROM retinue.snapshots")).decode()
    stored += lab.history(run).to_json() + json.dumps([event.payload for event in lab.events(run)])
    assert ("${CRM_TOKEN}" in stored, TOKEN in stored) == (True, False)


@pytest.mark.slow
def test_a_key_holds_until_the_server_is_another(lab):
    text = CRM.replace("delete_*", "none") + "steps: [{id: s, tool: crm.delete_user}]\n"
    text += "effect_keys: {crm.delete_*: '${{ args.name | lower }}'}"
    team = lab.team(text)
    run = lab.run(team, {"name": "ann"}).run_id
    assert [lab.wait(lab.do.fork(run, {"name": name})).status for name in ("Ann", "bo")] == ["succeeded"] * 2
    lab.team(text.replace("TOKEN: ", "STAGE: production, TOKEN: "), team)
    assert "MCP server" in lab.reviews(lab.do.fork(run, {"name": "ANN"}, latest=True))[0].question
    assert lab.marks("deleted") == ["ann", "bo"]


@pytest.mark.slow
def test_an_answer_beside_a_call_that_the_server_refuses_does_not_stand(lab):
    calls = [Call("crm_delete_user"), Call("final_result", output="deleted")]
    lab.model.script = lambda ask: calls if ask.turn == 1 else "told: " + " ".join(ask.news)
    run = lab.run(lab.team(CRM.replace("delete_*", "") + "agents: [{name: a, tools: [crm.*]}]"), "go")
    assert (run.output.startswith("told"), "Field required" in run.output, lab.marks("deleted")) == (True, True, [])


def test_a_server_that_dies_amid_a_call_leaves_its_outcome_unknown(lab):
    lab.model.script = lambda ask: Call("crm_crash")
    run = lab.start(lab.team(CRM + "agents: [{name: a, tools: [crm.*]}]"), "go")
    assert (lab.reviews(run)[0].kind, len(lab.model.asks)) == ("unknown_effect", 1)


def test_a_server_that_cannot_start_is_named(lab):
    run = lab.run(lab.team("mcp: {crm: {command: no-such-mcp}}\nagents: [{name: a, tools: [crm.*], max_retries: 0}]"))
    assert "no-such-mcp" in run.error


def test_a_tool_step_over_http(lab, request):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    server = subprocess.Popen([sys.executable, "crm.py", str(port)], cwd=lab.project, stderr=subprocess.PIPE, text=True)
    request.addfinalizer(server.kill)
    until(lambda: "running on" in server.stderr.readline())
    team = f"mcp: {{crm: {{url: 'http://127.0.0.1:{port}/mcp'}}}}\nsteps: [{{id: s, tool: crm.delete_user}}]"
    assert lab.run(lab.team(team), {"name": "bo"}).output == "deleted with a token of 0"


@pytest.mark.slow
def test_a_python_team_runs_on_a_worker_that_has_used_mcp(new_lab):
    """fastmcp's dependencies install an import hook, which Temporal's sandbox then meets."""
    lab = new_lab(files={"crm.py": SERVER}, env={"CRM_TOKEN": TOKEN})
    lab.start_worker(fresh=True)
    lab.model.script = lambda ask: "done"
    assert lab.run(lab.team(CRM + "agents: [{name: a, tools: [crm.crash]}]"), "go").output == "done"
    run = lab.run("one", {"agent": "work", "input": "a"})
    assert (run.error, run.output) == (None, "A")

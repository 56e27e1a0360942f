"""MCP servers that die, hang or have odd names, for declared agents, tool steps and users' own Agents."""

import os
import re
import signal
import sys

import pytest
from lab import MODELS, attempts, open_lab, until
from mcp_lab import PLAIN_SERVER, HttpServer, for_kinds, is_gone, kill, quick_first

from retinue.testing import Call, Reply

TOKEN = "quite-a-private-word"
STDIO = f"command: [{sys.executable}, {PLAIN_SERVER}], env: {{TOKEN: '${{CRM_TOKEN}}'}}"
QUICKLY = "backoff: {initial: 10ms}"
AGENT_KEYS = {":ToolsetGetToolsId:mcp:crm.0", "turn.1", "turn.1.0", "turn.2"}
RELEASED_KEYS = {
    "declared_stdio": AGENT_KEYS,
    "step_stdio": {"crm.pay:b869467b0d0b.0"},
    "own_stdio": AGENT_KEYS | {":ToolsetGetInstructionsId:crm.0", ":ToolsetGetInstructionsId:crm.1"},
}
AGENTS = f"""
    import os, sys
    from fastmcp.client.transports import StdioTransport
    from pydantic_ai import Agent
    from pydantic_ai.capabilities import ProcessEventStream
    from pydantic_ai.mcp import MCPToolset
    from retinue import subagent
    from retinue.tools import mcp_client

    mcp_client.ANSWER_SECONDS = 2

    def stdio(**options):
        return StdioTransport(sys.executable, [{PLAIN_SERVER!r}], {{"TOKEN": os.getenv("CRM_TOKEN", "")}}, **options)

    def crm(transport, **options):
        return MCPToolset(transport, id="crm", init_timeout=60, **options).prefixed("crm")

    async def drain(ctx, events):
        async for _ in events:
            pass

    def add(name, toolset, **options):
        return subagent(Agent(toolsets=[toolset], **options), name=name, backoff={{"initial": "10ms"}})

    url = "CRM_URL"
    own_stdio = add("own_stdio", crm(stdio(), include_instructions=True))
    own_http = add("own_http", crm(url))
    per_run = add("per_run", crm(url, headers=lambda ctx: {{"X-User": "ann"}}))
    dynamic = add("dynamic", lambda ctx: crm(stdio(keep_alive=False)))
    streaming = add("streaming", crm(url), capabilities=[ProcessEventStream(drain)])
"""


@pytest.fixture(scope="module")
def shared_lab(retinue_servers, tmp_path_factory):
    folder = tmp_path_factory.mktemp("lab")
    http = HttpServer(folder)
    files = {"activities/crm.py": AGENTS.replace("CRM_URL", http.url)}
    with open_lab(folder, retinue_servers, files=files, env={"CRM_TOKEN": TOKEN}) as lab:
        lab.http = http
        lab.start_worker()
        yield lab
    http.stop()


@pytest.fixture
def lab(lab):
    """Each test meets new servers, though an Agent's own would live on from the test before."""
    lab.http.restart()
    yield lab
    for pid in lab.marks("pids")[1:]:
        if not is_gone(pid):
            kill(pid)


def team(lab, kind, tool="pay", options=QUICKLY):
    """`kind` is `declared_` or `step_` and then a transport, or else one of `AGENTS`."""
    server = f"url: '{lab.http.url}'" if kind.endswith("http") else STDIO
    if kind.startswith("declared"):
        return lab.team(f"mcp: {{crm: {{{server}}}}}\nagents: [{{name: a, tools: [crm.*], {options}}}]")
    if kind.startswith("step"):
        return lab.team(f"mcp: {{crm: {{{server}}}}}\nsteps: [{{id: s, tool: crm.{tool}, input: {{}}}}]")
    return lab.team(f"steps: [{{id: s, agent: {kind}}}]")


def calling(*tools, before_second=lambda: None):
    """A script that calls one tool in each turn, and then answers with the last result."""

    def script(ask):
        if ask.turn == 2:
            before_second()
        return Call(f"crm_{tools[ask.turn - 1]}") if ask.turn <= len(tools) else ask.news[0]

    return script


@for_kinds("declared_stdio", "step_stdio", "own_stdio", "dynamic")
def test_a_server_that_exits_at_its_start_is_named_with_its_stderr(lab, kind):
    lab.mark("broken")
    run = lab.run(team(lab, kind), {})
    assert re.search(r"The MCP server crm \(python[\d.]*\) did not start: it exited. Its stderr ends: noise", run.error)
    assert re.search(r"Login failed with \S", run.error)
    stored = b"".join(row["body"] for row in lab.sql("SELECT body FROM retinue.snapshots")).decode()
    assert TOKEN not in stored + lab.worker_log()


@for_kinds("declared_stdio", "own_stdio", "declared_http", "own_http", quick=2)
def test_a_server_that_died_between_calls_is_replaced(lab, kind):
    die = lab.http.restart if kind.endswith("http") else lambda: kill(lab.marks("pids")[-1])
    lab.model.script = calling("look", "pay", before_second=die)
    run = lab.run(team(lab, kind), "go")
    assert (run.output, lab.marks("calls"), attempts(run.tasks[0])) == ("pay done", ["look", "pay"], ["succeeded"])


@for_kinds("declared_stdio", "own_stdio", quick=0)
def test_a_server_that_hung_between_calls_is_ended_and_replaced(lab, kind):
    hung = []

    def hang():
        hung.append(int(lab.marks("pids")[-1]))
        os.kill(hung[0], signal.SIGSTOP)

    lab.model.script = calling("look", "pay", before_second=hang)
    run = lab.run(team(lab, kind), "go")
    assert (run.output, lab.marks("calls"), attempts(run.tasks[0])) == ("pay done", ["look", "pay"], ["succeeded"])
    until(lambda: is_gone(hung[0]))


@for_kinds("declared_stdio", "own_stdio", "dynamic")
def test_the_call_after_a_crash_reaches_a_new_server(lab, kind):
    lab.model.script = calling("crash_look", "pay")
    run = lab.run(team(lab, kind), "go")
    assert (run.output, lab.marks("calls")) == ("pay done", ["crash_look", "pay"])
    assert "gave no result: it exited. Its stderr ends:" in (told := lab.model.asks[1].news[0])
    assert "out of memory" in told


@for_kinds("declared_http", "step_stdio", "step_http", "own_stdio", "per_run", "dynamic")
def test_a_call_that_was_sent_is_not_sent_again(lab, kind):
    lab.model.script = lambda ask: Call("crm_crash") if ask.turn == 1 else "done"
    run = lab.start(team(lab, kind, "crash"), {})
    [review] = lab.reviews(run)
    assert (review.kind, "The MCP server crm" in review.question) == ("unknown_effect", True)
    lab.do.decide(review.review_id, "happened")  # over HTTP the server stays down, and the task needs it no more
    if kind != "per_run":  # an Agent connects whenever it is run
        assert lab.wait(run).status == "succeeded"
    assert lab.marks("calls") == ["crash"]


@for_kinds("declared_stdio", "own_stdio", "declared_http", "own_http", "per_run")
def test_a_call_that_was_never_sent_is_no_unknown_effect(lab, kind):
    def go_down():
        lab.mark("broken")
        kill(lab.marks("pids")[-1])

    lab.model.script = calling("look", "pay", before_second=go_down)
    run = lab.run(team(lab, kind), "go")
    assert (run.status, "The MCP server crm" in run.error, lab.do.reviews(run.run_id)) == ("failed", True, [])
    assert len(lab.events(run.run_id, "tool_call_started")) == 1
    (lab.project / "marks/broken").unlink()
    lab.http.restart()
    lab.model.script = calling("look", "pay")
    lab.do.rerun(run.run_id)
    assert (lab.wait(run.run_id).output, lab.marks("calls").count("pay")) == ("pay done", 1)


@pytest.mark.slow
def test_a_server_that_hangs_amid_a_call_is_ended_at_the_tasks_timeout(lab):
    lab.model.script = calling("wait", "pay")
    run = lab.start(team(lab, "declared_stdio", options=f"{QUICKLY}, timeout: 4s, max_retries: 30"), "go")
    [review] = lab.reviews(run)
    assert (review.kind, review.tool) == ("unknown_effect", "crm.wait")
    until(lambda: all(map(is_gone, lab.marks("pids")[1:])))
    lab.do.decide(review.review_id, "happened")
    assert (lab.wait(run).output, lab.marks("calls")) == ("pay done", ["wait", "pay"])


@pytest.mark.slow
def test_a_timeout_while_a_server_starts_leaves_no_doubt(lab):
    def go_mute():
        lab.mark("mute")
        kill(lab.marks("pids")[-1])

    lab.model.script = calling("look", "pay", before_second=go_mute)
    run = lab.start(team(lab, "declared_stdio", options=f"{QUICKLY}, timeout: 4s, max_retries: 30"), "go")
    until(lambda: lab.marks("mute") and lab.events(run, "task_retrying"))
    (lab.project / "marks/mute").unlink()
    assert (lab.wait(run).output, lab.marks("calls").count("pay")) == ("pay done", 1)
    until(lambda: all(map(is_gone, lab.marks("pids")[1:])))


@pytest.mark.parametrize("protocol", quick_first(*MODELS))
@for_kinds("declared_http", "own_http", "streaming")
def test_names_that_providers_refuse_are_changed_for_the_model_only(lab, kind, protocol):
    def tools(ask):
        return [name for name in ask.tools if name.startswith("crm_")][-4:]

    lab.model.script = lambda ask: [Call(name) for name in tools(ask)] if ask.turn == 1 else " ".join(ask.news)
    run = lab.run(team(lab, kind), "go", model=MODELS[protocol])
    names = ["users.find", "users_find", "a/b c", "long" * 20]
    assert run.output == " ".join(f"{name} done" for name in names)
    assert tools(lab.model.asks[0])[1:3] == ["crm_users_find", "crm_a_b_c"]
    prefix = "crm." if kind == "declared_http" else "crm_"
    recorded = {event.payload["tool"] for event in lab.events(run.run_id, "tool_call_started")}
    assert recorded == {prefix + name for name in names}


def test_a_call_by_the_tools_own_name_works(lab):
    """A run in flight may have such a call in its journal, from a provider that takes dots."""
    lab.model.script = calling("users.find")
    assert lab.run(team(lab, "declared_stdio"), "go").output == "users.find done"


def test_a_name_that_the_model_made_up_does_not_spoil_the_next_request(lab):
    lab.model.script = calling("no.such", "pay")
    assert lab.run(team(lab, "declared_stdio"), "go").output == "pay done"


@for_kinds("declared_stdio", "declared_http", "own_stdio")
def test_a_servers_instructions_reach_the_model_alike_in_each_attempt(lab, kind):
    def script(ask):
        if len(lab.model.asks) > 1:
            return "done"
        lab.http.restart() if kind.endswith("http") else kill(lab.marks("pids")[-1])
        return Reply(200, {"choices": []})  # this fails the attempt

    lab.model.script = script
    run = lab.run(team(lab, kind, options=f"{QUICKLY}, instructions: Be brief."), "go")
    [said] = {ask.instructions for ask in lab.model.asks}
    assert (attempts(run.tasks[0]), "Look first. I am " in said) == (["failed", "succeeded"], True)
    assert kind == "own_stdio" or said.startswith("Be brief.\n\nThe MCP server crm says")


def test_after_a_wait_the_call_reaches_a_new_server_and_the_instructions_stay(lab):
    lab.model.script = calling("look", "pay")
    run = lab.start(
        lab.team(f"mcp: {{crm: {{{STDIO}, approval: [pay]}}}}\nagents: [{{name: a, tools: [crm.*]}}]"), "go"
    )
    lab.do.decide(lab.reviews(run)[0].review_id, "approve")
    assert (lab.wait(run).output, lab.marks("calls")) == ("pay done", ["look", "pay"])
    [said] = {ask.instructions for ask in lab.model.asks}
    assert f"I am {lab.marks('pids')[1]}." in said


@pytest.mark.parametrize(
    ("rest", "message"),
    [
        ("}}\nagents: [{name: a, tools: [crm.pay, crm.user.*]}]", "no tool 'user.*'. Did you mean 'users.find'?"),
        ("}}\nsteps: [{id: s, tool: crm.lokk, input: {}}]", "no tool 'lokk'. Did you mean 'look'?"),
        (", approval: [pays]}}\nagents: [{name: a, tools: [crm.*]}]", "so 'pay' would run unapproved"),
    ],
    ids=["agent", "step", "approval"],
)
def test_a_misspelt_pattern_fails_the_task_before_any_call(lab, rest, message):
    run = lab.run(lab.team(f"mcp: {{crm: {{{STDIO}{rest}"), {})
    assert (message in run.error, attempts(run.tasks[0]), lab.model.asks) == (True, ["failed"], [])


@pytest.mark.slow
def test_a_large_result_comes_over_http(lab):
    assert len(lab.run(team(lab, "step_http", "large"), {}).output) == 2**21


@for_kinds("declared_stdio", "step_stdio", "own_stdio", quick=2)
def test_journal_keys_are_those_of_the_first_release(lab, kind):
    lab.model.script = calling("pay")
    task = lab.run(team(lab, kind), {}).tasks[0]
    keys = {key for (key,) in lab.sql("SELECT position FROM retinue.calls WHERE task_id = $1", task.task_id)}
    assert keys >= RELEASED_KEYS[kind]

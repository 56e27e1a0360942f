"""`retinue mcp`, as the official client uses it."""

import asyncio
import os
import sys
from contextlib import asynccontextmanager, contextmanager

import httpx2
import psutil
import pytest
from lab import until
from mcp import Client, MCPError, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client


@contextmanager
def http_server(lab, *args):
    reading, writing = os.pipe()
    process = lab.spawn("mcp", *args, "--port", "0", stdout=writing, stderr=sys.__stderr__)
    os.close(writing)
    with os.fdopen(reading) as printed:
        yield printed.readline().split()[-1]
        process.terminate()
        assert process.wait() == 0


@asynccontextmanager
async def connected(url, token, mode="auto"):
    async with (
        httpx2.AsyncClient(headers={"Authorization": f"Bearer {token}"}, timeout=90, trust_env=False) as http,
        Client(streamable_http_client(url, http_client=http), mode=mode) as client,
    ):
        yield client


def token(lab, role):
    return lab.do.create_token(f"{role}-{os.urandom(4).hex()}", role)


async def answer(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    assert not result.is_error, result.content
    return result.structured_content


async def refusal(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    assert result.is_error
    return result.content[0].text


async def test_a_client_leaves_in_mid_call_and_a_new_one_gets_the_result(lab):
    operator, heard = token(lab, "operator"), asyncio.Queue()
    with http_server(lab, "summed") as url:
        async with connected(url, operator) as first:
            assert [tool.name for tool in (await first.list_tools()).tools] == ["summed", "status", "result", "why"]
            given = {"names": ["tea 4817", "slow"]}
            call = asyncio.create_task(first.call_tool("summed", given, progress_callback=lambda *a: heard.put(a)))
            progress = [await heard.get()]
            while "1 of 2 tasks" not in progress[-1][2]:
                progress.append(await heard.get())
            call.cancel()
        assert [step[0] for step in progress] == sorted({step[0] for step in progress})

        async with connected(url, operator, "legacy") as second:
            run = (await answer(second, "status"))["runs"][0]["run_id"]
            assert run in progress[0][2]
            assert (await answer(second, "result", run_id=run, wait_seconds=0))["ended"] is False
            lab.mark("slow")
            assert (await answer(second, "result", run_id=run))["output"] == ["TEA 4817", "SLOW"]
            assert (await answer(second, "why", run_id=run, text="4817"))["origin"] == "input"
    assert lab.events(run, "run_created")[0].payload["channel"] == "mcp"


@pytest.mark.slow
async def test_over_stdio_a_run_outlives_its_client_with_no_worker_up(new_lab):
    lab = new_lab(files={"activities/noisy.py": "print('imported')"})
    arguments = ["-m", "retinue", "mcp", "summed", "--wait", "0", "--project", str(lab.project)]
    server = StdioServerParameters(command=sys.executable, args=arguments, env=lab.env)
    async with Client(server) as first:
        run = (await answer(first, "summed", names=["slow"]))["run_id"]
    [(worker_id,)] = until(lambda: lab.sql("SELECT worker_id FROM retinue.workers"))
    worker = psutil.Process(int(worker_id.split(":")[1]))
    try:
        lab.mark("slow")
        assert lab.wait(run).status == "succeeded"
        async with Client(server, mode="legacy") as second:
            assert (await answer(second, "result", run_id=run))["output"] == ["SLOW"]
        until(lambda: not lab.sql("SELECT 1 FROM retinue.workers"))
    finally:
        if worker.is_running():
            worker.kill()


@pytest.mark.slow
async def test_what_a_client_may_do_and_see(lab):
    shortest = lab.team("agents: [{name: a}]", "größe")
    lab.model.script = lambda ask: f"Write to ada@example.org about {ask.prompt}. " + "x " * 30_000 + "End."
    other = lab.run("summed", {"names": []}).run_id
    with http_server(lab, "signed_off", "one", shortest) as url:
        assert httpx2.post(url, json={}, trust_env=False).status_code == 401
        operator = token(lab, "operator")
        from_a_page = {"Authorization": f"Bearer {operator}", "Origin": "https://site.example"}
        assert httpx2.post(url, json={}, headers=from_a_page, trust_env=False).status_code == 403

        async with connected(url, operator) as client:
            name = (await client.list_tools()).tools[2].name
            first = await answer(client, name, input="tea")
            rest = await answer(client, "result", run_id=first["run_id"], offset=first["next_offset"])
            assert name.isascii()
            assert first["output"] + rest["output"] == "Write to ada@example.org about tea. " + "x " * 30_000 + "End."
            assert lab.events(first["run_id"], "content_revealed")

            held = await answer(client, "signed_off", text="hello")
            assert ("May this go out?" in held["waiting_for"][0], "needs a person" in held["next"]) == (True, True)
            assert "bad went wrong" in await refusal(client, "one", agent="work", input="bad")
            assert "text" in await refusal(client, "signed_off", txet="hello")
            assert "`input`" in await refusal(client, name, prompt="tea")
            assert "run_id: Field required" in await refusal(client, "result")
            for tool in ("status", "result", "why"):
                assert "have no run" in await refusal(client, tool, run_id=other)
            for tool in ("approve", "summed"):
                with pytest.raises(MCPError, match="There is no tool"):
                    await client.call_tool(tool, {})

        async with connected(url, token(lab, "viewer")) as client:
            assert [tool.name for tool in (await client.list_tools()).tools] == ["status", "result", "why"]
            assert "operator role" in await refusal(client, "signed_off", text="hello")
            assert "ada@" not in (await answer(client, "result", run_id=first["run_id"]))["output"]


@pytest.mark.slow
async def test_a_token_that_is_limited_to_teams_gets_only_those(lab):
    other = lab.run("summed", {"names": []}).run_id
    with http_server(lab, "summed", "one") as url:
        async with connected(url, lab.do.create_token("only one", "operator", teams=["one"])) as client:
            assert [tool.name for tool in (await client.list_tools()).tools] == ["one", "status", "result", "why"]
            assert "have no run" in await refusal(client, "result", run_id=other)
            assert other not in str(await answer(client, "status"))
            with pytest.raises(MCPError, match="There is no tool"):
                await client.call_tool("summed", {"names": []})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "problem"),
    [([], "This project has: "), (["sumed"], "'summed'"), (["one", "--wait", "soon"], "--wait: 'soon'")],
)
def test_bad_arguments_are_refused_before_it_serves(lab, arguments, problem):
    assert problem in lab.cli("mcp", *arguments, status=2).stderr

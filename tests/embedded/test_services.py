"""The embedded Postgres and Temporal, as real processes."""

import json
import os
import pwd
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
from datetime import timedelta
from pathlib import Path
from urllib.parse import urlsplit

import asyncpg
import httpx2
import psutil
import pytest
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client

from retinue.embedded import Stack
from retinue.types.errors import RetinueError

START = """
import encodings.idna, json, os, pathlib, sys
from retinue.embedded import Stack

if len(sys.argv) > 2:  # after the imports, because this user may not be able to read root's Python
    os.setgroups([])
    os.setgid(int(sys.argv[3]))
    os.setuid(int(sys.argv[2]))
stack = Stack(pathlib.Path(sys.argv[1]))
print(json.dumps([stack.postgres(), stack.temporal().address]))
"""


async def sql(url, statement):
    connection = await asyncpg.connect(url)
    try:
        return await connection.fetchval(statement)
    finally:
        await connection.close()


async def write(stack, note):
    await sql(stack.postgres(), f"CREATE TABLE notes AS SELECT '{note}' AS note")
    client = await Client.connect(stack.temporal().address)
    await client.start_workflow(note, id="note", task_queue="unserved")


async def read(stack):
    """What `write` left in Postgres, and what it left in Temporal."""
    client = await Client.connect(stack.temporal().address)
    workflow = await client.get_workflow_handle("note").describe()
    return await sql(stack.postgres(), "SELECT note FROM notes"), workflow.workflow_type


def running(stack):
    return {service.name: psutil.Process(service.pid) for service in stack.status() if service.running}


def start_elsewhere(*arguments, **options):
    command = [sys.executable, "-c", START, *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options)


def outcome(process):
    addresses, said = process.communicate()
    assert process.returncode == 0, said
    return json.loads(addresses), said


@pytest.fixture(scope="module")
def untouched(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    yield Stack(home)
    Stack(home).down()


async def test_down_stops_everything_and_keeps_the_data(stack_at, tmp_path):
    stack = stack_at(tmp_path)
    await write(stack, "kept")
    processes = [process for server in running(stack).values() for process in (server, *server.children())]
    stack.down()
    assert running(stack) == {}
    assert psutil.wait_procs(processes, timeout=30)[1] == []
    assert await read(stack_at(tmp_path)) == ("kept", "kept")


@pytest.mark.slow
async def test_data_survives_kill_9(stack_at, tmp_path):
    stack = stack_at(tmp_path)
    await write(stack, "kept")
    killed = running(stack)
    assert set(killed) == {"postgres", "temporal"}
    for server in killed.values():
        server.kill()
    assert await read(stack_at(tmp_path)) == ("kept", "kept")
    assert not set(running(stack).values()) & set(killed.values())


@pytest.mark.slow
def test_a_port_that_is_let_go_late_is_kept(stack_at, tmp_path):
    """As a killed server's is, a moment after its process looks gone."""
    stack = stack_at(tmp_path)
    url = stack.postgres()
    stack.down()
    holder = socket.create_server(("127.0.0.1", urlsplit(url).port))
    threading.Timer(0.5, holder.close).start()
    assert stack.postgres() == url


@pytest.mark.slow
async def test_two_homes_run_side_by_side(stack_at, tmp_path):
    one, two = stack_at(tmp_path / "one"), stack_at(tmp_path / "two, with a space")
    await write(one, "one")
    await write(two, "two")
    assert await read(one) == ("one", "one")
    before = running(two)
    one.down()
    assert running(two) == before
    assert await read(two) == ("two", "two")


@pytest.mark.slow
async def test_processes_that_start_at_once_share_one_server(stack_at, tmp_path):
    stack = stack_at(tmp_path)
    starters = [start_elsewhere(tmp_path) for _ in range(3)]
    addresses, said = zip(*map(outcome, starters), strict=True)
    assert list(addresses) == [[stack.postgres(), stack.temporal().address]] * 3
    assert ["".join(said).count(f"Starting {name}") for name in ("postgres", "temporal")] == [1, 1]
    assert await sql(stack.postgres(), "SELECT 1") == 1


async def test_postgres_wants_its_password(untouched):
    url = untouched.postgres()
    for guess in ("", ":wrong"):
        with pytest.raises(asyncpg.InvalidPasswordError):
            await asyncpg.connect(url.replace(f":{urlsplit(url).password}", guess))
    assert await sql(url, "SHOW unix_socket_directories") == ""
    folder = untouched.status()[0].log.parent
    assert [path.stat().st_mode & 0o077 for path in (folder, folder / "password")] == [0, 0]


async def test_history_is_kept_30_days(untouched):
    client = await Client.connect(untouched.temporal().address)
    namespace = await client.workflow_service.describe_namespace(DescribeNamespaceRequest(namespace="default"))
    assert namespace.config.workflow_execution_retention_ttl.ToTimedelta() == timedelta(days=30)


def test_servers_listen_on_loopback_only(untouched):
    untouched.postgres()
    assert "<html" in httpx2.get(untouched.temporal().web_url, trust_env=False).text
    sockets = [one for server in running(untouched).values() for one in server.net_connections()]
    assert {one.laddr.ip for one in sockets if one.status == psutil.CONN_LISTEN} == {"127.0.0.1"}


@pytest.mark.slow
async def test_project_in_a_closed_folder(stack_at, tmp_path):
    """As root, Postgres runs as a user who cannot enter that folder, and the folder stays closed."""
    closed = tmp_path / "closed"
    closed.mkdir(mode=0o700)
    stack = stack_at(closed / "project" / ".retinue")
    await write(stack, "kept")
    assert await read(stack) == ("kept", "kept")
    assert running(stack)["postgres"].uids().effective != 0
    assert closed.stat().st_mode & 0o777 == 0o700


@pytest.mark.slow
async def test_ordinary_user(untouched):
    user = pwd.getpwuid(os.geteuid() or pwd.getpwnam("daemon").pw_uid)
    become = [] if os.geteuid() else [user.pw_uid, user.pw_gid]
    with tempfile.TemporaryDirectory() as name:  # pytest's own folders are closed to other users
        folder = Path(name)
        os.chown(folder, user.pw_uid, -1)
        postgres, temporal = (untouched.program(program).parents[1] for program in ("postgres", "temporal"))
        (folder / postgres.name).symlink_to(postgres)
        shutil.copytree(temporal, folder / temporal.name, symlinks=True)
        stack = Stack(folder / "home")
        try:
            (url, _), _ = outcome(start_elsewhere(folder / "home", *become, env=os.environ | {"RETINUE_CACHE": name}))
            assert await sql(url, "SELECT 1") == 1
            assert [server.uids().effective for server in running(stack).values()] == [user.pw_uid] * 2
        finally:
            servers = list(running(stack).values())
            for server in servers:  # `down` refuses another user's services
                server.terminate()
            psutil.wait_procs(servers, timeout=30)


def test_status_and_down_create_nothing(tmp_path):
    stack = Stack(tmp_path / "home")
    stack.down()
    assert [service.running for service in stack.status()] == [False] * 3
    assert not (tmp_path / "home").exists()


def test_impossible_download_says_how_to_use_other_servers(stack_at, tmp_path, monkeypatch):
    monkeypatch.setenv("RETINUE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("RETINUE_CONDA_CHANNEL", (tmp_path / "no-such-mirror").as_uri())
    with pytest.raises(RetinueError, match=r"(?s)Could not fetch Temporal.*TEMPORAL_ADDRESS.*RETINUE_DATABASE_URL"):
        stack_at(tmp_path / "home").temporal()

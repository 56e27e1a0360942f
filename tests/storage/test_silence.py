"""Connections that go silent, through a proxy that stops forwarding, and slow ones that only seem to."""

import asyncio
from urllib.parse import urlsplit

import pytest
from cluster import at_ports
from lab import attempts, until
from proxy import Proxy

from retinue.storage import connection, connector, database
from retinue.storage.database import Database, DatabaseUnavailable
from retinue.testing import Call

FILES = {"workflows/clerks.yaml": "agents: [{name: clerk, instructions: Send it., tools: [send_mail]}]"}


@pytest.fixture
def proxy(retinue_servers):
    with Proxy(urlsplit(retinue_servers.postgres()).port) as proxy:
        yield proxy


@pytest.fixture
async def connect(retinue_servers, monkeypatch):
    """Opens a `Database` on a port, which takes a third of a second for silence."""
    for module in (connection, connector, database):
        monkeypatch.setattr(module, "SILENCE_SECONDS", 0.3)
    opened = []

    async def connect(port, patience=60, **parameters):
        opened.append(Database("test", patience))
        await opened[-1].open(at_ports(retinue_servers.postgres(), port, **parameters))
        return opened[-1]

    yield connect
    for db in opened:
        await db.close()


@pytest.mark.parametrize(
    ("lost", "pooled"),
    [
        ("the statement", False),
        pytest.param("the statement", True, marks=pytest.mark.slow),
        pytest.param("its answer", False, marks=pytest.mark.slow),
    ],
)
def test_a_commit_on_a_silent_connection_is_made_once(new_lab, proxy, request, lost, pooled):
    if pooled:
        proxy.target = int(request.getfixturevalue("pgbouncer").split(":")[1])
    lab = new_lab(files=FILES)
    lab.do.migrate()
    direct = lab.env["RETINUE_DATABASE_URL"]
    lab.env["RETINUE_DATABASE_URL"] = at_ports(direct, proxy.port, application_name="billing")
    lab.start_worker(constants={"SILENCE_SECONDS": 1})
    lab.env["RETINUE_DATABASE_URL"] = direct
    proxy.silence_at, proxy.only_answers = b"model_call_finished", lost == "its answer"

    def script(ask):
        if ask.turn == 1:
            return Call("send_mail", to="ann")
        # The attempt still runs, so no fence would stop the statement.
        for link in proxy.links:
            if link.held:
                link.deliver_late()
        return "sent"

    lab.model.script = script
    view = lab.run("clerks", "go")
    assert (view.output, attempts(view.tasks[0])) == ("sent", ["succeeded"])
    assert "gone silent" in lab.worker_log()
    assert (len(lab.model.asks), lab.marks("mail")) == (2, ["ann"])
    assert len(lab.events(view.run_id, "model_call_finished", "tool_call_finished")) == 3
    assert lab.do.verify(view.run_id).ok
    assert lab.sql("SELECT FROM pg_stat_activity, retinue.workers WHERE application_name = worker_id || ' billing'")


async def test_the_locks_of_a_silent_connection_are_freed_for_the_retry(connect, proxy):
    db, tries = await connect(proxy.port), []

    async def work(connection, is_retry):
        tries.append(is_retry)
        async with connection.transaction():
            await connection.execute("SELECT pg_advisory_xact_lock(hashtext($1))", f"test {proxy.port}")
            if not is_retry:
                proxy.silence()

    await db.use(work)
    assert tries == [False, True]


async def test_one_silent_connection_condemns_the_idle_ones_too(connect, proxy, caplog):
    db = await connect(proxy.port)
    await asyncio.gather(*(db.execute("SELECT pg_sleep(0.1)") for _ in range(8)))
    proxy.silence()
    caplog.clear()
    await db.execute("SELECT 1")
    assert caplog.text.count("gone silent") == 1


async def test_a_client_gives_up_on_a_silent_server_and_recovers_after_it(connect, proxy):
    db = await connect(proxy.port, patience=0, connect_timeout=2)
    proxy.silence(new_too=True)
    with pytest.raises(DatabaseUnavailable):
        await db.execute("SELECT 1")
    with pytest.raises(DatabaseUnavailable, match="it does not answer"):
        await db.execute("SELECT 1")
    proxy.resume()
    assert await db.use(lambda connection, _: connection.fetchval("SELECT 1"), patience=60) == 1


async def test_a_cancelled_statement_on_a_silent_connection_ends(connect, proxy):
    db = await connect(proxy.port)
    proxy.silence(new_too=True)
    statement = asyncio.create_task(db.execute("SELECT 1"))
    await asyncio.to_thread(until, lambda: proxy.links[0].held)
    statement.cancel()
    with pytest.raises(asyncio.CancelledError):
        await statement


@pytest.mark.parametrize("pooled", [False, True])
async def test_a_slow_statement_is_left_alone(connect, proxy, request, pooled):
    db = await connect(int(request.getfixturevalue("pgbouncer").split(":")[1]) if pooled else proxy.port)
    assert db.pooled == pooled

    async def work(connection, is_retry):
        assert not is_retry
        await connection.execute("SELECT pg_sleep(1.5)")

    await db.use(work)


async def test_a_silent_connection_to_a_pooler_is_left(connect, pgbouncer):
    with Proxy(int(pgbouncer.split(":")[1])) as proxy:
        db = await connect(proxy.port)
        proxy.silence()
        assert (await db.execute("SELECT 1"))[0][0] == 1


async def test_a_large_statement_gets_time_to_travel(connect, proxy):
    db = await connect(proxy.port)
    proxy.silence_at = b"large" * 10

    async def work(connection, is_retry):
        assert not is_retry
        asyncio.get_running_loop().call_later(2.5, proxy.resume)
        return await connection.fetch("SELECT length($1::text)", "large" * 10**6)

    assert (await db.use(work))[0][0] == 5 * 10**6

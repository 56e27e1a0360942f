"""Workers, clients and the console while a real standby takes over from its primary."""

import asyncio
from contextlib import ExitStack

import pytest
from cluster import Cluster, at_ports
from console.served import Console
from lab import Hold, attempts, until
from proxy import Proxy

from retinue import Client, RetinueError
from retinue.storage import connection, connector, queries
from retinue.storage.database import Database
from retinue.testing import Call

FILES = {
    "workflows/clerks.yaml": """
        budget: {tokens: 1000000}
        agents: [{name: clerk, instructions: Send it., tools: [send_mail]}]
    """
}
QUICK = {"SILENCE_SECONDS": 1, "READ_ONLY_SECONDS": 1}


@pytest.fixture
def cluster(retinue_servers, tmp_path, monkeypatch):
    monkeypatch.setattr(connection, "SILENCE_SECONDS", 1)
    monkeypatch.setattr(connector, "READ_ONLY_SECONDS", 1)
    with Cluster(tmp_path, retinue_servers) as cluster:
        yield cluster


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


def turns_read_only(cluster, stack):
    """The address lists both servers. The old primary stays up and keeps its connections, but takes no writes."""

    def fail():
        cluster.primary.set(default_transaction_read_only="on")
        cluster.primary.set(synchronous_standby_names="")

    return [cluster.primary.port, cluster.standby.port], fail


def vanishes(cluster, stack):
    """The address lists both servers. The old primary's connections, old and new, get no answer ever again."""
    proxy = stack.enter_context(Proxy(cluster.primary.port))

    def fail():
        proxy.silence(new_too=True)
        cluster.primary.kill()

    return [proxy.port, cluster.standby.port], fail


def endpoint_moves(cluster, stack):
    """The address has one host. Its connections are reset, and new ones reach the standby before it is promoted."""
    proxy = stack.enter_context(Proxy(cluster.primary.port))

    def fail():
        proxy.target = cluster.standby.port
        cluster.primary.kill()

    return [proxy.port], fail


@pytest.mark.parametrize(
    "failure", [turns_read_only, *(pytest.param(one, marks=pytest.mark.slow) for one in (vanishes, endpoint_moves))]
)
def test_all_go_on_at_the_promoted_standby_and_nothing_is_repeated(new_lab, cluster, stack, failure):
    lab, hold = new_lab(cluster, files=FILES), Hold()
    stack.callback(hold.release)
    port_numbers, fail = failure(cluster, stack)
    direct = lab.env["RETINUE_DATABASE_URL"]
    lab.env["RETINUE_DATABASE_URL"] = at_ports(direct, *port_numbers, connect_timeout=3)
    lab.client = Client(lab.project, environ=lab.env)
    console = stack.enter_context(Console(lab, constants=QUICK))

    def script(ask):
        if ask.turn > 1:
            return "sent"
        if "ann" in ask.prompt:
            hold()
            return Call("send_mail", to="ann")
        return Call("send_mail", to=ask.prompt, after="promoted")

    lab.model.script = script
    for _ in range(2):
        lab.start_worker(constants=QUICK)
    runs = [lab.start("clerks", name) for name in ("ann", "bob")]
    hold.wait()
    until(lambda: lab.marks("mail") == ["bob"])
    watcher = asyncio.run_coroutine_threadsafe(follow(lab.client, runs[0]), lab._loop)
    lab.env["RETINUE_DATABASE_URL"] = at_ports(direct, cluster.standby.port)  # for `lab.sql` alone
    until(lambda: len(lab.sql("SELECT FROM retinue.workers")) == 2)
    assert console.viewer.get(f"/api/runs/{runs[0]}").json()["status"] == "running"

    fail()
    hold.release()  # a model's answer and a tool's result both come while no server can record them
    lab.mark("promoted")
    until(lambda: "Postgres is out of reach (each server that answers is read-only)" in lab.worker_log())
    cluster.promote()

    assert watcher.result(90).output == "sent"
    until(lambda: console.viewer.get(f"/api/runs/{runs[1]}").json().get("status") == "succeeded")
    started = console.operator.post("/api/runs", json={"team": "clerks", "input": "cy"})
    assert started.status_code == 201, started.text
    for run in [*runs, started.json()["run_id"], lab.start("clerks", "di")]:
        view = lab.wait(run)
        assert (view.output, attempts(view.tasks[0])) == ("sent", ["succeeded"])
        assert len(lab.events(run, "model_call_finished", "tool_call_finished")) == 3
        assert lab.do.verify(run).ok
    assert (len(lab.model.asks), sorted(lab.marks("mail"))) == (8, ["ann", "bob", "cy", "di"])
    assert console.nobody.get("/health").status_code == 200
    on_this_server = "SELECT FROM retinue.workers WHERE server_started_at = pg_postmaster_start_time()"
    until(lambda: len(lab.sql(on_this_server)) == 2)
    assert "is lost" not in lab.worker_log()


async def follow(client, run):
    """Waits for a run as a program would that outlasts an outage of any length."""
    while True:
        try:
            return await client.wait(run)
        except RetinueError as error:
            assert "cannot be reached" in str(error)


def test_a_new_worker_does_not_take_those_of_the_old_server_for_dead(new_lab):
    lab = new_lab()
    lab.do.migrate()
    lab.sql("""
        INSERT INTO retinue.workers (worker_id, task_queue, seen_at, server_started_at)
        VALUES ('killed', 'q', now() - interval '1 minute', DEFAULT),
               ('cut off', 'q', now() - interval '1 minute', now() - interval '1 day')
    """)

    async def dead():
        db = Database("newcomer", 0)
        await db.open(lab.env["RETINUE_DATABASE_URL"] + "&application_name=newcomer%20of%20ours")
        try:
            return await queries.workers.dead(db, "q", "newcomer", 0, 30)
        finally:
            await db.close()

    assert lab.call(dead()) == ["killed"]


async def test_a_client_says_when_its_server_is_read_only(retinue_servers):
    db = Database("test", 0)
    await db.open(retinue_servers.postgres() + "&default_transaction_read_only=on")
    with pytest.raises(RetinueError, match="Postgres is read-only"):
        await db.execute("CREATE TABLE mine ()")
    await db.close()


@pytest.mark.slow
@pytest.mark.parametrize("failure", [turns_read_only, vanishes, endpoint_moves])
def test_busy_workers_with_the_usual_timeouts_lose_nothing(new_lab, cluster, stack, failure):
    lab, names = new_lab(cluster), [f"n{number}" for number in range(100)]
    team = lab.team("""
        agents: [{name: clerk, instructions: Send it., tools: [send_mail]}]
        steps: [{id: send, agent: clerk, for_each: "${{ input.names }}", prompt: "${{ item }}"}]
    """)
    lab.model.script = lambda ask: Call("send_mail", to=ask.prompt) if ask.turn == 1 else "sent"
    port_numbers, fail = failure(cluster, stack)
    lab.env["RETINUE_DATABASE_URL"] = at_ports(lab.env["RETINUE_DATABASE_URL"], *port_numbers)
    lab.client = Client(lab.project, environ=lab.env)
    for _ in range(2):
        lab.start_ready_worker()
    run = lab.start(team, {"names": names})
    until(lambda: len(lab.marks("mail")) >= 20)
    fail()
    cluster.promote()
    view = lab.wait(run)
    assert (view.status, {status for task in view.tasks for status in attempts(task)}) == ("succeeded", {"succeeded"})
    assert (len(lab.model.asks), sorted(lab.marks("mail"))) == (200, sorted(names))
    assert lab.do.verify(run).ok

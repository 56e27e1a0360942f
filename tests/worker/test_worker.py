"""`retinue worker` as an operator meets it: processes, signals, its port and its log."""

import json
import signal
import socket
import urllib.error
import urllib.request

import psutil
import pytest
from lab import Hold, attempts, until
from prometheus_client.parser import text_string_to_metric_families
from proxy import Proxy

from retinue.testing import Call

TEAM = "agents: [{name: clerk, instructions: Look it up., tools: [lookup, chatter]}]"
CHATTER = '''
    import logging
    import threading
    import warnings
    from pathlib import Path

    from retinue import tool

    library = logging.getLogger("library")
    library.addHandler(logging.FileHandler(Path(__file__).parents[1] / "library.log"))
    library.propagate = False


    @tool(effect="read")
    def chatter(text: str) -> None:
        """Lets the text out in every way that a library might."""
        library.warning("own handler %s", text)
        logging.getLogger("other").warning("wrong count %s %s", text)
        warnings.warn(f"warned {text}")
        thread = threading.Thread(target=int, args=[text])
        thread.start()
        thread.join()
        try:
            raise ValueError(text)
        except ValueError:
            logging.getLogger("other").exception("caught\\n\\x1b[2J")
'''
CLOUD = """
    from temporalio.service import RPCError, RPCStatusCode, ServiceClient


    async def refuse(*_, **__):
        raise RPCError("Request unauthorized.", RPCStatusCode.PERMISSION_DENIED, b"")


    ServiceClient.check_health = refuse  # as Temporal Cloud answers an API key
"""
FILES = {
    "activities/cloud.py": CLOUD,
    "workflows/clerks.yaml": TEAM,
    "activities/chatter.py": CHATTER,
    "retinue.yaml": r"mask: {patterns: ['EMP-\d+']}",
}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def get(port, path):
    try:
        with urllib.request.urlopen(f"http://127.0.0.1:{port}{path}") as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()


def start(lab, *options):
    """Returns a worker and its port, once it is healthy."""
    worker = lab.start_worker("--health-port", str(port := free_port()), *options, fresh=True)
    listening = until(lambda: [c.laddr for c in psutil.Process(worker.pid).net_connections() if c.status == "LISTEN"])
    assert listening == [("127.0.0.1", port)]
    until(lambda: get(port, "/health")[0] == 200)
    return worker, port


def metric(port, name, **labels):
    samples = [s for family in text_string_to_metric_families(get(port, "/metrics")[1]) for s in family.samples]
    return sum(s.value for s in samples if s.name == name and labels.items() <= s.labels.items())


def serving(lab):
    return {int(name.split(":")[1]) for (name,) in lab.sql("SELECT worker_id FROM retinue.workers")}


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.slow
def test_processes_are_restarted_counted_together_and_drained(new_lab):
    lab = new_lab(files=FILES)
    worker, port = start(lab, "--processes", "2", "--log-json")
    assert json.loads(get(port, "/health")[1]) == {"healthy": True, "processes": 2, "postgres": 2, "temporal": 2}
    assert get(port, "/")[0] == 404
    lab.model.script = lambda ask: Call("chatter", text="ann@example.org EMP-123456") if ask.turn == 1 else "done"
    for run in [lab.start("clerks", "go") for _ in range(4)]:
        assert lab.wait(run).output == "done"

    first = until(lambda: len(pids := serving(lab)) == 2 and pids)
    until(lambda: metric(port, "retinue_runs_ended_total", team="clerks", status="succeeded") == 4)
    psutil.Process(min(first)).kill()
    until(lambda: serving(lab) - first and get(port, "/health")[0] == 200)
    assert metric(port, "retinue_tasks_ended_total", agent="clerk", status="succeeded") == 4
    assert metric(port, "retinue_attempts_ended_total", status="succeeded") == 4
    assert metric(port, "retinue_call_seconds_count", kind="model", outcome="ok") == 8
    assert metric(port, "retinue_call_seconds_count", kind="tool") == 4
    assert metric(port, "retinue_tokens_total") == lab.model.tokens

    hold = Hold()
    lab.model.script = lambda ask: hold() or Call("lookup", key="a")
    run = lab.start("clerks", "go")
    hold.wait()
    until(lambda: metric(port, "retinue_attempts_running") == metric(port, "retinue_open", what="runs") == 1)
    children = serving(lab)
    worker.terminate()
    until(lambda: lab.worker_log().count("Stopping") == 2 and sum(map(is_gone, children - {min(first)})) == 1)
    hold.release()
    assert worker.wait(90) == 0
    assert all(map(is_gone, children))
    assert len(lab.events(run, "model_call_finished")) == 1
    assert attempts(lab.do.show(run).tasks[0]) == ["interrupted"]

    lines = [json.loads(line) for line in lab.worker_log().splitlines()]
    assert {"time", "level", "logger", "pid", "message"} <= set(lines[0])
    assert any(f"Process {min(first)} ended" in line["message"] for line in lines)
    assert any("ValueError: [email] [masked]" in line.get("traceback", "") for line in lines)
    logs = lab.worker_log() + (lab.project / "library.log").read_text()
    for sign in ("own handler [email]", "wrong count", "warned [email]", "A thread crashed"):
        assert sign in logs
    assert "ann@" not in logs
    assert "123456" not in logs


@pytest.mark.slow
def test_children_end_with_a_killed_parent(new_lab):
    lab = new_lab()
    lab.do.migrate()
    worker = lab.start_worker("--processes", "2", fresh=True)
    until(lambda: len(serving(lab)) == 2)
    children = [child.pid for child in psutil.Process(worker.pid).children()]
    worker.send_signal(signal.SIGKILL)
    until(lambda: all(map(is_gone, children)))


@pytest.mark.slow
def test_one_process_has_metrics_and_a_plain_log_and_is_unhealthy_without_postgres(new_lab):
    lab = new_lab(files=FILES)
    _, port = start(lab)
    lab.model.script = lambda ask: Call("chatter", text="ann@example.org") if ask.turn == 1 else "done"
    lab.run("clerks", "go")
    until(lambda: metric(port, "retinue_runs_ended_total") == 1)
    assert "ERROR caught\n    \\x1b[2J\n" in lab.worker_log()
    assert "ann@" not in lab.worker_log()

    lab.sql("ALTER TABLE retinue.reviews RENAME TO gone")
    until(lambda: get(port, "/health")[0] == 503)
    assert json.loads(get(port, "/health")[1])["postgres"] == 0


@pytest.mark.slow
def test_a_worker_is_unhealthy_while_temporal_is_silent_and_postgres_is_read_only(new_lab):
    lab = new_lab(files=FILES)
    with Proxy(int(lab.env["TEMPORAL_ADDRESS"].split(":")[1])) as proxy:
        lab.env["TEMPORAL_ADDRESS"] = f"127.0.0.1:{proxy.port}"
        _, port = start(lab)
        read_only = f"ALTER DATABASE {lab.env['RETINUE_TASK_QUEUE']} SET default_transaction_read_only ="
        lab.sql(f"{read_only} on")  # for new connections, so not for the test's own
        lab.sql(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity, retinue.workers WHERE application_name = worker_id"
        )
        proxy.silence(new_too=True)
        unhealthy = {"healthy": False, "processes": 1, "postgres": 0, "temporal": 0}
        until(lambda: json.loads(get(port, "/health")[1]) == unhealthy)
        lab.sql(f"{read_only} off")
        proxy.resume()
        until(lambda: get(port, "/health")[0] == 200)


@pytest.mark.slow
@pytest.mark.parametrize("processes", [1, 2])
def test_wrong_settings_end_it_instead_of_restarting_for_ever(new_lab, processes):
    lab = new_lab()
    lab.env["RETINUE_DATABASE_URL"] = lab.env["RETINUE_DATABASE_URL"].replace("/test_", "/missing_")
    said = lab.cli("worker", "--processes", processes, "--log-json", status=2, fresh=True).stderr
    assert any("RETINUE_DATABASE_URL" in json.loads(line)["message"] for line in said.splitlines())


def test_a_taken_port_is_refused(new_lab):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        said = new_lab().cli("worker", "--health-port", taken.getsockname()[1], status=2).stderr
    assert "--health-port" in said

"""Workers under a Postgres that drops connections, restarts, or stands behind a pooler."""

import copy
import json
import signal
from contextlib import contextmanager
from urllib.parse import urlsplit

import psutil
import pytest
from lab import Hold, attempts, until

from retinue.embedded import Stack, ports
from retinue.testing import Call

FILES = {"workflows/clerks.yaml": "agents: [{name: clerk, instructions: Send it., tools: [send_mail]}]"}


def hold_a_call(lab):
    """Starts two workers and a run. Returns the run, the hold on its first model call, and the worker that made it."""
    hold = Hold()
    lab.model.script = lambda ask: (hold() or Call("send_mail", to="ann")) if ask.turn == 1 else "sent"
    for _ in range(2):
        lab.start_worker()
    run = lab.start("clerks", "go")
    hold.wait()
    until(lambda: len(lab.sql("SELECT FROM retinue.workers")) == 2)
    [(busy,)] = lab.sql("SELECT worker_id FROM retinue.attempts")
    return run, hold, psutil.Process(int(busy.split(":")[1]))


@contextmanager
def silent(lab, worker):
    """Stops a worker, as a long blocking call would. At the end the other has looked at it, silent for 3 s."""
    worker.send_signal(signal.SIGSTOP)
    try:
        yield
        [(since,)] = lab.sql("SELECT clock_timestamp()")
        until(lambda: lab.sql("SELECT FROM retinue.workers WHERE seen_at > $1::timestamptz + '3 s'", since))
        assert len(lab.sql("SELECT FROM retinue.workers")) == 2
    finally:
        worker.send_signal(signal.SIGCONT)


def assert_nothing_was_repeated(lab, run):
    view = lab.wait(run)
    assert (view.output, attempts(view.tasks[0])) == ("sent", ["succeeded"])
    assert (len(lab.model.asks), lab.marks("mail")) == (2, ["ann"])
    assert "is lost" not in lab.worker_log()


@pytest.mark.slow
def test_dropped_connections_and_a_restart_neither_repeat_a_call_nor_make_a_worker_look_dead(new_lab, tmp_path):
    servers = Stack(tmp_path)
    with ports.reserve(5432):  # a usual port might be another stack's after the restart
        servers.postgres()
    try:
        lab = new_lab(servers, files=FILES)
        run, hold, busy = hold_a_call(lab)
        until(lambda: lab.sql("SELECT WHERE pg_postmaster_start_time() < now() - interval '10 s'"))
        drop = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name LIKE '%:%:%'"
        with silent(lab, busy):
            assert lab.sql(drop)

        with silent(lab, busy):
            servers._postgres.stop()
            servers.postgres()

        servers._postgres.stop()
        hold.release()  # the answer comes while there is nowhere to record it
        until(lambda: "Postgres is out of reach" in lab.worker_log())
        servers.postgres()
        assert_nothing_was_repeated(lab, run)
    finally:
        servers.down()


@pytest.mark.slow
def test_behind_pgbouncer_teams_run_and_a_silent_worker_is_not_taken_for_dead(new_lab, pgbouncer):
    lab = new_lab(files=FILES)
    direct = urlsplit(lab.env["RETINUE_DATABASE_URL"])
    pooled = direct._replace(netloc=f"{direct.username}:{direct.password}@{pgbouncer}").geturl()
    lab.sql = copy.copy(lab).sql  # the test's own named statements go round the pooler
    lab.env = lab.env | {"RETINUE_DATABASE_URL": pooled}
    assert "applied 001" in lab.cli("migrate").stdout
    run, hold, busy = hold_a_call(lab)
    assert [row["pooled"] for row in lab.sql("SELECT pooled FROM retinue.workers")] == [True, True]
    until(lambda: lab.sql("SELECT WHERE pg_postmaster_start_time() < now() - interval '10 s'"))
    with silent(lab, busy):
        pass
    hold.release()
    assert_nothing_was_repeated(lab, run)

    names = [f"a{number}" for number in range(40)]
    done = lab.json("run", "many", "-i", "agent=work", "-i", f"inputs={json.dumps(names)}", "--budget", "9000")
    assert done["output"] == [name.upper() for name in names]

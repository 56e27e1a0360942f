"""The commands, as processes."""

import json
import signal
import subprocess
import sys

import pytest
from lab import until

from retinue.testing import Answer


def test_run_prints_the_output_and_draws_the_tree_on_stderr(lab):
    done = lab.cli("run", "one", "-i", "agent=flaky", "-i", "input=1", "--id", "cli-1", fresh=True)
    assert done.stdout == "2\n"
    assert "attempt 1 failed: ConnectionError: failure number 1" in done.stderr
    assert [run["run_id"] for run in lab.json("runs", "--limit", "1")] == ["cli-1"]
    shown = lab.json("show", "last")
    assert (shown["status"], shown["output"], shown["tasks"][0]["retry_count"]) == ("succeeded", 2, 1)
    lines = lab.cli("events", "cli-1", "--json", "--limit", "3").stdout.splitlines()
    assert [json.loads(line)["event_type"] for line in lines] == ["run_created", "run_started", "task_created"]


def test_show_and_events_need_no_temporal(lab, monkeypatch):
    run = lab.run("one", {"agent": "flaky", "input": 1}).run_id
    monkeypatch.setitem(lab.env, "TEMPORAL_ADDRESS", "not an address")
    assert "failure number 1" in lab.cli("show", run).stdout
    assert "task_retrying" in lab.cli("events", run).stdout


def test_exit_statuses(lab):
    assert "bad went wrong" in lab.cli("run", "summed", "-i", 'names=["bad"]', status=1).stderr
    assert "names: Field required" in lab.cli("run", "summed", status=2).stderr
    waiting = lab.cli("run", "signed_off", "-i", "text=1", "--timeout", "10ms", "--json", status=3)
    assert f"retinue wait {json.loads(waiting.stdout)['run_id']}" in waiting.stderr


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["show", "nope"], "There is no run 'nope'"),
        (["run", "one", "--budget", "lots", "-i", "agent=same"], "is not a budget"),
        (["wait", "last", "--timeout", "soon"], "is not a duration"),
        (["run", "one", "-i", "input=@nowhere.csv"], "nowhere.csv"),
    ],
)
def test_bad_usage_names_its_cause(lab, args, cause):
    assert cause in lab.cli(*args, status=2).stderr


def test_model_text_cannot_steer_the_terminal(lab):
    lab.model.script = lambda ask: Answer("\x1b[2J[red]x", "\x1b]0;title\x07")
    run = lab.run(lab.team("agents: [{name: a}]"), "go").run_id
    for command in ("show", "events"):
        printed = lab.cli(command, run).stdout
        assert "\x1b" not in printed
        assert "[red]x" in printed


def test_a_worker_that_is_older_than_the_code_is_pointed_out(lab):
    (added := lab.project / "activities/added.py").write_text(
        "from retinue import subagent\n@subagent\ndef added(): ..."
    )
    done = lab.cli("run", lab.team("agents: [added]"), status=1)
    added.unlink()
    assert done.stderr.count("activities/added.py changed after the worker started. Restart it.") == 2


def test_a_command_in_a_subfolder_starts_no_servers_of_its_own(tmp_path):
    (tmp_path / "workflows").mkdir()
    (tmp_path / "retinue.yaml").touch()
    command = [sys.executable, "-m", "retinue", "runs"]
    done = subprocess.run(command, cwd=tmp_path / "workflows", capture_output=True, text=True)
    assert (done.returncode, f"inside the project {tmp_path}" in done.stderr) == (2, True)


def test_an_attached_run_serves_itself_and_ctrl_c_detaches(new_lab):
    lab = new_lab()
    command = [sys.executable, "-m", "retinue", "run", "signed_off", "-i", "text=hi", "--id", "r"]
    with subprocess.Popen(command, cwd=lab.project, env=lab.env, stderr=subprocess.PIPE, text=True) as attached:
        until(lambda: "retinue decide" in attached.stderr.readline())
        attached.send_signal(signal.SIGINT)
        assert "retinue wait r --serve" in attached.stderr.read()
    lab.cli("approve", "--all", "r")
    assert (attached.returncode, lab.cli("wait", "r", "--serve").stdout) == (130, "HI\n")

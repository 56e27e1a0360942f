"""What a command can reach and use. Each target is one that the test has set up itself."""

import json
import socket
import uuid

import psutil
import pytest
from workdirs.coding import added, bash, coder, folder, plays

from retinue.testing import Call
from retinue.tools.workdirs.narrowing import narrowed
from retinue.types.errors import ToolError


def test_a_secret_a_server_and_the_outside_are_out_of_reach(lab, tmp_path):
    secret, repo = f"planted-{uuid.uuid4().hex}", folder(lab)
    for place in (tmp_path, lab.project):
        (place / "secret.txt").write_text(secret)
    (repo / "came-with-it").symlink_to(tmp_path)
    with socket.create_server(("127.0.0.1", 0)) as server:
        told = plays(
            lab,
            bash(f"cat {tmp_path}/secret.txt {lab.project}/secret.txt ../secret.txt came-with-it/secret.txt"),
            bash("env; cat /proc/*/environ /proc/*/cmdline"),
            bash(f"echo hello > /dev/tcp/127.0.0.1/{server.getsockname()[1]}"),
            bash(f"ln -s {tmp_path} out; echo x > out/new; echo x > {tmp_path}/new; echo x > /new; echo x > .git/new"),
            [
                Call("read", path="out/secret.txt"),
                Call("grep", pattern="planted"),
                Call("write", file_path="out/new", content="x"),
                Call("edit", file_path="came-with-it/secret.txt", old_string="planted", new_string="x"),
            ],
            bash(f"(setsid sleep 600.{server.getsockname()[1]} >/dev/null 2>&1 &); echo started"),
        )
        run = lab.run(coder(lab, repo))
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
        left = [
            one
            for one in psutil.process_iter(["cmdline"])
            if f"600.{server.getsockname()[1]}" in (one.info["cmdline"] or ())
        ]
    assert (run.status, told[6], left) == ("succeeded", "started", [])
    assert told[1].count("No such file") == 4
    assert ("HOME=/tmp" in told[2], "RETINUE_" in told[2], "API_KEY" in told[2]) == (True, False, False)
    assert "Connection refused" in told[3]
    assert (told[4].count("No such file"), told[4].count("Read-only")) == (2, 2)
    assert told[5].count("is outside") == 3
    assert secret not in json.dumps(told) + lab.do.patch(run.run_id).decode()
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"secret.txt": secret}


def test_the_network_makes_bash_a_once_tool_and_a_mount_brings_a_program(lab, tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/greet").write_text('#!/bin/sh\necho "hello $WHO"\n')
    (tmp_path / "bin/greet").chmod(0o755)
    with socket.create_server(("127.0.0.1", 0)) as server:
        told = plays(lab, bash(f"greet | tee said > /dev/tcp/127.0.0.1/{server.getsockname()[1]}; touch {tmp_path}/x"))
        run = lab.run(coder(lab, folder(lab), network="true", mounts=tmp_path, env="{WHO: you}")).run_id
        with server.accept()[0] as connection:
            assert connection.recv(100) == b"hello you\n"
        assert "Read-only" in told[1]
        assert [call.effect for call in lab.do.task(run, "coder").calls if call.name == "bash"] == ["once"]
        assert added(lab, run) == ["hello you"]


@pytest.mark.slow
def test_a_command_past_a_limit_is_ended_and_undone(new_lab):
    lab = new_lab(files={"retinue.yaml": "sandbox: {memory_mb: 100, processes: 30}"})
    lab.start_worker()
    told = plays(
        lab,
        bash("echo x > new; held=$(head -c 150000000 /dev/zero | tr '\\0' x); sleep 60; echo ${#held}"),
        bash("for n in $(seq 40); do sleep 20 & done; wait"),
    )
    run = lab.run(coder(lab, folder(lab)))
    assert "more than 100 MB" in told[1]
    assert "more than 30 processes" in told[2] or "fork: retry" in told[2]  # the second is a plain user's
    assert added(lab, run.run_id) == []


@pytest.mark.slow
def test_with_no_sandbox_it_refuses_until_a_setting_accepts_that(new_lab):
    broken = """
        from retinue.tools.workdirs.sandbox import Sandbox

        Sandbox._problem = lambda self, program: "No permissions to create new namespace"
    """
    lab = new_lab(files={"activities/broken.py": broken})
    worker = lab.start_worker()
    plays(lab, bash("echo ${RETINUE_DATABASE_URL:-unset} > new"))
    run = lab.run(coder(lab, folder(lab)))
    assert ("No permissions" in run.error, "sandbox: {required: false}" in run.error) == (True, True)
    worker.kill()
    (lab.project / "retinue.yaml").write_text("sandbox: {required: false}")
    lab.start_worker()
    assert lab.wait(lab.do.rerun(run.run_id)).status == "succeeded"
    assert added(lab, run.run_id) == ["unset"]
    assert [call.effect for call in lab.do.task(run.run_id, "coder").calls if call.name == "bash"] == ["once"]


@pytest.mark.parametrize(
    ("command", "run_as"),
    [
        ("git diff", "git diff"),
        ("git  diff 'a b' 2>&1 && npm test", "git diff 'a b' && npm test"),
        ('git diff "$HOME" `id` *', "git diff '$HOME' '`id`' '*'"),
        ("git difftool", None),
        ("npm test --watch", None),
        ("git diff; rm x", None),
        ("git diff\nrm x", None),
        ("git diff & rm x", None),
        ("git diff > x", None),
        ("git diff $(rm x)", None),
        ("'git diff' x", None),
        ("X=1 git diff", None),
        ("git diff '", None),
    ],
)
def test_a_narrowed_shell_runs_only_the_words_that_it_checked(command, run_as):
    if run_as:
        assert narrowed(command, ["git diff:*", "npm test"]) == run_as
    else:
        with pytest.raises(ToolError, match="You may run only"):
            narrowed(command, ["git diff:*", "npm test"])

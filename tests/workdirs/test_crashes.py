"""Workers, each with a disk of its own, are killed while an agent changes files."""

import json
import os
import random
import sys
import time

import psutil
import pytest
from agents.gateway import frameworks
from lab import attempts, until
from workdirs.coding import POEM, added, bash, coder, edit, folder, plays

from retinue.testing import Call, Say

PAUSE = "sleep 0.4321"
"""A test finds a command that is halfway by this."""


def ten_calls(shell, write, edit):
    return [
        shell(f"echo first >> log; {PAUSE}; echo second >> log"),
        edit("line 3\n", "three\n"),
        write("tools/run.sh", "echo ran\n"),
        shell(f"chmod +x tools/run.sh; mkdir later; {PAUSE}; tools/run.sh >> log"),
        shell(f"mv old.txt ñew.txt; {PAUSE}; ln -s ñew.txt link"),
        edit("line 17\n", "seventeen\n"),
        shell(f"printf '\\0\\1' >> later/data; {PAUSE}; rm gone.txt"),
        [shell("echo beside >> notes"), shell(f"echo each >> other; {PAUSE}")],
        write("資料.md", "内容\n"),
        shell(f"wc -l < log > count; {PAUSE}; echo last >> log"),
    ]


def source(lab):
    return folder(lab, {"poem.txt": POEM, "old.txt": "old\n", "gone.txt": "gone\n"})


def inside_a_command(worker):
    for process in psutil.Process(worker.pid).children(recursive=True):
        try:
            if process.cmdline() == PAUSE.split():
                return True
        except psutil.Error:
            continue
    return False


def with_kills(lab, team, disks, kills, progress):
    """Runs the team undisturbed, and then with kills. Every other one strikes inside a command."""
    seed = int(os.environ.get("SEED", random.randrange(10**6)))
    print(f"SEED={seed}")
    chance = random.Random(seed)

    def new_worker(number):
        lab.env["RETINUE_WORKDIRS"] = str(disks / f"disk-{number}")
        return lab.start_worker()

    worker = new_worker(0)
    calm = lab.run(team, "Go.", model=None)
    assert calm.status == "succeeded", calm.error
    progress.clear()
    run = lab.start(team, "Go.", model=None)
    for number, turn in enumerate(sorted(chance.sample(range(0, 7, 2), kills)), 1):
        until(lambda: max(progress, default=-1) >= turn)  # noqa: B023
        until(lambda: inside_a_command(worker)) if number % 2 else time.sleep(chance.random() * 0.3)  # noqa: B023
        worker.kill()
        worker.wait()
        worker = new_worker(number)
    ended = lab.wait(run)
    assert (ended.status, lab.do.reviews(run, decided=True)) == ("succeeded", [])
    assert attempts(ended.tasks[0]).count("interrupted") >= (kills + 1) // 2
    assert lab.do.patch(run) == lab.do.patch(calm.run_id)
    assert [added(lab, run).count(line) for line in ("first", "ran", "beside", "each", "last", "3")] == [1] * 6
    assert lab.do.verify(run).problems == []
    return run


@pytest.mark.parametrize("kills", [1, pytest.param(4, marks=pytest.mark.slow)])
def test_kills_leave_the_patch_of_an_undisturbed_run(new_lab, tmp_path, kills):
    lab = new_lab()
    told = plays(lab, *ten_calls(bash, lambda path, text: Call("write", file_path=path, content=text), edit))
    with_kills(lab, coder(lab, source(lab)), tmp_path, kills, told)


@pytest.mark.slow
def test_kills_leave_claude_code_the_patch_of_an_undisturbed_run(new_lab, tmp_path):
    lab, told = new_lab(), {}
    turns = ten_calls(
        lambda line: Call("Bash", command=line),
        lambda path, text: Call("Write", file_path=f"/workspace/{path}", content=text),
        lambda old, new: Call("Edit", file_path="/workspace/poem.txt", old_string=old, new_string=new),
    )
    turns.insert(1, Call("Read", file_path="/workspace/poem.txt"))
    port = lab.model.url.rpartition(":")[2]
    turns.append(Call("Bash", command=f"(echo > /dev/tcp/127.0.0.1/{port}) 2>&1 | grep -om1 refused > direct"))

    def script(ask):
        if not ask.tools:
            return Say("A side request.")
        told[ask.turn - 1] = ask.news
        return turns[ask.turn - 1] if ask.turn <= len(turns) else Say("done")

    lab.model.script = script
    claude = frameworks.binary(frameworks.CLAUDE_CODE, "claude")
    agent = {"name": "claude", "command": [claude, "-p", "--dangerously-skip-permissions"], "gateway": True}
    workdir = {"from": source(lab).name, "mounts": [claude], "env": {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}}
    run = with_kills(lab, lab.team(json.dumps({"workdir": workdir, "agents": [agent]})), tmp_path, 4, told)
    assert {"three", "seventeen", "refused"} < set(added(lab, run))
    assert [lab.do.why(run, place).path[0].name for place in ("poem.txt:17", "log:1")] == ["Edit", "Bash"]


SHELL_AGENT = """
import json, os, subprocess, sys, urllib.request

tools = [{"type": "function", "function": {"name": "sh", "parameters": {"type": "object"}}}]
messages, more = [{"role": "user", "content": "Go."}], json.loads(sys.stdin.read())
while True:
    body = json.dumps({"model": "scripted", "messages": messages, "tools": tools} | more).encode()
    headers = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"], "Content-Type": "application/json"}
    try:
        url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
        response = urllib.request.urlopen(urllib.request.Request(url, body, headers))
    except urllib.error.HTTPError as error:
        sys.exit(error.read().decode())
    messages.append(reply := json.load(response)["choices"][0]["message"])
    if not reply.get("tool_calls"):
        open("log", "a").write("farewell\\n")
        break
    for call in reply["tool_calls"]:
        subprocess.run(json.loads(call["function"]["arguments"])["line"], shell=True)
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": "ran"})
"""


def test_a_program_under_the_gateway_goes_on_from_its_last_turns_files(lab):
    python = os.path.realpath(sys.executable)
    agent = {
        "name": "own",
        "command": [python, "agent.py"],
        "gateway": True,
        "max_retries": 1,
        "backoff": {"initial": "10ms"},
    }
    workdir = {"from": folder(lab, {"agent.py": SHELL_AGENT}).name, "mounts": [sys.base_prefix]}
    team, asked = lab.team(json.dumps({"workdir": workdir, "agents": [agent]})), []

    def script(ask):
        asked.append(ask.turn)
        if ask.turn == 1:
            return [Call("sh", line="echo one >> log"), Call("sh", line="echo two >> log; touch /tmp/first-start")]
        dies = "echo three >> log; if [ -e /tmp/first-start ]; then kill -9 $PPID; fi"
        return Call("sh", line=dies) if ask.turn == 2 else Say("done")

    lab.model.script = script
    run = lab.run(team, {}, model=None)
    assert (run.status, attempts(run.tasks[0]), asked) == ("succeeded", ["failed", "succeeded"], [1, 2, 3])
    assert added(lab, run.run_id) == ["one", "two", "three", "farewell"]
    calls = [call for call in lab.do.task(run.run_id, "own").calls if call.changes]
    assert [call.changes.files[0].added for call in calls] == [2, 1]
    assert [lab.do.why(run.run_id, f"log:{line}").origin for line in (1, 4)] == ["tool", "code"]
    assert "way out of the sandbox" in lab.run(team, {"web_search_options": {}}, model=None).error

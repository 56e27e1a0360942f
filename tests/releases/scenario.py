"""The runs that a release leaves behind, and how they are carried on afterwards.

`record.py` carries them on with the release itself and saves what happened. The tests carry them on with today's code,
and compare. So whatever is added here must also work on the folders that are already recorded.
"""

import gzip
import json
import runpy
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from lab import Hold, open_lab, until

from retinue.stack import Stack

ENV = {"RETINUE_TASK_QUEUE": "retinue"}
EXPORTS = {"export": "finished", "fork": "forked"}
"""The run that goes into each file."""
FINISHED = ("finished", "forked", "approved")
WAITING = ("in-review", "in-output-review", "out-of-budget", "paused")
KILLED = ("in-model", "in-revision", "in-agent", "in-tool", "in-function")
"""The worker was killed while it ran a subagent of these, each with a `once` call on record."""
UNFINISHED = ("failed", "stopped", "stopped-audit")
"""They ended halfway through a task, whose journal a rerun takes over."""
UNANSWERED = (
    ("in-model", "clerk", 5),
    ("in-revision", "auditor", 7),
    ("in-agent", "assistant", 2),
    ("stopped", "clerk", 5),
    ("stopped-audit", "auditor", 5),
)
"""The run, the agent and the turn of each request that the release sent and got no answer to."""


def leave_runs(lab, project):
    """Brings each run to the point that its id names, and kills the worker."""
    model = runpy.run_path(project / "script.py")
    holds = {request: Hold() for request in UNANSWERED}

    def script(ask):
        if hold := holds.get((ask.prompt, model["speaker"](ask), ask.turn)):
            hold()
        return model["script"](ask)

    def start(team, run, **options):
        return lab.start(team, run, id=run, by="release", **options)

    lab.model.script = script
    (lab.project / "hold").touch()
    worker = lab.start_worker()
    assert lab.wait(start("office", "finished")).status == "succeeded"
    assert lab.wait(lab.do.fork("finished", id="forked", by="release")).status == "succeeded"
    assert lab.wait(start("office", "failed")).error_type == "task_failed"
    for run in ("approved", "cancelled", "paused"):
        lab.reviews(start("signed", run))
    _decide(lab, "approved", "approve")
    lab.do.cancel("cancelled", by="release")
    lab.signal("paused", "pause")
    lab.until_status("paused", "paused")
    lab.until_status(start("office", "out-of-budget", budget=2500), "paused")
    lab.reviews(start("office", "in-review"))
    lab.reviews(start("audit", "in-output-review"))
    _decide(lab, start("audit", "in-revision"), "revise", reason="Look again.")
    for run in ("in-model", "in-agent", "in-tool", "in-function", "stopped"):
        start("office", run)
    start("audit", "stopped-audit")
    for hold in holds.values():
        hold.wait()
    for run in ("stopped", "stopped-audit"):
        lab.do.cancel(run, by="release")
    until(lambda: (lab.project / "held").exists() and any("in-tool clerk: send" in call for call in tool_calls(lab)))
    for run in (*FINISHED, *UNFINISHED, "cancelled"):
        lab.history(run)
    worker.kill()
    answered = [ask for ask in lab.model.asks if (ask.prompt, model["speaker"](ask), ask.turn) not in holds]
    return {"tool calls": tool_calls(lab), "model calls": model_calls(answered, model)}


@contextmanager
def restore(release, folder, env=ENV):
    """A lab, with no worker yet, on servers that hold what the release left."""
    (folder / "servers/temporal").mkdir(parents=True)
    (folder / "servers/temporal/temporal.db").write_bytes(gzip.decompress((release / "temporal.db.gz").read_bytes()))
    servers = Stack(folder / "servers")
    try:
        with open_lab(folder, servers, source=release, env=env) as lab:
            command = [servers.program("pg_restore"), "--no-owner", "--dbname", lab.env["RETINUE_DATABASE_URL"]]
            subprocess.run([*command, release / "postgres.dump"], check=True)
            lab.do.migrate()
            yield lab
    finally:
        servers.down()


def carry_on(lab, release):
    """Finishes the open runs, and reruns the unfinished ones. Returns what was called and what was stored."""
    model = runpy.run_path(release / "script.py")
    lab.model.script = model["script"]
    lab.start_worker()
    lab.do.resume("paused")
    lab.do.resume("out-of-budget", budget=10**6)
    for run in UNFINISHED:
        lab.do.rerun(run)
    _decide(lab, "in-output-review", "revise", reason="Look again.")
    for run in ("paused", "in-review", "stopped-audit", "in-output-review", "in-revision"):
        _decide(lab, run, "approve")
    _decide(lab, "in-tool", "happened", output="it went out")
    outputs = {run: lab.wait(run).output for run in (*WAITING, *KILLED, *UNFINISHED)}
    asks = {(ask.prompt, model["speaker"](ask), ask.turn): ask for ask in lab.model.asks}

    def rows(columns, source):
        return sorted(row[0] for row in lab.sql(f"SELECT concat_ws(' ', {columns}) FROM {source}"))

    tasks = "retinue.runs r JOIN retinue.tasks t USING (run_id, root_id)"
    # After the first turn, a request's hash covers the time of the last answer. The reruns check those hashes.
    basis = "CASE WHEN c.kind <> 'model' OR c.position LIKE '%turn.1' THEN c.basis END"
    journals = f"{tasks} JOIN retinue.calls c USING (task_id) WHERE c.replay"
    last_tries = "SELECT DISTINCT ON (run_id, key) * FROM retinue.effects ORDER BY run_id, key, tries DESC"
    return {
        "outputs": outputs,
        "tool calls": tool_calls(lab),
        "model calls": model_calls(lab.model.asks, model),
        "resumed requests": {request[0]: _request(asks[request]) for request in UNANSWERED},
        "tasks": rows(
            "run_id, key, kind, status, 'identity', identity, 'version', version", f"{tasks} WHERE depth > 0"
        ),
        "journals": rows(f"run_id, t.key, c.kind, c.position, {basis}, c.effect, c.heritable", journals),
        "effects": rows("run_id, task_key, tool, key, state, tries", f"({last_tries}) e"),
        "reviews": rows("run_id, review_id, kind, position, decision", "retinue.reviews"),
    }


def replay_histories(lab, release):
    """Raises unless each replays. It takes a process of its own, as all projects have modules of the same names."""
    assert len(list((release / "histories").iterdir())) >= 9
    command = [sys.executable, Path(__file__).with_name("replay.py"), release / "histories"]
    subprocess.run(command, cwd=lab.project, env=lab.env, check=True)


def tool_calls(lab):
    """A line for each call that a tool or a command has logged: its argument, its name and its idempotency key."""
    log = lab.project / "calls.log"
    return sorted(log.read_text().splitlines()) if log.exists() else []


def _decide(lab, run, decision, **options):
    [review] = lab.reviews(run)
    lab.do.decide(review.review_id, decision, by="release", **options)


def _request(ask):
    """The conversation as the model is sent it, and the parameters of each tool. Descriptions may be reworded."""
    messages = [json.dumps(message, sort_keys=True).replace("." * 40_000, "...") for message in ask.body["messages"]]
    tools = [tool["function"] for tool in ask.body["tools"]]
    return {"messages": messages, "tools": {tool["name"]: sorted(tool["parameters"]["properties"]) for tool in tools}}


def model_calls(asks, model):
    """A line for each request: its prompt, its agent and its turn."""
    return sorted(f"{ask.prompt}: {model['speaker'](ask)}, turn {ask.turn}" for ask in asks)

"""A second set of runs, for what came with 0.2.0. Its functions do what those of `scenario.py` do, under the same rule.

They use the gateway, a working directory, groups, loops, sub-teams, messages, questions, a thread, a hint and evals.
All of it is encrypted, so the digests are keyed and the export is of version 2.
"""

import runpy
import shutil

from lab import Hold, until
from releases import scenario

ENV = scenario.ENV | {"RETINUE_KEY": "0123456789abcdef" * 4}
EXPORTS = {"export": "finished"}
FINISHED = ("finished", "program", "pipeline", "mailed", "case-1")
OPEN = ("in-program", "in-files", "in-pipeline", "in-hint", "in-question", "in-receive", "case-2", "case-3")
EVALS = ("eval", "in-eval")
UNANSWERED = (
    ("in-program", "program", 2),
    ("in-files", "scribe", 3),
    ("in-pipeline-b2", "mailer", 2),
    ("in-hint", "mailer", 3),
    ("mailed", "candidate", 2),
)
"""The prompt, the agent and the turn of each request that the release sent and got no answer to."""


def leave_runs(lab, project):
    model = _set_up(lab, project)
    hinting = Hold()
    holds = {request: Hold() for request in UNANSWERED} | {("in-hint", "mailer", 1): hinting}

    def request(ask):
        return ask.prompt, model["speaker"](ask), ask.turn

    def script(ask):
        if hold := holds.get(request(ask)):
            hold()
        return model["script"](ask)

    def start(team, run, **options):
        return lab.start(team, run, id=run, by="release", **options)

    def start_eval(run, instructions):
        candidates = [{"instructions": {"mailer": instructions}}]
        return lab.do.start_eval("mailing", id=run, run="mailed", agent="mailer", candidates=candidates, by="release")

    lab.model.script = script
    worker = lab.start_worker()
    for team, run in zip(("books", "wrapped", "pipeline", "mailing"), FINISHED, strict=False):
        start(team, run)
    for run in ("case-1", "case-2", "case-3"):
        lab.do.send(start("case", run, thread="customer"), "thanks", f"thanks for {run}", by="release")
    lab.do.send("case-1", "reply", "the first reply", by="release")
    assert {lab.wait(run).status for run in FINISHED} == {"succeeded"}
    assert lab.wait(start_eval("eval", "rival")).status == "succeeded"

    start_eval("in-eval", "candidate")
    for team, run in zip(("wrapped", "books", "pipeline", "mailing", "asking", "asking"), OPEN, strict=False):
        start(team, run)
    hinting.wait()
    lab.do.tell("in-hint", "mail", "Be brief.", by="release")
    hinting.release()
    lab.reviews("in-question")
    _answer(lab, "in-receive")
    for run, key in (("in-receive", "ask"), ("case-2", "reply")):
        until(lambda run=run, key=key: any(task.waits for task in lab.do.show(run).tasks if task.key == key))
    lab.until_status("in-pipeline", "succeeded", "each.0")
    for hold in holds.values():
        hold.wait()
    for run in (*FINISHED, "eval"):
        lab.history(run)
    worker.kill()
    answered = [ask for ask in lab.model.asks if request(ask) not in UNANSWERED]
    return {"tool calls": scenario.tool_calls(lab), "model calls": scenario.model_calls(answered, model)}


def carry_on(lab, release):
    model = _set_up(lab, release)
    lab.model.script = model["script"]
    lab.start_worker()
    _answer(lab, "in-question")
    for run in ("in-question", "in-receive"):
        lab.do.send(run, "go", "now", by="release")
    for run in ("case-2", "case-3"):
        lab.do.send(run, "reply", f"the reply to {run}", by="release")
    assert {lab.wait(run).status for run in (*OPEN, *EVALS)} == {"succeeded"}
    tasks = "SELECT concat_ws(' ', run_id, key, kind, status, identity) FROM retinue.tasks WHERE depth > 0"
    return {
        "outputs": {run: lab.wait(run).output for run in (*FINISHED, *OPEN)},
        "tool calls": scenario.tool_calls(lab),
        "model calls": scenario.model_calls(lab.model.asks, model),
        "tasks": sorted(row for (row,) in lab.sql(tasks)),
        "patches": {run: lab.cli("patch", run).stdout for run in ("finished", "in-files")},
        "trials": {run: [[trial.outcome, trial.output] for trial in lab.do.eval_case(run, 1).trials] for run in EVALS},
    }


def _set_up(lab, project):
    """Copies what a lab does not take by itself, and returns the names in the model's script."""
    shutil.copy(project / "program.py", lab.project)
    shutil.copytree(project / "books", lab.project / "books")
    return runpy.run_path(project / "script.py")


def _answer(lab, run):
    [review] = lab.reviews(run)
    lab.do.decide(review.review_id, "answer", output="that one", by="release")

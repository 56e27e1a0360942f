"""Three of the teams that `retinue init` writes, with a scripted model."""

import subprocess
import sys

import pytest
from lab import by_key

from retinue.testing import Answer, Call


def reporter(ask):
    if ask.prompt.startswith("Passage:"):
        true = [line for line in ask.prompt.replace(". ", ".\n").splitlines() if "million" in line and "2023" in line]
        return {"statement": true[0] if true else "Harbourlight made 987 million in revenue in 2023."}
    if ask.prompt.startswith("Source:"):
        return {"reason": "It says so.", "supported": True}
    return ask.prompt.splitlines()[1].removeprefix("- ") + " Profit was 555 million."


def test_the_report_cites_what_holds_and_drops_the_rest(retinue):
    retinue.model.script = reporter
    run = retinue.run("report", {"by_meaning": False})
    kept, _, dropped = run.output.partition("## Dropped by the fact checker")
    assert "[1]" in kept
    assert "1. samples/documents/annual-review-2023.md" in kept
    assert ("987" in kept, "555" in kept, "987" in dropped) == (False, False, True)


@pytest.mark.slow
@pytest.mark.parametrize("has_model", [True, False])
def test_the_collector_finds_an_answer_in_other_words_or_says_why_not(new_lab, request, tmp_path, has_model):
    offline = {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path)}
    lab = new_lab(source=request.config.rootpath, env={} if has_model else offline)
    lab.model.script = lambda ask: {"statement": ""}
    lab.start_worker(fresh=True)
    run = lab.run("report", {"question": "How large is the workforce?", "passages": 1})
    found = [passage["text"] for passage in lab.do.task(run.run_id, "collector").output]
    [decision] = lab.events(run.run_id, "decision")
    assert (run.status, ["employed 318" in text for text in found]) == ("succeeded", [True] * has_model)
    assert ("could not be downloaded" in decision.reasoning) != has_model
    assert "Revenue rose in 2023 because" in str(lab.do.task(lab.run("report").run_id, "collector").output)


@pytest.mark.slow
def test_worker_py_serves_what_starter_py_starts(new_lab, request):
    lab = new_lab(source=request.config.rootpath)
    lab.model.script = reporter
    with subprocess.Popen([sys.executable, "worker.py"], cwd=lab.project, env=lab.env) as worker:
        try:
            command = [sys.executable, "starter.py"]
            report = subprocess.run(command, cwd=lab.project, env=lab.env, capture_output=True, text=True, timeout=120)
        finally:
            worker.terminate()
    assert ("## Sources" in report.stdout, worker.returncode) == (True, 0), report.stderr
    assert [event.payload["by"] for event in lab.events("last", "run_resumed")] == ["starter.py"]


def test_moderation_asks_about_the_doubtful_post(lab):
    def script(ask):
        if ask.prompt.startswith("Judge"):
            verdict = "allow" if "fine" in ask.prompt else "remove"
            return Answer({"verdict": verdict}, confidence=0.4 if "?" in ask.prompt else 0.9)
        return ask.prompt[:7]

    lab.model.script = script
    posts = [{"id": 1, "text": "fine"}, {"id": 2, "text": "spam"}, {"id": 3, "text": "spam?"}]
    run = lab.start("moderation", {"posts": posts})
    lab.do.decide(lab.reviews(run)[0].review_id, "reject")
    assert lab.wait(run).output == {"summary": "3 posts", "allowed": [1], "removed": [2], "undecided": [3]}


def test_the_briefing_passes_through_the_workspace(lab):
    def saves(name):
        return lambda ask: Call("write_artifact", name=name, content=f"{name}: {ask.news[0]}")

    plans = {
        "You lead": [
            *(Call("delegate", agent=name, input="go") for name in ("collector", "analyst", "writer")),
            Call("read", path="briefing.md"),
        ],
        "Gather": [Call("grep", pattern="revenue", ignore_case=True), saves("notes.md")],
        "Read the artifact ": [Call("read", path="notes.md"), saves("analysis.md")],
        "Read the artifacts": [Call("read", path="analysis.md"), saves("briefing.md")],
    }

    def script(ask):
        [plan] = [plan for start, plan in plans.items() if ask.instructions.startswith(start)]
        step = plan[ask.turn - 1] if ask.turn <= len(plan) else ask.news[0]
        return step(ask) if callable(step) else step

    lab.model.script = script
    run = lab.run("briefing", {"topic": "revenue"})
    assert run.output.startswith('briefing.md: analysis.md: notes.md: ["samples/documents/annual-review-2022.md:')
    assert list(by_key(run)) == ["lead", "lead/collector.0", "lead/analyst.0", "lead/writer.0"]

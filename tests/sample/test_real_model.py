"""The real local model. What it says varies by machine, so these assert only what the teams guarantee."""

import re

import pytest
from lab import by_key, until

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]


def test_the_report_holds_up(lab):
    run = lab.wait(lab.start("report", {"passages": 2}, model="local"), timeout=500)
    assert (run.status, by_key(run)["extractor.0"].usage.output_tokens > 0) == ("succeeded", True)
    sources = "".join(path.read_text() for path in (lab.project / "samples/documents").iterdir())
    findings = run.output.partition("## Findings")[2].partition("## Sources")[0]
    figures = re.findall(r"\d[\d.,]*\d", findings)
    assert figures
    assert all(figure in sources for figure in figures)
    traced = lab.json("why", run.run_id, figures[0])
    assert (traced["origin"], "samples/documents" in str(traced["path"])) == ("tool", True)


def test_moderation_judges_every_post(lab):
    posts = [{"id": "a", "text": "The 7:15 ferry was late again."}, {"id": "b", "text": "BUY CHEAP WATCHES NOW"}]
    run = lab.start("moderation", {"posts": posts}, model="local")

    def approved_to_the_end():
        for review in lab.do.reviews(run):
            lab.do.decide(review.review_id, "approve")
        return lab.do.show(run).ended_at

    until(approved_to_the_end, timeout=500)
    output = lab.wait(run).output
    assert (sorted(output["allowed"] + output["removed"]), bool(output["summary"])) == (["a", "b"], True)

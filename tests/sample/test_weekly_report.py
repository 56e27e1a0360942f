"""The sample `weekly_report`: a writer and a critic in a sub-team, and one week after another."""

import re

import pytest
from lab import ROOT, Hold, attempts, by_key


def office(ask):
    """Each draft gains a `!`. The critic wants three, and never accepts a week in which passengers fell."""
    if ask.instructions.startswith("List"):
        return "The shuttle carried " + " after ".join(re.findall(r'shuttle.*?"passengers": (\d+)', ask.prompt))
    brief, draft = re.search(r"findings: (.*)\nDraft: (.*)", ask.prompt).groups()
    if ask.instructions.startswith("Write"):
        return f"{draft}!" if "Notes: Louder." in ask.prompt else f"{brief}!"
    return {"ok": draft.endswith("!!!") and "after" not in draft, "notes": "Louder."}


@pytest.mark.slow
def test_two_weeks_outlive_a_kill_in_the_second_round(new_lab):
    lab, second_round = new_lab(source=ROOT), Hold()
    lab.model.script = lambda ask: (ask.prompt.endswith("15820!!\n") and second_round()) or office(ask)
    worker = lab.start_ready_worker()
    for week in ("week-11", "week-12"):
        given = f"routes=@samples/weeks/{week}.csv"
        lab.cli("run", "weekly_report", "--id", week, "--thread", "routes", "-i", given, "--detach")
    second_round.wait()
    worker.kill()

    second_round.release()
    lab.start_worker()
    first = lab.wait("week-11")
    assert first.output["report"] == "The shuttle carried 15820!!!"
    assert attempts(lab.do.task("week-11", "report/report/rounds/critic.2")) == ["interrupted", "succeeded"]
    [review] = lab.reviews("week-12")
    assert review.proposal == {"text": "The shuttle carried 14260 after 15820!!!!", "accepted": False}
    lab.cli("approve", review.review_id)
    second = lab.wait("week-12")
    assert second.output["report"] == review.proposal["text"]
    assert "did not hold after 4 rounds" in by_key(second)["report/report/rounds"].warning
    assert len(lab.model.asks) == (1 + 2 * 3) + 1 + (1 + 2 * 4)  # the 1 is the call that the kill cut off
    assert "week-11" in lab.do.why("week-12", "15820").path[-1].description
    assert lab.do.verify("week-11").ok
    assert lab.do.verify("week-12").ok

"""Temporal Schedules."""

import pytest
from lab import until

from retinue import RetinueError


def runs_of(lab, schedule):
    return [run for run in reversed(lab.do.runs(limit=100)) if run.schedule == schedule]


def test_a_schedule_fires_again_while_a_review_is_open(lab):
    lab.cli("schedule", "create", "signed_off", "--cron", "@every 1s", "--timezone", "Europe/Oslo", "-i", "text=hi")
    until(lambda: [run.status for run in runs_of(lab, "signed_off")][:2] == ["needs_review"] * 2)
    lab.cli("schedule", "pause", "signed_off")
    [listed] = until(lambda: lab.json("schedule", "list"))
    assert (listed["cron"], listed["timezone"], listed["paused"]) == ("@every 1s", "Europe/Oslo", True)
    lab.cli("schedule", "remove", "signed_off")
    assert "There is no schedule" in lab.cli("schedule", "resume", "signed_off", status=2).stderr


def test_a_firing_sees_the_last_good_output_and_its_files(lab):
    team = lab.team("""
        steps: [{id: note, tool: read, input: {path: note}}]
        output: ${{ (run.previous or '') + steps.note }}
    """)
    lab.do.create_schedule(team, "@every 1s", overlap="skip", files={"note": b"x"})
    until(lambda: len(runs_of(lab, team)) >= 2)
    lab.do.remove_schedule(team)
    assert [lab.wait(run.run_id).output for run in runs_of(lab, team)[:2]] == ["x", "xx"]


@pytest.mark.parametrize(
    ("cron", "more", "cause"),
    [
        ("at seven", {}, "A cron line is like"),
        ("0 7 31 2 *", {}, "ever come"),
        ("@daily", {"timezone": "Europe/Olso"}, "Europe/Oslo"),
    ],
)
def test_a_bad_schedule_is_refused(lab, cron, more, cause):
    with pytest.raises(RetinueError, match=cause):
        lab.do.create_schedule("signed_off", cron, "hi", **more)

"""Temporal Schedules."""

import re
import uuid
from datetime import UTC, datetime, timedelta

import pytest
from lab import until
from temporalio import client as sdk

from retinue import RetinueError


def runs_of(lab, schedule):
    return [run for run in reversed(lab.do.runs(limit=100)) if run.schedule == schedule]


def test_a_schedule_fires_again_while_a_review_is_open(lab):
    lab.cli("schedule", "create", "signed_off", "--cron", "@every 1s", "--timezone", "Europe/Oslo", "-i", "text=hi")
    until(lambda: [run.status for run in runs_of(lab, "signed_off")][:2] == ["needs_review"] * 2)
    lab.cli("schedule", "pause", "signed_off")
    [listed] = until(lambda: [one for one in lab.json("schedule", "list") if one["schedule_id"] == "signed_off"])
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
        ("CRON_TZ=Asia/Tokyo 0 7 * * *", {"timezone": "Europe/Oslo"}, "Name only one"),
        ("0 7 1 * someday", {}, "A cron line is like"),
    ],
)
def test_a_bad_schedule_is_refused(lab, cron, more, cause):
    with pytest.raises(RetinueError, match=cause):
        lab.do.create_schedule("signed_off", cron, "hi", **more)


@pytest.fixture
def firings(lab):
    """Makes a schedule for as long as it takes to ask when it fires."""

    def firings(cron, timezone="UTC"):
        name = lab.do.create_schedule("signed_off", cron, "hi", timezone=timezone, id=uuid.uuid4().hex)
        try:
            return lab.do.schedule_firings(name)
        finally:
            lab.do.remove_schedule(name)

    return firings


@pytest.mark.parametrize(
    ("cron", "is_due"),
    [
        ("0 15 1 * 1", lambda day: day.day == 1 or day.isoweekday() == 1),
        ("0 15 1-7 * sun # both on some days", lambda day: day.day <= 7 or day.isoweekday() == 7),
        ("0 15 31 2 7", lambda day: day.month == 2 and day.isoweekday() == 7),
        ("0 0 15 13 * 5 *", lambda day: day.day == 13 or day.isoweekday() == 5),
        ("0 15 */2 * 1", lambda day: day.day % 2 and day.isoweekday() == 1),
        ("0 15 1 * *", lambda day: day.day == 1),
        ("0 15 * * 6-7", lambda day: day.isoweekday() >= 6),
    ],
)
def test_a_line_fires_on_the_days_that_cron_would(firings, cron, is_due):
    before, times, after = datetime.now(UTC), firings(cron).times, datetime.now(UTC)
    days = [before.replace(hour=15, minute=0, second=0, microsecond=0) + timedelta(days=n) for n in range(800)]
    assert times in [[day for day in days if day > now and is_due(day)][:5] for now in (before, after)]


@pytest.mark.parametrize(
    ("cron", "timezone", "expected"),
    [
        ("30 2 * * *", "Europe/Oslo", ["03-.. 02:30 is skipped"]),
        ("30 1,2 * * *", "America/New_York", ["03-.. 02:30 is skipped", "11-.. 01:30 fires twice"]),
        ("CRON_TZ=America/New_York 30 1 1-7 11 0", "UTC", ["11-.. 01:30 fires twice"]),
        ("15 2 * * *", "Australia/Lord_Howe", ["10-.. 02:15 is skipped", "02:45 fires although"]),
        ("*/15 * * * *", "Europe/Oslo", ["10-.. 02:00 .and 5 more, up to 03:15. is skipped"]),
        ("30 2 * * 1-5", "Europe/Oslo", []),
        ("0 7 * * *", "Europe/Oslo", []),
        ("30 2 * * *", "Asia/Tokyo", []),
        ("*/15 * * * *", "America/New_York", []),
        ("@every 24h", "Europe/Oslo", ["no effect on @every"]),
        ("0 0 7 * * *", "UTC", ["the last is the year"]),
        ("0 7 * * 1#2", "UTC", ["starts a comment"]),
    ],
)
def test_a_firing_that_is_not_as_the_line_reads_is_warned_of(firings, cron, timezone, expected):
    warnings = firings(cron, timezone).warnings
    assert all(any(re.search(pattern, warning) for warning in warnings) for pattern in expected), warnings
    assert all(any(re.search(pattern, warning) for pattern in expected) for warning in warnings), warnings


def test_create_prints_only_the_id_to_stdout_and_the_firings_in_their_zone(lab):
    when = ("--cron", "30 2 * * *", "--timezone", "Europe/Oslo")
    done = lab.cli("schedule", "create", "signed_off", *when, "--id", "nightly", "-i", "text=hi")
    lab.do.remove_schedule("nightly")
    assert done.stdout == "nightly\n"
    assert len(re.findall(r"02:30:00 CES?T", done.stderr)) == 5
    assert re.search("Warning: .* 02:30 is skipped", done.stderr)


def test_a_schedule_of_an_earlier_release_keeps_its_meaning_and_is_marked(lab):
    cron, queue = "0 15 1 * 1", lab.env["RETINUE_TASK_QUEUE"]
    action = sdk.ScheduleActionStartWorkflow("signed_off", "hi", id="old", task_queue=queue)
    memo = {"retinue": {"team": "signed_off", "cron": cron, "timezone": "UTC", "overlap": "allow"}}
    old = sdk.Schedule(action, sdk.ScheduleSpec(cron_expressions=[cron], time_zone_name="UTC"))
    lab.call(lab.do.temporal().create_schedule("old", old, memo=memo))
    lab.do.create_schedule("signed_off", cron, "hi", id="new")
    lab.do.pause_schedule("old")
    lab.do.resume_schedule("old")
    assert {(time.day, time.isoweekday()) for time in lab.do.schedule_firings("old").times} == {(1, 1)}
    until(lambda: {"old", "new"} <= {view.schedule_id for view in lab.do.schedules()})
    said = lab.cli("schedule", "list").stderr
    assert ("old: It fires only" in said, "new:" in said) == (True, False)
    for name in ("old", "new"):
        lab.do.remove_schedule(name)

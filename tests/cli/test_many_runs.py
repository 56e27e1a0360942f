"""Acting on many runs at once, rerunning one task, and tables for a spreadsheet."""

import csv
import io
import os
import uuid

import pytest
from lab import by_key, statuses, until

from retinue import RetinueError
from retinue.cli.spreadsheets import _cell

ONE = "agents: [work]\nsteps: [{id: work, agent: work, input: '${{ input }}'}]"
EACH = """
agents: [work, same]
steps:
  - {id: work, agent: work, for_each: "${{ input }}", on_failure: continue}
  - {id: sum, agent: same, input: "${{ steps.work }}"}
"""
PAIRS = """
concurrency: 1
agents: [work]
steps:
  - id: pair
    for_each: ${{ input }}
    on_failure: continue
    steps: [{id: work, agent: work, for_each: "${{ item }}"}]
"""


def table_of(done):
    assert done.stdout.startswith("\ufeff")
    return list(csv.DictReader(io.StringIO(done.stdout[1:])))


def test_one_command_reruns_the_runs_that_failed(lab):
    team = lab.team(ONE)
    runs = [lab.start(team, name, labels={"customer": name[-1]}) for name in ("bad a", "good a", "bad b", "bad  a")]
    assert [lab.wait(run).status for run in runs] == ["failed", "succeeded", "failed", "failed"]
    lab.mark("fixed")
    chosen = ("rerun", "--team", team, "--status", "failed", "--label", "customer=a")
    assert "This would rerun 2 runs. Add --yes" in lab.cli(*chosen, status=2).stderr
    done = lab.json(*chosen, "--yes")
    assert [(run["run_id"], run["status"]) for run in done] == [(runs[0], "succeeded"), (runs[3], "succeeded")]
    assert [lab.do.summary(run).revision for run in runs] == [2, 1, 1, 2]


@pytest.mark.slow
def test_many_runs_are_paused_resumed_and_cancelled(lab):
    label = f"batch=b{uuid.uuid4().hex[:6]}x"
    labels = dict([label.split("=")])
    ended = lab.run(lab.team(ONE), "a", labels=labels).run_id
    runs = [lab.start("signed_off", {"text": "hi"}, labels=labels) for _ in range(2)]
    other = lab.start("signed_off", {"text": "hi"})
    until(lambda: len(lab.do.reviews(labels=labels)) == 2 and lab.do.reviews(other))

    def now():
        return [lab.do.summary(run).status for run in (*runs, other)]

    listed = lab.cli("cancel", "--label", label, "--dry-run")
    assert ("Would cancel 2 runs." in listed.stderr, runs[1] in listed.stdout) == (True, True)
    assert [run["run_id"] for run in lab.json("rerun", "--label", label, "--dry-run")] == [ended]
    assert "Left out 2 runs: not paused" in lab.cli("resume", "--label", label, "--yes").stderr
    assert lab.cli("pause", "--label", label, "--yes", "--reason", "An outage.").stdout.split() == runs
    assert now() == ["paused", "paused", "needs_review"]
    assert lab.events(runs[1], "run_paused")[0].reasoning == "An outage."
    lab.cli("resume", "--label", label, "--yes")
    assert now() == ["needs_review"] * 3
    lab.cli("cancel", "--label", label, "--yes")
    assert now() == ["cancelled", "cancelled", "needs_review"]
    assert lab.cli("rerun", "--label", label, "--status", "cancelled", "--yes", "--detach").stdout.split() == runs


@pytest.mark.slow
@pytest.mark.parametrize(("typed", "status", "revision"), [(b"y\n", 0, 2), (b"\n", 1, 1)])
def test_a_terminal_is_asked_with_the_count_and_shows_a_bar(lab, terminal, monkeypatch, typed, status, revision):
    run = lab.run(team := lab.team(ONE), "bad").run_id
    lab.mark("fixed")
    monkeypatch.setitem(lab.env, "TERM", "xterm")
    (keyboard, streams), printed = terminal, b""
    command = lab.spawn("rerun", "--team", team, **streams)
    while b"[y/N]" not in printed:
        printed += os.read(keyboard, 4096)
    assert b"Rerun 1 run?" in printed and run.encode() in printed
    late = lab.run(team, "later").run_id
    os.write(keyboard, typed)
    while (b"Nothing was changed" if status else b"1 succeeded.") not in printed:
        printed += os.read(keyboard, 4096)
    assert (command.wait(), b"0/1" in printed) == (status, not status)
    assert [lab.do.summary(one).revision for one in (run, late)] == [revision, 1]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["cancel", "--yes"], "Name a run, or choose runs"),
        (["cancel", "--reveal", "--yes"], "Name a run, or choose runs"),
        (["cancel", "--team", "", "--yes"], "--team is empty"),
        (["pause", "--status", ",", "--yes"], "--status is empty"),
        (["cancel", "--label", "customer=", "--yes"], "has no value"),
        (["cancel", "last", "--team", "a"], "either a run or filters"),
        (["cancel", "last", "--dry-run"], "does not go with one run"),
        (["rerun", "last", "--label", "a=b"], "A rerun keeps its labels"),
        (["runs", "--csv", "--json"], "either --json or --csv"),
    ],
)
def test_what_could_choose_the_wrong_runs_is_refused(lab, words, message):
    assert message in lab.cli(*words, status=2).stderr


@pytest.mark.slow
def test_with_no_worker_a_rerun_of_many_serves_them_and_goes_on_past_a_refusal(new_lab):
    lab = new_lab()
    team = lab.team(ONE)
    worker = lab.start_ready_worker()
    runs = [lab.run(team, name).run_id for name in ("bad 1", "bad 2", "bad 3")]
    lab.history(runs[0])
    lab.do.forget(runs[0])
    worker.terminate()
    worker.wait()
    lab.mark("fixed")
    done = lab.cli("rerun", "--status", "failed", "--yes", status=2)
    assert ("was forgotten" in done.stderr, "Started 2 runs of 3." in done.stderr) == (True, True)
    assert [lab.do.summary(run).status for run in runs] == ["failed", "succeeded", "succeeded"]


def test_a_rerun_of_one_task_leaves_the_other_failures(lab):
    run = lab.run(lab.team(EACH), ["bad 0", "one", "bad 2"]).run_id
    lab.mark("fixed")
    forecast = lab.do.forecast(run, fork=False, key="work.2")
    assert (forecast.to_run, forecast.left, forecast.reused) == (["work.2"], ["work.0"], ["work.1"])
    view = lab.json("rerun", run, "work.2")
    assert (view["output"], view["failed_tasks"]) == ([None, "ONE", "BAD 2"], 1)
    assert view["tasks"][0]["error"] == "ValueError: bad 0 went wrong"

    again = lab.wait(lab.do.rerun(run, key="work.1"))
    assert [task.reused for task in again.tasks] == [False, False, True, True]
    assert lab.wait(lab.do.rerun(run)).output == ["BAD 0", "ONE", "BAD 2"]
    assert lab.marks("work")[3:] == ["bad 2", "one", "bad 0"]
    assert lab.do.verify(run).ok
    with pytest.raises(RetinueError, match="has no task"):
        lab.do.rerun(run, key="work.3")


@pytest.mark.slow
def test_a_rerun_of_one_task_takes_along_what_could_stop_it(lab):
    run = lab.run(lab.team(PAIRS), [["bad a", "b"], ["bad c", "d"]]).run_id
    failed = lab.run(lab.team(EACH.replace(", on_failure: continue", "")), ["bad e", "bad f"]).run_id
    lab.mark("fixed")
    view = lab.wait(lab.do.rerun(run, key="pair.1/work.1"))
    assert view.output == [None, ["BAD C", "D"]]
    assert (statuses(view)["pair.0/work.1"], by_key(view)["pair.0/work.0"].attempts) == ("skipped", [])
    assert lab.wait(lab.do.rerun(failed, key="work.1")).output == ["BAD E", "BAD F"]


@pytest.mark.slow
def test_a_task_that_was_left_keeps_its_calls_and_a_delegated_one_can_be_asked_for(lab):
    team = lab.team(
        "agents: [caller]\nsteps: [{id: do, agent: caller, for_each: '${{ input }}', on_failure: continue}]"
    )
    work = [
        [{"tool": "lookup", "key": "k"}, {"tool": "lookup", "key": "missing"}],
        [{"delegate": "work", "inputs": ["a", "b"]}],
    ]
    run = lab.run(team, work).run_id
    view = lab.wait(lab.do.rerun(run, key="do.1/work.1"))
    assert (by_key(view)["do.0"].attempts, lab.marks("work")[2:]) == ([], ["b"])
    assert by_key(lab.wait(lab.do.rerun(run)))["do.0"].attempts
    assert lab.marks("lookup").count("k") == 1


def test_a_table_has_a_column_for_each_field_and_each_label(lab):
    team = lab.team("agents: [same]\nsteps: [{id: row, agent: same, for_each: '${{ input }}'}, {id: end, agent: same}]")
    items = [{"no": "007", "sum": -1.5, "to": {"mail": "ann@example.org"}}, {"no": "=1+1", "note": 'é; "a"\nb'}]
    items += [{"no": str(number), "tags": ["a"]} for number in range(19)]
    run = lab.run(team, items, labels={"customer": "+acme"}).run_id
    rows = table_of(lab.cli("tasks", run, "--step", "row", "--csv"))
    assert len(rows) == 21
    fields = [[row[f"output.{name}"] for name in ("no", "sum", "to.mail", "note", "tags")] for row in rows[:3]]
    assert fields == [
        ["'007", "-1.5", "[email]", "", ""],
        ["'=1+1", "", "", 'é; "a"\nb', ""],
        ["'0", "", "", "", '["a"]'],
    ]
    [row] = table_of(lab.cli("runs", "--team", team, "--csv"))
    assert (row["run"], row["status"], row["label.customer"]) == (run, "succeeded", "'+acme")


@pytest.mark.slow
def test_stats_and_a_page_as_a_table(lab):
    team = lab.team(EACH)
    for customer in ("acme", "acme", "bolt"):
        lab.run(team, ["a", "bad"], labels={"customer": customer})
    rows = table_of(lab.cli("stats", "--team", team, "--by", "customer", "--csv"))
    assert [(row["label.customer"], row["count"], row["partial"]) for row in rows] == [
        ("acme", "2", "2"),
        ("bolt", "1", "1"),
    ]
    rows = table_of(lab.cli("stats", "--team", team, "--csv"))
    assert [(row["name"], row["failed"]) for row in rows if row["kind"] == "agent"] == [("same", "0"), ("work", "3")]
    assert len(table_of(lab.cli("runs", "--team", team, "--csv", "--limit", 2))) == 2


@pytest.mark.parametrize(
    "text",
    ["=A1", " =A1", "+1", "-a", "@sum", "\t=1", "\uff1d1", "'a", "007", "1E5", "1-2", "3/4", "12:30", "1 pm", "50%",
     "$5", "(5)", "1,234.5", "Mar 1", "SEPT2", "2025-03-01T14:30Z", "true", "#N/A"],
)  # fmt: skip
def test_text_that_a_spreadsheet_would_change_is_marked(text):
    assert _cell(text) == f"'{text}"


def test_other_cells_are_not():
    plain = ["acme", "INV-7", "a=b", "3 apples", "march", "", "work.0"]
    assert [_cell(text) for text in plain] == plain
    assert [str(_cell(value)) for value in (-3, 0.25, True, None, 10**15, "a\x1b[2J")] == [
        "-3", "0.25", "TRUE", "", "'1000000000000000", "a\\x1b[2J",
    ]  # fmt: skip

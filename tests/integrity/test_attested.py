"""`verify` on the rows that no chain holds: effects, budgets, deadlines, the run's own, and the order of events."""

from pathlib import Path

import pytest
from lab import until

from retinue.testing import Call

OTHER = "(SELECT input FROM tasks WHERE key = 'retry')"


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        ("DELETE FROM effects", "was removed"),
        ("UPDATE effects SET state = 'declined'", "was edited"),
        (f"UPDATE effects SET result = {OTHER}", "was edited"),
        (f"UPDATE effects SET arguments = {OTHER}", "was edited"),
        ("UPDATE effects SET tool = 'other'", "was edited"),
        ("UPDATE effects SET call_key = 'other'", "was edited"),
        ("UPDATE effects SET path = '{other}'", "was edited"),
        ("UPDATE effects SET erased = true", "was edited"),
        ("UPDATE effects SET key = 'other'", "was removed"),
        ("UPDATE effects SET lineage = 'other'", "was removed"),
        ("UPDATE effects SET began_at = began_at - interval '1 day'", "their times"),
        ('INSERT INTO effects SELECT (jsonb_populate_record(e, \'{"key": "x"}\')).* FROM effects e', "no event tells"),
        ("UPDATE runs SET budget_usd = 5", "run itself, the stored budget"),
        ("UPDATE tasks SET budget_tokens = 5 WHERE key = 'read'", "read, the stored budget"),
        ("UPDATE reviews SET deadline_at = now()", "deadline"),
        ("UPDATE reviews SET otherwise = 'approve'", "deadline"),
        ("UPDATE runs SET created_at = created_at - interval '1 microsecond'", "created at"),
        ("UPDATE runs SET task_queue = 'other'", "task queue"),
        ("UPDATE runs SET lineage = 'other'; UPDATE effects SET lineage = 'other'", "lineage"),
        *((f"UPDATE tasks SET {time} = now() WHERE key = ''", "times") for time in ("started_at", "ended_at")),
    ],
)
def test_an_edit_is_caught(copy, sample, tmp_path, damage, words):
    copy.force(damage)
    assert words in copy.do.verify_file(copy.do.export(sample.run_id, tmp_path).path).problems[0].message


def test_events_that_change_places_between_tasks_are_caught(copy, sample):
    first = "SELECT min(n) FROM events WHERE task_key = 'work'"
    copy.force(f"UPDATE events SET n = 2 * n; UPDATE events SET n = ({first}) - 1 WHERE task_key = 'read' AND seq = 1")
    assert "another order" in copy.do.verify(sample.run_id).problems[0].message


def test_a_row_that_was_edited_while_its_run_was_open_is_not_sealed_in(lab):
    lab.model.script = lambda ask: Call("send_mail", to="a") if ask.turn == 1 else "sent"
    team = lab.team("agents: [{name: a, tools: [send_mail], review: {deadline: 1h}, budget: 90000}]")
    run = lab.start(team, "go", budget=50_000)
    [review] = lab.reviews(run)
    lab.do.resume(run, budget=60_000)
    lab.do.resume(run, "a", budget=70_000)
    assert lab.do.verify(run).problems == []

    def found_after(table, column, value):
        [(before,)] = lab.sql(f"SELECT {column} FROM retinue.{table} WHERE run_id = $1", run)
        lab.sql(f"UPDATE retinue.{table} SET {column} = {value} WHERE run_id = $1", run)
        problems = lab.do.verify(run).problems
        lab.sql(f"UPDATE retinue.{table} SET {column} = $2 WHERE run_id = $1", run, before)
        return problems[0].message

    assert "budget" in found_after("runs", "budget_tokens", "50000")
    assert "deadline" in found_after("reviews", "deadline_at", "NULL")
    lab.sql("UPDATE retinue.effects SET state = 'declined' WHERE run_id = $1", run)
    lab.do.decide(review.review_id, "approve")
    assert "ledger's entry" in lab.do.verify(run, lab.wait(run).seal).problems[0].message


def test_a_try_that_a_later_execution_confirms_verifies(lab):
    run = lab.start("one", {"agent": "caller", "input": {"calls": [{"tool": "send_mail", "to": "a", "after": "go"}]}})
    until(lambda: lab.marks("waiting-go"))
    lab.do.cancel(run)
    lab.mark("go")
    assert lab.do.verify(run).problems == []
    lab.history(run)
    lab.do.rerun(run)
    lab.do.decide(lab.reviews(run)[0].review_id, "happened")
    assert lab.do.verify(lab.wait(run).run_id).problems == []


def test_a_forgotten_run_still_has_its_times_checked(copy, sample):
    copy.force("DELETE FROM executions; UPDATE runs SET task_queue = 'other'")  # its history is for other tests too
    copy.do.forget(sample.run_id)
    assert copy.do.verify(sample.run_id).problems == []
    copy.force("UPDATE runs SET forgotten_at = now()")
    assert "time of erasure" in copy.do.verify(sample.run_id).problems[0].message


def test_an_older_record_verifies_and_says_what_is_not_checked(empty):
    found = empty.do.verify_file(Path(__file__).with_name("version-1.jsonl"))
    assert found.ok and "An older Retinue" in found.uncovered[-1]

"""`verify --all`: the register of runs, and the seal over all of them."""

from concurrent.futures import ThreadPoolExecutor

import asyncpg
import pytest
from stores import open_store

from retinue.integrity.register import check_register

TABLES = ("events", "effects", "reviews", "executions", "tasks", "run_snapshots", "runs")


def delete_whole(lab, run_id, *more):
    lab.force("; ".join(f"DELETE FROM {table} WHERE run_id = '{run_id}'" for table in (*TABLES, *more)))


@pytest.fixture(scope="module")
def small(shared_lab, tmp_path_factory):
    run = shared_lab.run("one", {"agent": "same", "input": "registered"})
    return shared_lab.do.export(run.run_id, tmp_path_factory.mktemp("small"))


def test_a_run_that_was_deleted_whole_is_named(copy, sample, small):
    copy.do.import_run(small.path)
    before = copy.json("verify", "--all")
    assert (before["ok"], before["runs"]) == (True, 2) and "No seal was given" in before["uncovered"][0]
    delete_whole(copy, small.run_id)
    assert f"Run {small.run_id} is gone, and was not archived" in copy.cli("verify", "--all", status=1).stdout

    delete_whole(copy, small.run_id, "register")
    assert copy.do.verify_all().ok
    assert "never had that seal" in copy.do.verify_all(before["seal"]).problems[0]


def test_a_seal_holds_as_runs_come_and_are_archived(empty, sample, small, tmp_path):
    seals = [empty.do.verify_all().seal]
    empty.do.import_run(small.path)
    seals.append(empty.do.verify_all().seal)
    [file] = empty.do.archive([small.run_id], to=tmp_path).archived
    found = empty.do.verify_all(seals[1])
    assert found.ok and found.archived_since == {small.run_id: file.path} and found.seal not in seals
    assert empty.do.verify_all(found.seal).archived_since == {}

    empty.do.import_run(file.path)
    assert all(empty.do.verify_all(seal).ok for seal in seals)
    delete_whole(empty, small.run_id)  # that it was once archived is no excuse
    assert "is gone" in empty.do.verify_all().problems[0]


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        ("UPDATE events SET hash = 'other' WHERE event_type = 'run_finished'", "no longer has its seal"),
        ("DELETE FROM register WHERE entry = 'sealed'", "not in the register"),
        ("UPDATE runs SET root_id = 'other'", "names an execution that is gone"),
        ("INSERT INTO register (entry, run_id, seal) VALUES ('archived', 'other', '')", "no erasure says"),
        ("UPDATE tasks SET input_tokens = 1", "does not verify. In the run itself"),
    ],
)
def test_other_damage_is_named(empty, small, damage, words):
    empty.do.import_run(small.path)
    empty.force(damage)
    assert words in empty.cli("verify", "--all", status=1).stdout


def test_every_seal_that_is_made_while_runs_start_and_end_holds(lab):
    with open_store(lab) as store, ThreadPoolExecutor(4) as pool:
        runs = [pool.submit(lab.run, "one", {"agent": "same", "input": number}) for number in range(4)]
        seals = {lab.call(check_register(store, None)).seal}
        while not all(run.done() for run in runs):
            seals.add(lab.call(check_register(store, None)).seal)
        assert len(seals) > 1 and all(lab.call(check_register(store, seal)).has_given_seal for seal in seals)
        witnessed = lab.call(check_register(store, lab.call(check_register(store, None)).seal)).witnessed
    assert all(witnessed[run.result().run_id] == run.result().seal for run in runs)


def test_the_database_refuses_to_change_the_register(copy):
    with pytest.raises(asyncpg.InsufficientPrivilegeError):
        copy.sql("DELETE FROM retinue.register")

"""`archive` and `forget`."""

import os
import uuid
from urllib.parse import urlsplit

import asyncpg
import pytest
from lab import until
from stores import open_store
from temporalio.service import RPCError

from retinue import Client, RetinueError
from retinue.inspection.runs import find_run
from retinue.types.errors import Conflict, NotFound
from retinue.types.values import digest, encode


def holds(lab, value):
    return bool(lab.sql("SELECT 1 FROM retinue.snapshots WHERE digest = $1", digest(encode(value))))


def test_archive_moves_a_run_to_a_file_and_import_brings_it_back(copy, sample, tmp_path):
    before = copy.do.show(sample.run_id)
    assert "No run is due" in copy.cli("archive", "--keep", 0).stderr
    [file] = copy.json("archive", "--older-than", "0s", "--keep", 0, "--to", tmp_path)["archived"]
    for table in ("runs", "tasks", "calls", "events", "snapshots", "run_snapshots", "released_snapshots"):
        assert copy.sql(f"SELECT 1 FROM retinue.{table}") == []
    with pytest.raises(NotFound, match=f"archived on .* to {file['path']}"):
        copy.do.show(sample.run_id)
    copy.do.import_run(file["path"], sample.seal)
    assert copy.do.show(sample.run_id) == before


def test_what_is_due(lab, empty, tmp_path):
    runs = [lab.run("one", {"agent": "same", "input": number}).run_id for number in range(4)]
    for run in runs:
        empty.do.import_run(lab.do.export(run, tmp_path).path)
    empty.force(f"UPDATE tasks SET ended_at = ended_at - interval '8 days' WHERE run_id <> '{runs[3]}'")

    def due(**terms):
        return empty.do.archive(dry_run=True, **terms).due

    assert (due(), due(keep=0), due(keep=2), due(keep=0, older_than="9d")) == ([], runs[:3], runs[:2], [])
    empty.force(f"UPDATE runs SET schedule = 'daily' WHERE run_id IN ('{runs[0]}', '{runs[1]}')")
    assert due(keep=0) == [runs[0], runs[2]]  # the next firing reads the last success
    with pytest.raises(RetinueError, match="not a duration"):
        due(older_than="a week")


def test_a_run_that_does_not_verify_stays(copy, sample, tmp_path):
    copy.force("UPDATE events SET reasoning = 'so' WHERE task_key = 'read' AND seq = 2")
    assert "does not verify" in copy.cli("archive", sample.run_id, "--to", tmp_path, status=1).stderr
    assert copy.do.show(sample.run_id) and list(tmp_path.glob("*.jsonl")) == []


def blocked_archive(lab, sample, folder, lock):
    """Starts `retinue archive`, and returns once it waits for that lock. Closing the connection lets it go on."""

    async def hold():
        connection = await asyncpg.connect(lab.env["RETINUE_DATABASE_URL"])
        await connection.execute(f"BEGIN; {lock}")
        return connection

    connection = lab.call(hold())
    process = lab.spawn("archive", sample.run_id, "--to", folder)
    until(
        lambda: lab.sql(
            "SELECT 1 FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND datname = current_database()"
        )
    )
    return process, connection


@pytest.mark.parametrize(
    ("lock", "files", "runs"),
    [
        pytest.param("LOCK retinue.effects", 0, 1, id="while it writes"),
        pytest.param("LOCK retinue.released_snapshots", 1, 1, id="while it removes"),
        pytest.param("SELECT FROM retinue.snapshots FOR SHARE", 1, 0, id="while it collects"),
    ],
)
def test_a_kill_during_archive_loses_nothing(copy, sample, tmp_path, lock, files, runs):
    before = copy.do.show(sample.run_id)
    process, connection = blocked_archive(copy, sample, tmp_path, lock)
    process.kill()
    process.wait()
    copy.call(connection.close())
    assert (len(list(tmp_path.glob("*.jsonl"))), len(copy.do.runs())) == (files, runs)
    assert not runs or copy.do.verify(sample.run_id, sample.seal).ok

    copy.do.archive(older_than=0, keep=0, to=tmp_path)
    [file] = [path for path in tmp_path.iterdir() if path.name != ".lock"]
    assert copy.sql("SELECT 1 FROM retinue.snapshots") == []
    copy.do.import_run(file, sample.seal)
    assert copy.do.show(sample.run_id) == before


def test_a_run_that_changes_under_archive_stays(copy, sample, tmp_path):
    process, connection = blocked_archive(copy, sample, tmp_path, "LOCK retinue.effects")
    with pytest.raises(Conflict, match="Another process is archiving"):
        copy.do.archive([sample.run_id], to=tmp_path)
    with open_store(copy) as store:
        root = copy.call(store.task(copy.call(find_run(store, sample.run_id)).root_id))
        copy.call(store.commit(store.change(root).event("content_revealed")))
    copy.call(connection.close())
    assert process.wait() == 1 and copy.events(sample.run_id, "content_revealed")
    assert list(tmp_path.glob("*.jsonl")) == []


@pytest.mark.parametrize("verb", ["archive", "forget"])
def test_neither_breaks_a_fork(lab, rich, tmp_path, verb):
    def remove(run):
        done = lab.do.archive([run], to=tmp_path) if verb == "archive" else lab.do.forget(run)
        if getattr(done, "left", None):
            raise Conflict(done.left[run])

    own = f"own {uuid.uuid4().hex}"
    source = rich(lab, own)
    fork = lab.do.fork(source.run_id, {"text": f"{own} changed"})
    lab.reviews(fork, 2)  # of the draft, and of the changed task's mail
    with pytest.raises(Conflict, match="open fork"):
        remove(source.run_id)
    lab.do.cancel(fork)
    twin = lab.wait(lab.do.fork(source.run_id))
    lab.history(twin.run_id)

    remove(source.run_id)
    assert holds(lab, own) and lab.do.wait(twin.run_id) == twin and lab.do.verify(twin.run_id).problems == []
    again = lab.wait(lab.do.fork(twin.run_id))
    assert again.output == source.output and all(task.reused for task in again.tasks)
    for run in (twin, again):
        remove(run.run_id)
    assert not holds(lab, own)


def test_forget_erases_everywhere_and_leaves_a_chain_that_verifies(lab, rich, empty, tmp_path, dump):
    marker = f"marker{uuid.uuid4().hex}"
    run = rich(lab, marker, id=f'it\'s "{uuid.uuid4().hex}"')
    lab.history(lab.wait(lab.do.rerun(run.run_id)).run_id)
    earlier = lab.do.export(run.run_id, tmp_path / "earlier.jsonl").path
    executions = lab.sql("SELECT temporal_run_id FROM retinue.executions WHERE run_id = $1", run.run_id)
    assert marker.encode() in dump(lab)

    assert "--yes" in lab.cli("forget", run.run_id, status=2).stderr
    assert lab.json("forget", run.run_id, "--yes", "--by", "dpo", "--reason", "On request.")["histories"] == 2
    assert marker.encode() not in dump(lab)

    shown = lab.do.show(run.run_id)
    assert shown.usage == run.usage and {task.output for task in shown.tasks} == {None}
    [event] = lab.events(run.run_id, "run_forgotten")
    assert (event.payload["by"], event.reasoning) == ("dpo", "On request.")
    found = lab.do.verify(run.run_id, shown.seal)
    assert (found.problems, found.forgotten) == ([], True)
    assert "1 event of execution 2: added after its seal" in " ".join(found.uncovered)
    with pytest.raises(Conflict, match="forgotten"):
        lab.do.fork(run.run_id)
    with pytest.raises(Conflict, match="bring its content back"):
        lab.do.import_run(earlier)
    assert lab.do.forget(run.run_id).events == 0

    empty.do.import_run(lab.do.export(run.run_id, tmp_path).path, shown.seal)
    empty.force("DELETE FROM events WHERE task_key = 'draft'; DELETE FROM tasks WHERE key = 'draft'")
    assert "which the run's seal lists, was removed" in empty.do.verify(run.run_id, shown.seal).problems[0].message

    def gone(execution):
        try:
            lab.call(lab.do.temporal().get_workflow_handle(run.run_id, run_id=execution).fetch_history())
        except RPCError:
            return True

    until(lambda: all(gone(execution) for (execution,) in executions))


def test_a_role_that_may_only_read_is_told_so(copy, sample, tmp_path):
    role = f"reader_{uuid.uuid4().hex}"
    copy.force(f"CREATE ROLE {role} LOGIN PASSWORD 'reader' IN ROLE pg_read_all_data")
    url = urlsplit(copy.env["RETINUE_DATABASE_URL"])
    url = url._replace(netloc=f"{role}:reader@{url.netloc.rpartition('@')[2]}").geturl()
    client = Client(tmp_path, environ=copy.env | {"RETINUE_DATABASE_URL": url})
    assert copy.call(client.verify(sample.run_id)).ok
    for work in (client.archive([sample.run_id]), client.forget(sample.run_id)):
        with pytest.raises(RetinueError, match="role that owns the tables"):
            copy.call(work)
    copy.call(client.close())


@pytest.mark.parametrize(("typed", "forgotten"), [(b"\n", False), (b"y\n", True)])
def test_forget_asks_at_a_terminal(lab, typed, forgotten):
    run = lab.run("one", {"agent": "same", "input": 1}).run_id
    keyboard, terminal = os.openpty()
    os.write(keyboard, typed)
    assert "cannot be undone" in lab.cli("forget", run, stdin=terminal, status=int(not forgotten)).stderr
    os.close(keyboard)
    os.close(terminal)
    assert lab.do.verify(run).forgotten == forgotten


def test_forget_refuses_an_open_run(lab):
    with pytest.raises(Conflict, match="still open"):
        lab.do.forget(lab.start("signed_off", {"text": "x"}))


def test_archive_frees_the_files_of_removed_schedules(lab, sample, tmp_path):
    live, removed = (f"s{uuid.uuid4().hex}" for _ in range(2))
    for name in (live, removed):
        lab.do.create_schedule("one", "0 0 29 2 *", {"agent": "same"}, id=name, files={"a": encode(name)})
    lab.do.remove_schedule(removed)
    lab.run("one", {"agent": "same"})
    lab.do.archive([], to=tmp_path)
    assert holds(lab, removed)  # it may be a schedule that is being created
    lab.sql("UPDATE retinue.run_snapshots SET kept_at = kept_at - interval '2 hours' WHERE run_id LIKE 'schedule:%'")
    lab.do.archive([], to=tmp_path)
    assert (holds(lab, live), holds(lab, removed)) == (True, False)
    lab.do.remove_schedule(live)

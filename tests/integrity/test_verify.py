"""What `verify` catches, what it lets pass, and what it admits it cannot tell."""

import asyncpg
import pytest
from lab import until
from stores import open_store

from retinue import Client, RetinueError
from retinue.inspection.runs import find_run
from retinue.integrity.evidence import read_evidence
from retinue.storage import chain, queries
from retinue.storage.rows import CallRow
from retinue.types.values import decode, digest, encode

READ = "task_id = (SELECT task_id FROM tasks WHERE key = 'read')"
WORK = "task_id = (SELECT task_id FROM tasks WHERE key = 'work')"
READ_INPUT = "(SELECT input FROM tasks WHERE key = 'read')"  # which no other task cites
OTHER = "(SELECT input FROM tasks WHERE key = 'retry')"


def test_an_untouched_run_is_covered_whole(lab, sample):
    found = lab.do.verify(sample.run_id, sample.seal.upper())
    assert (found.problems, found.uncovered, found.witnesses) == ([], [], ["temporal", "seal"])
    assert (found.seal, found.tasks, found.events) == (sample.seal, 6, len(lab.events(sample.run_id)))


@pytest.mark.parametrize(
    ("damage", "seq", "words"),
    [
        (f"UPDATE events SET payload = '{{}}' WHERE {READ} AND seq = 5", 5, "was edited"),
        (f"UPDATE events SET reasoning = 'because' WHERE {READ} AND seq IN (5, 7)", 5, "was edited"),
        (f"UPDATE events SET timestamp = timestamp - interval '1 hour' WHERE {READ} AND seq = 3", 3, "was edited"),
        (f"UPDATE events SET payload = NULL, reasoning = NULL, salt = NULL WHERE {READ} AND seq = 2", 2, "lost its"),
        (f"DELETE FROM events WHERE {READ} AND seq = 4", 4, "is missing"),
        (f"DELETE FROM events WHERE {READ} AND seq > 6", 7, "cut short"),
        (f"DELETE FROM events WHERE {READ}", 1, "cut short"),
        (
            f"UPDATE events SET seq = seq + 100 WHERE {READ} AND seq IN (5, 6);"
            f"UPDATE events SET seq = 111 - seq WHERE {READ} AND seq > 100",
            5,
            "moved",
        ),
        (f"UPDATE events SET n = 0 WHERE {READ} AND seq = 6", 6, "moved in the timeline"),
        ("DELETE FROM tasks WHERE key = 'read'", 1, "task that was removed"),
    ],
)
def test_it_names_the_first_bad_event(copy, sample, damage, seq, words):
    copy.force(damage)
    found = copy.do.verify(sample.run_id)
    first = found.problems[0]
    assert (found.ok, first.kind, first.task_key, first.seq) == (False, "event", "read", seq)
    assert words in first.message


@pytest.mark.parametrize(
    ("damage", "key", "words"),
    [
        (f"UPDATE snapshots SET body = '2' WHERE digest = {READ_INPUT}", "read", "was edited"),
        (f"UPDATE snapshots SET body = '2', key_id = 'feedbeef' WHERE digest = {READ_INPUT}", "read", "does not hold"),
        (f"DELETE FROM snapshots WHERE digest = {READ_INPUT}", "read", "is missing"),
        (f"UPDATE tasks SET output = {OTHER} WHERE key = 'read'", "read", "output"),
        (f"UPDATE tasks SET output = {OTHER} WHERE key = ''", "", "output"),
        (f"UPDATE tasks SET input = {OTHER} WHERE key = 'read'", "read", "input"),
        ("UPDATE tasks SET status = 'failed' WHERE key = 'read'", "read", "status"),
        ("UPDATE tasks SET agent = 'other' WHERE key = 'read'", "read", "subagent"),
        ("UPDATE tasks SET confidence = 1 WHERE key = 'read'", "read", "confidence"),
        ("UPDATE tasks SET input_tokens = 1 WHERE key = 'read'", "read", "usage"),
        (f"UPDATE tasks SET reasoning = {OTHER} WHERE key = 'read'", "read", "after the run was sealed"),
        (f"UPDATE calls SET result = {OTHER} WHERE {READ} AND kind = 'tool'", "read", "calls"),
        (f"UPDATE calls SET arguments = {OTHER} WHERE {READ} AND kind = 'tool'", "read", "calls"),
        (f"UPDATE calls SET result = {OTHER} WHERE {READ} AND kind = 'model'", "read", "calls"),
        (f"DELETE FROM calls WHERE {WORK} AND kind = 'tool'", "work", "calls"),
        (f"UPDATE calls SET arguments = {OTHER} WHERE kind = 'delegate'", "work", "after the run was sealed"),
        ("UPDATE attempts SET status = 'succeeded' WHERE status = 'failed'", "retry", "after the run was sealed"),
        (f"UPDATE artifacts SET content = {OTHER} WHERE {WORK}", "work", "artifacts"),
        ("UPDATE artifacts SET name = 'other.txt' WHERE name = 'given.txt'", "", "artifacts"),
        ("UPDATE reviews SET decision = 'reject'", "draft", "reviews"),
        ("DELETE FROM reviews", "draft", "reviews"),
        ("DELETE FROM executions", "", "Temporal execution"),
        ("UPDATE runs SET input_tokens = 1", None, "usage"),
        (f"DELETE FROM events WHERE {READ}; DELETE FROM tasks WHERE key = 'read'", None, "usage"),
    ],
)
def test_it_catches_edited_snapshots_and_state(copy, sample, damage, key, words):
    copy.force(damage)
    first = copy.do.verify(sample.run_id).problems[0]
    assert first.task_key == key and words in first.message


def rewrite(lab, key, edit):
    """Edits a task's payloads and computes its chain anew, as its database's owner could."""
    head = ""
    for found in lab.sql("SELECT * FROM retinue.events WHERE task_key = $1 ORDER BY seq", key):
        payload = encode(edit(decode(found["payload"]))).decode()
        body = chain.body_digest(found["salt"], found["reasoning"], payload)
        entry = chain.entry({**found, "body_digest": body, "timestamp": chain.stamp(found["timestamp"])})
        head = chain.link(head, found["seq"], found["status"], entry)
        lab.force(
            f"UPDATE events SET payload = $j${payload}$j$, body_digest = '{body}', hash = '{head}'"
            f"WHERE event_id = '{found['event_id']}'"
        )
    lab.force(f"UPDATE tasks SET head = '{head}' WHERE key = '{key}'")


def plant(lab, run_id, value):
    body = encode(value)
    lab.sql("SELECT retinue.keep($1, $2, NULL, $3, $4)", [run_id], [digest(body)], [len(body)], [body])
    return {"snapshot": digest(body)}


def forge(lab, run_id):
    """Gives task `read` another output, and leaves a record that agrees with itself."""
    output = plant(lab, run_id, "forged")
    lab.force(f"UPDATE tasks SET output = '{output['snapshot']}' WHERE key = 'read'")
    rewrite(lab, "read", lambda payload: payload | {"output": output} if "output" in payload else payload)
    [(root_id,)] = lab.sql("SELECT root_id FROM retinue.runs")
    heads = plant(lab, run_id, [list(row) for row in lab.sql(queries.tasks.sealed.sql, root_id, None, 100)])
    rewrite(lab, "", lambda payload: {"heads": heads} if "heads" in payload else payload)


def test_a_recomputed_chain_is_caught_by_either_witness_and_by_nothing_else(copy, sample, tmp_path):
    forge(copy, sample.run_id)
    path = copy.do.export(sample.run_id, tmp_path).path
    alone = copy.do.verify_file(path)
    assert (alone.ok, alone.witnesses) == (True, []) and "No witness was used" in alone.uncovered[0]
    assert [problem.kind for problem in copy.do.verify_file(path, sample.seal).problems] == ["witness"]

    printed = copy.cli("verify", sample.run_id, status=1).stdout
    assert "does not verify" in printed and "In task read, the chain was rewritten" in printed


def test_hiding_the_execution_does_not_silence_temporal(copy, sample):
    forge(copy, sample.run_id)
    decoy = "11111111-1111-4111-8111-111111111111"
    copy.force(f"UPDATE executions SET temporal_run_id = '{decoy}'")
    rewrite(copy, "", lambda payload: {"temporal_run_id": decoy} if "temporal_run_id" in payload else payload)
    assert {problem.kind for problem in copy.do.verify(sample.run_id).problems} == {"witness"}


def test_a_second_ending_cannot_be_appended_after_the_seal(copy, sample):
    [(task_id,)] = copy.sql("SELECT task_id FROM retinue.tasks WHERE key = 'read'")
    with open_store(copy) as store:
        change = store.change(copy.call(store.task(task_id)))
        output = change.snapshot_ref("forged")
        change.set(output=output["snapshot"]).set_status("succeeded", "task_succeeded", output=output)
        copy.call(store.commit(change))
    assert "cannot follow the end" in copy.do.verify(sample.run_id).problems[0].message


def test_a_rerun_that_was_taken_off_the_record_is_missed(lab, empty, tmp_path):
    run = lab.run("one", {"agent": "same", "input": "twice"}).run_id
    before = lab.do.export(run, tmp_path).path
    lab.history(lab.wait(lab.do.rerun(run)).run_id)
    empty.do.import_run(before)
    assert "later execution" in empty.do.verify(run).problems[0].message


def test_failures_reruns_and_forks_verify(lab, sample):
    first = lab.run("many", {"agent": "work", "inputs": ["a", "bad", "c"], "concurrency": 1})
    lab.history(first.run_id)
    lab.do.fail(first.run_id, "work.0")
    assert lab.do.verify(first.run_id).uncovered == ["No witness covers 1 event of the run: added after its seal."]
    lab.mark("fixed")
    lab.wait(lab.do.rerun(first.run_id))
    fork = lab.wait(lab.do.fork(sample.run_id, outputs={"draft": "another"}))
    for run in (first.run_id, fork.run_id):
        lab.history(run)
        assert lab.do.verify(run).problems == []
    assert lab.do.verify(first.run_id, first.seal).ok


def test_shards_are_witnesses_too(new_lab):
    lab = new_lab()
    lab.start_worker(constants={"SHARD_SIZE": 20})
    run = lab.run("many", {"agent": "same", "inputs": list(range(21))})
    lab.history(run.run_id)
    found = lab.do.verify(run.run_id)
    assert (found.problems, found.uncovered, found.tasks) == ([], [], 21)
    # A chain that was rewritten before the seal would be known only to its shard.
    with open_store(lab) as store:
        evidence = lab.call(read_evidence(lab.client.temporal, store, lab.call(find_run(store, run.run_id))))
    assert {task_id for task_id, _ in evidence.heads} > {task.task_id for task in run.tasks}
    assert lab.do.forget(run.run_id).histories == 3


def test_an_open_run_verifies_and_so_does_a_cancelled_one(lab):
    run = lab.start("signed_off", {"text": "x"})
    lab.reviews(run)
    found = lab.do.verify(run)
    assert (found.problems, found.seal, found.witnesses) == ([], None, ["temporal"])
    assert "still open" in found.uncovered[0]
    lab.do.cancel(run)
    lab.history(run)
    found = lab.do.verify(run)
    assert (found.problems, found.uncovered) == ([], [])


def test_a_call_that_ends_after_the_seal_is_uncovered_and_not_wrong(lab):
    run = lab.start("one", {"agent": "caller", "input": {"calls": [{"tool": "send_mail", "to": "a", "after": "go"}]}})
    until(lambda: lab.marks("waiting-go"))
    [task] = lab.do.show(run).tasks
    with open_store(lab) as store:
        late = store.change(lab.call(store.task(task.task_id))).only_if("running").record_even_if_stale()
        lab.do.cancel(run)
        lab.history(run)
        result = late.snapshot_ref("sent")
        late.call(CallRow(position="p", kind="tool", name="send_mail", attempt=1, result=result["snapshot"]))
        lab.call(store.commit(late.event("tool_call_finished", tool="send_mail", position="p", result=result)))
    lab.mark("go")
    found = lab.do.verify(run)
    assert found.problems == [] and "added after its seal" in found.uncovered[0]


def test_without_temporal_it_says_so(copy, sample, tmp_path):
    async def verify():
        async with Client(tmp_path, environ=copy.env | {"TEMPORAL_NAMESPACE": "elsewhere"}) as client:
            return await client.verify(sample.run_id, sample.seal)

    found = copy.call(verify())
    assert (found.ok, found.witnesses) == (True, ["seal"]) and "Temporal" in found.uncovered[0]


def test_half_a_seal_is_refused(lab, sample):
    with pytest.raises(RetinueError, match="64 hexadecimal digits"):
        lab.do.verify(sample.run_id, sample.seal[:20])


@pytest.mark.parametrize(
    "statement", ["UPDATE retinue.events SET payload = NULL", "DELETE FROM retinue.events", "TRUNCATE retinue.events"]
)
def test_the_database_refuses_to_change_events(copy, statement):
    with pytest.raises(asyncpg.InsufficientPrivilegeError):
        copy.sql(statement)

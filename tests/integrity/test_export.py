"""Export files: the round trip, and files that are not as they were written."""

import codecs
import hashlib
import json

import pytest
from lab import ROOT

from retinue import RetinueError
from retinue.integrity import rows
from retinue.types.errors import Conflict


def resummed(lines):
    body = b"".join(line + b"\n" for line in lines)
    return body + json.dumps({"type": "end", "sha256": hashlib.sha256(body).hexdigest()}).encode() + b"\n"


def edited(data, kind, **fields):
    """Changes the last row of that type, and mends the checksum."""
    lines = data.splitlines()[:-1]
    at = max(index for index, line in enumerate(lines) if json.loads(line).get("type") == kind)
    lines[at] = json.dumps(json.loads(lines[at]) | fields).encode()
    return resummed(lines)


def test_an_import_shows_the_same_and_can_be_forked(lab, new_lab, sample):
    other = new_lab()
    assert "Imported" in other.cli("import", sample.path, "--seal", sample.seal).stdout
    assert other.json("show", sample.run_id) == lab.json("show", sample.run_id)
    timelines = [[event.model_dump(exclude={"number"}) for event in one.events(sample.run_id)] for one in (lab, other)]
    assert timelines[0] == timelines[1]
    assert other.do.artifact(sample.run_id, "given.txt") == b"\xff\x00given"

    other.start_worker()
    fork = other.wait(other.do.fork(sample.run_id))
    assert fork.output == lab.do.wait(sample.run_id).output and all(task.reused for task in fork.tasks)
    assert (other.model.asks, other.marks("mail")) == ([], [])


def test_a_file_verifies_with_no_server(lab, sample, tmp_path):
    home = tmp_path / "home"
    settings = {name: lab.env.pop(name) for name in ("RETINUE_DATABASE_URL", "TEMPORAL_ADDRESS")}
    try:
        lab.env["RETINUE_HOME"] = str(home)
        found = lab.json("verify", sample.path, "--seal", sample.seal)
    finally:
        del lab.env["RETINUE_HOME"]
        lab.env |= settings
    assert (found["ok"], found["witnesses"], found["uncovered"], home.exists()) == (True, ["seal"], [], False)


def test_a_bom_crlf_and_blank_lines_do_no_harm(empty, sample, tmp_path):
    path = tmp_path / "saved.jsonl"
    path.write_bytes(codecs.BOM_UTF8 + sample.path.read_bytes().replace(b"\n", b"\r\n") + b"\r\n")
    assert empty.do.import_run(path).added and empty.do.verify(sample.run_id, sample.seal).ok


DAMAGE = {
    "cut within a line": (lambda data: data[: len(data) // 2 + 1], "cut short"),
    "cut between lines": (lambda data: data[: data.rindex(b'{"type":"end"')], "cut short"),
    "edited": (lambda data: data.replace(b'"stalls":0', b'"stalls":1'), "checksum"),
    "two runs": (lambda data: data + data, "after the end"),
    "edited event": (lambda data: edited(data, "event", reasoning="so"), "was edited"),
    "edited snapshot": (lambda data: edited(data, "snapshot", body="MQ=="), "was edited"),
    "another run's row": (lambda data: edited(data, "effect", run_id="other"), "another run"),
    "another run's snapshot": (lambda data: edited(data, "effect", result="0" * 64), "is missing"),
    "wrong type": (lambda data: edited(data, "task", depth="deep"), "depth"),
    "unknown row": (lambda data: edited(data, "call", type="migration"), "not a row"),
    "edge of time": (lambda data: edited(data, "event", timestamp="0001-01-01T00:00:00+14:00"), "was edited"),
}


@pytest.mark.parametrize("name", DAMAGE)
def test_a_damaged_file_fails_verify_and_is_not_imported(empty, sample, tmp_path, name):
    damage, words = DAMAGE[name]
    (path := tmp_path / "run.jsonl").write_bytes(damage(sample.path.read_bytes()))
    assert words in empty.do.verify_file(path).problems[0].message
    with pytest.raises(RetinueError, match=words):
        empty.do.import_run(path)
    assert empty.do.runs() == []


REFUSED = {
    "empty": (lambda data: b"", "not an export"),
    "other JSON": (lambda data: b'{"a": 1}\n', "not an export"),
    "binary": (lambda data: bytes(range(256)) * 99, "not an export"),
    "UTF-16": (lambda data: data.decode().encode("utf-16"), "UTF-16"),
    "newer": (lambda data: data.replace(b'"version":1}', b'"version":3}', 1), "Upgrade"),
    "header alone": (lambda data: data.splitlines()[0], "holds no run"),
    "NUL": (lambda data: edited(data, "run", task_queue="a\0b"), "not imported"),
    "huge number": (lambda data: edited(data, "run", budget_tokens=2**70), "not imported"),
    "unknown state": (lambda data: edited(data, "effect", state="maybe"), "not imported"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_what_cannot_be_stored_is_refused_whole(empty, sample, tmp_path, name):
    damage, words = REFUSED[name]
    (path := tmp_path / "run.jsonl").write_bytes(damage(sample.path.read_bytes()))
    with pytest.raises(RetinueError, match=words):
        empty.do.import_run(path)
    assert empty.sql("SELECT 1 FROM retinue.events UNION ALL SELECT 1 FROM retinue.snapshots") == []


def test_a_field_from_a_later_release_is_passed_over(empty, sample, tmp_path):
    (path := tmp_path / "run.jsonl").write_bytes(edited(sample.path.read_bytes(), "task", colour="red"))
    assert empty.do.import_run(path).added


def test_importing_twice_changes_nothing(copy, sample):
    before = copy.events(sample.run_id)
    assert not copy.do.import_run(sample.path).added
    assert copy.events(sample.run_id) == before


def test_an_id_that_another_run_has_is_refused(empty, sample):
    empty.force(
        "INSERT INTO runs (run_id, trace_id, lineage, team, root_id, task_queue)"
        f"VALUES ('{sample.run_id}', 't', 'l', 'one', 'r', 'q')"
    )
    with pytest.raises(Conflict, match="taken by another run"):
        empty.do.import_run(sample.path)


def test_export_refuses_an_open_run_an_existing_file_and_a_missing_folder(lab, sample, tmp_path):
    with pytest.raises(Conflict, match="still open"):
        lab.do.export(lab.start("signed_off", {"text": "x"}), tmp_path)
    with pytest.raises(Conflict, match="exists"):
        lab.do.export(sample.run_id, sample.path)
    with pytest.raises(RetinueError, match="Cannot write"):
        lab.do.export(sample.run_id, tmp_path / "absent/run.jsonl")
    assert list(tmp_path.iterdir()) == []


def test_any_run_id_and_any_value_make_the_trip(lab, empty, tmp_path):
    value = ["a\0b", "\u2028 line\r\n", "é" * 20_000]
    run = lab.run("one", {"agent": "same", "input": value}, id=f"../up/'{tmp_path.name}\" 名")
    written = lab.do.export(run.run_id, tmp_path)
    [path] = tmp_path.iterdir()
    assert (str(path), path.stat().st_mode & 0o777) == (written.path, 0o600)
    empty.do.import_run(path)
    assert empty.do.wait(run.run_id).output == value


def test_the_format_has_every_column_and_its_page_every_type(empty):
    local = {"attempts": {"task_token"}, "effects": {"lineage"}}
    page = (ROOT / "docs/record.md").read_text()
    for kind in rows.Row.__args__:
        name = kind.model_fields["type"].default
        columns = empty.sql(
            "SELECT column_name FROM information_schema.columns WHERE table_schema = 'retinue' AND table_name = $1",
            f"{name}s",
        )
        assert {column for (column,) in columns} - local.get(f"{name}s", set()) == set(kind.model_fields) - {"type"}
        assert f"`{name}`" in page


def test_a_file_of_version_1_stays_readable(empty):
    path = ROOT / "tests/integrity/version-1.jsonl"
    run = empty.do.import_run(path).run_id
    assert empty.do.verify(run).ok and empty.do.show(run).output[1] == "value of k"

"""Exports in an object store."""

import random
import select
import socket
import uuid
from pathlib import Path

import pytest
from integrity import s3
from lab import until
from proxy import Proxy

from retinue import Client, RetinueError


@pytest.fixture(scope="module")
def port(tmp_path_factory):
    with s3.serve(tmp_path_factory.mktemp("s3")) as port:
        yield port


@pytest.fixture
def cold(empty, port, monkeypatch, tmp_path):
    """The second database, whose commands reach the server through `cold.proxy`."""
    with Proxy(port) as empty.proxy:
        for name, value in (s3.variables(empty.proxy.port) | {"TMPDIR": str(tmp_path)}).items():
            monkeypatch.setitem(empty.env, name, value)
            monkeypatch.setenv(name, value)
        prefix = f"{uuid.uuid4().hex}/old runs"
        empty.url = f"s3://{s3.BUCKET}/{prefix}"
        empty.objects = lambda: [f"s3://{s3.BUCKET}/{one['path']}" for one in s3.bucket(port).list(prefix).collect()]
        yield empty


@pytest.fixture(scope="module")
def large(shared_lab, tmp_path_factory):
    """The export of a run that goes up and comes down in two parts, with the run's one artifact."""
    content = random.Random(1).randbytes(7 * 2**20)
    run = shared_lab.run("one", {"agent": "same", "input": 1}, files={"noise": content}, id=f"笔记 #{uuid.uuid4().hex}")
    return shared_lab.do.export(run.run_id, tmp_path_factory.mktemp("large")), content


@pytest.mark.slow
def test_a_run_goes_to_the_store_and_comes_back_whole(cold, sample):
    cold.do.import_run(sample.path)
    before = cold.do.show(sample.run_id), cold.do.events(sample.run_id)[-1].hash
    assert cold.json("export", sample.run_id, cold.url)["path"] == f"{cold.url}/{sample.run_id}.jsonl"
    assert "--force" in cold.cli("export", sample.run_id, f"{cold.url}/{sample.run_id}.jsonl", status=2).stderr
    cold.cli("export", sample.run_id, cold.url + "/", "--force")

    [file] = cold.json("archive", sample.run_id, "--to", cold.url)["archived"]
    assert file["path"] in cold.objects() and cold.sql("SELECT FROM retinue.snapshots") == []
    assert file["path"] in cold.cli("show", sample.run_id, status=2).stderr
    assert cold.json("verify", file["path"], "--seal", sample.seal)["witnesses"] == ["seal"]
    cold.cli("import", file["path"], "--seal", sample.seal)
    assert (cold.do.show(sample.run_id), cold.do.events(sample.run_id)[-1].hash) == before


@pytest.mark.slow
@pytest.mark.parametrize(
    ("request_line", "is_delivered", "objects"),
    [
        pytest.param(b"partNumber=2", False, 0, id="in the middle of the upload"),
        pytest.param(b"<CompleteMultipartUpload", True, 1, id="before it hears that the upload is whole"),
        pytest.param(b"GET /", False, 1, id="while it reads back"),
    ],
)
def test_a_kill_loses_nothing_and_leaves_one_object(cold, large, tmp_path, request_line, is_delivered, objects):
    file, content = large
    cold.do.import_run(file.path)
    cold.proxy.silence_at, cold.proxy.only_answers = request_line, is_delivered
    process = cold.spawn("archive", file.run_id, "--to", cold.url)
    until(lambda: cold.proxy.silence_at is None and len(cold.objects()) == objects)
    process.kill()
    process.wait()
    assert cold.do.verify(file.run_id, file.seal).ok and list(tmp_path.iterdir()) == []

    cold.cli("archive", file.run_id, "--to", cold.url)
    [url] = cold.objects()
    cold.proxy.silence_at, cold.proxy.only_answers = b"bytes=8388608-", False
    process = cold.spawn("import", url)
    until(lambda: cold.proxy.silence_at is None)
    process.kill()
    process.wait()
    assert cold.do.runs() == [] and list(tmp_path.iterdir()) == []
    cold.cli("import", url, "--seal", file.seal)
    assert cold.do.artifact(file.run_id, "noise") == content


@pytest.mark.slow
def test_what_goes_wrong_is_named_and_the_run_stays(cold, sample, monkeypatch):
    cold.do.import_run(sample.path)
    cold.force("UPDATE events SET reasoning = 'so' WHERE task_key = 'read' AND seq = 2")
    assert "does not verify" in cold.cli("archive", sample.run_id, "--to", cold.url, status=1).stderr
    assert "There is no such object" in cold.cli("import", f"{cold.url}/none.jsonl", status=2).stderr
    assert "names no file" in cold.cli("import", f"s3://{s3.BUCKET}", status=2).stderr
    with monkeypatch.context() as changed:
        changed.setitem(cold.env, "AWS_SECRET_ACCESS_KEY", "mistyped")
        said = cold.cli("archive", sample.run_id, "--to", cold.url, status=2).stderr
        assert "SignatureDoesNotMatch" in said and "mistyped" not in said and len(said) < 700
    monkeypatch.delitem(cold.env, "AWS_ALLOW_HTTP")
    assert "AWS_ALLOW_HTTP" in cold.cli("archive", sample.run_id, "--to", cold.url, status=2).stderr
    assert cold.do.show(sample.run_id) and cold.objects() == []


@pytest.mark.slow
def test_workers_archive_by_age(cold, lab, new_lab, port, tmp_path):
    settings = {"retinue.yaml": "archive: {to: '${COLD}', older_than: 1d, keep: 0, every: 200ms}"}
    served = new_lab(files=settings, env=s3.variables(port) | {"COLD": cold.url})
    files = [lab.do.export(lab.run("one", {"agent": "same", "input": n}).run_id, tmp_path) for n in range(4)]
    for file in files:
        served.do.import_run(file.path)
    served.start_ready_worker(), served.start_ready_worker()
    young = served.run("one", {"agent": "same", "input": 5}).run_id
    assert len(served.do.runs()) == 5

    (served.project / "retinue.yaml").write_text(settings["retinue.yaml"].replace("1d, keep: 0", "1ms, keep: 1"))
    served.start_worker(), served.start_worker()
    until(lambda: [run.run_id for run in served.do.runs()] == [young])
    cold.cli("import", *cold.objects())
    assert all(cold.do.verify(file.run_id, file.seal).ok for file in files) and "WARNING" not in served.worker_log()


@pytest.mark.parametrize(
    ("to", "words"),
    [
        ("memory:///runs", "is no object store"),
        ("ftp://HOST/runs", "is no object store"),
        ("s3://", "like s3://BUCKET/runs"),
        ("s3://name:password@HOST/runs", "go in the environment"),
        (Path("s3://records/runs"), "lacks a slash"),
    ],
)
def test_an_address_that_would_lose_runs_is_refused(copy, sample, tmp_path, monkeypatch, to, words):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        for name, value in s3.variables(port).items():
            monkeypatch.setenv(name, value)
        to = to.replace("HOST", f"127.0.0.1:{port}") if isinstance(to, str) else to
        with pytest.raises(RetinueError, match=words) as refused:
            copy.do.archive([sample.run_id], to=to)
        assert "password" not in str(refused.value) and select.select([server], [], [], 0)[0] == []
    (tmp_path / "retinue.yaml").write_text(f"archive: {{to: '{to}'}}")
    with pytest.raises(RetinueError, match=words):
        Client(tmp_path)

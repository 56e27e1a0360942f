"""What each release stored still opens, and the runs that it left open still finish. `record.py` makes the folders."""

import gzip
import subprocess
from pathlib import Path
from urllib.parse import unquote

import pytest
from lab import attempts, open_lab
from temporalio.client import WorkflowHistory
from temporalio.worker import Replayer

from retinue import Plugin
from retinue.embedded import Stack

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/postgres.dump"))


@pytest.fixture(scope="module", params=RELEASES, ids=lambda path: path.name)
def release(request):
    return request.param


@pytest.fixture(scope="module")
def restored(release, tmp_path_factory):
    folder = tmp_path_factory.mktemp("restored")
    (folder / "servers/temporal").mkdir(parents=True)
    (folder / "servers/temporal/temporal.db").write_bytes(gzip.decompress((release / "temporal.db.gz").read_bytes()))
    servers = Stack(folder / "servers")
    try:
        with open_lab(folder, servers, source=release, env={"RETINUE_TASK_QUEUE": "retinue"}) as lab:
            restore = [servers.program("pg_restore"), "--no-owner", "--dbname", lab.env["RETINUE_DATABASE_URL"]]
            subprocess.run([*restore, release / "postgres.dump"], check=True)
            lab.cli("migrate")
            yield lab
    finally:
        servers.down()


async def test_histories_replay(release, restored, monkeypatch):
    monkeypatch.setenv("RETINUE_DATABASE_URL", restored.env["RETINUE_DATABASE_URL"])
    plugin, paths = Plugin(restored.project), sorted((release / "histories").iterdir())
    replayer = Replayer(workflows=[], plugins=[plugin])
    assert len(paths) >= 9
    for path in paths:
        workflow_id = unquote(path.name.removesuffix(".json.gz"))
        await replayer.replay_workflow(
            WorkflowHistory.from_json(workflow_id, gzip.decompress(path.read_bytes()).decode())
        )
    await plugin._store.db.close()


def test_open_runs_finish_and_finished_ones_are_reused(restored):
    lab = restored
    lab.model.script = lambda ask: ask.news[0]
    lab.start_worker()
    lab.do.resume("paused")
    for review in lab.do.reviews():
        lab.do.decide(review.review_id, "approve")
    outputs = {"in-review": "paid 5", "mid-call": "value of busy", "paused": "paused", "sharded": str(500 * 501)}
    assert {run: lab.wait(run, timeout=180).output for run in outputs} == outputs
    assert attempts(lab.do.show("mid-call").tasks[1]) == ["interrupted", "succeeded"]
    assert all(task.reused for task in lab.wait(lab.do.rerun("finished")).tasks)
    assert [ask.turn for ask in lab.model.asks] == [2] * 4
    assert [run.run_id for run in lab.do.runs() if not lab.do.verify(run.run_id).ok] == []


def test_the_export_verifies_and_imports(release, new_lab):
    lab = new_lab()
    lab.cli("verify", release / "export.jsonl")
    lab.cli("import", release / "export.jsonl")
    assert lab.do.show("finished").output == "value of done"

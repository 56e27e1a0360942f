"""Keyed digests, and what must go on matching when the key changes."""

import hashlib
import json
import re
from pathlib import Path

import pytest
from workdirs.coding import POEM, folder

from retinue import Client, RetinueError
from retinue.testing import Call

pytestmark = pytest.mark.slow

OLD, NEW = "an old key of some length", "a new key of some length"
TEAM = """
    workdir: {repo}
    agents: [caller, direct, same, {{name: writer, tools: [edit, lookup]}}]
    steps:
      - id: work
        agent: caller
        input:
          calls:
            - {{write: Zabriskie.md, content: one}}
            - {{write: Zabriskie.md, content: two}}
            - {{write: Abel.md, content: three}}
            - {{read: Zabriskie.md, version: 1}}
            - {{read: given.txt}}
            - {{delegate: same, inputs: [{long}]}}
      - {{id: pay, agent: direct, input: 5}}
      - {{id: post, tool: post, input: {{no: "A"}}}}
      - {{id: keyed, tool: post_by_number, input: {{no: "B", total: "${{{{ input.total }}}}"}}}}
      - {{id: edit, agent: writer, for_each: ["line 2\\n", "line 19\\n"]}}
      - {{id: heard, wait: go}}
"""
TABLES = {
    "tasks": "to_jsonb(t) - 'version' FROM retinue.tasks t",
    "calls": "c FROM retinue.calls c JOIN retinue.tasks USING (task_id)",
    "artifacts": "a FROM retinue.artifacts a JOIN retinue.tasks USING (task_id)",
    "effects": "to_jsonb(e) - 'key_rule' FROM retinue.effects e",
    **{table: f"x FROM retinue.{table} x" for table in ("reviews", "messages", "waits", "run_snapshots")},
}
"""Where digests of content are stored. Those two columns are digests of a definition."""


class Keys:
    """A lab whose worker and client can be given other keys."""

    def __init__(self, lab):
        self.lab, self._worker = lab, None
        lab.model.script = lambda ask: (
            Call("edit", file_path="poem.txt", old_string=ask.prompt, new_string="new\n") if ask.turn == 1 else "done"
        )
        self.repo = folder(lab)
        self.team = lab.team(TEAM.format(repo=self.repo.name, long="x" * 20_000))

    def use(self, keys):
        lab = self.lab
        if self._worker:
            self._worker.kill()
        lab.call(lab.client.close())
        lab.env["RETINUE_KEY"] = keys
        lab.client = Client(lab.project, environ=lab.env)
        self._worker = lab.start_worker()

    def start(self):
        return self.lab.start(self.team, {"total": 1}, files={"given.txt": b"given"})

    def finish(self, run):
        self.lab.do.send(run, "go", "now", id="1")
        self.lab.do.decide(self.lab.reviews(run)[0].review_id, "approve")
        view = self.lab.wait(run)
        assert view.status == "succeeded", view.error
        return run

    def digests(self, run):
        """The start of each digest in the run's rows, which is all that a journal key has of one."""
        text = ""
        for source in TABLES.values():
            rows = self.lab.sql(f"SELECT found::text FROM (SELECT {source} WHERE run_id = $1) rows (found)", run)
            assert rows, source
            text += " ".join(row for (row,) in rows)
        return {found[:8] for found in re.findall(r"(?<![\w.])[0-9a-f]{8,}", text.replace(run, ""))}


@pytest.fixture
def keys(new_lab):
    return Keys(new_lab())


def test_the_same_work_under_another_key_shares_no_digest_and_still_compares(keys, dump, empty, tmp_path):
    lab, runs = keys.lab, []
    for ring in (OLD, f"{NEW},{OLD}"):
        keys.use(ring)
        runs.append(keys.finish(keys.start()))
    assert len(keys.digests(runs[0])) > 50 and keys.digests(runs[0]) & keys.digests(runs[1]) == set()
    assert b"Zabriskie" not in dump(lab) and b"given.txt" not in dump(lab)

    listed = [(one.name, one.version, one.sha256) for one in lab.do.artifacts(runs[0])]
    contents = [("Abel.md", 1, b"three"), ("Zabriskie.md", 2, b"two"), ("given.txt", 1, b"given")]
    assert listed == [(name, version, hashlib.sha256(body).hexdigest()) for name, version, body in contents]
    assert lab.do.artifact(runs[0], "Zabriskie.md", 1) == b"one"
    compared = lab.do.diff(*runs)
    assert {task.key for task in compared.tasks} == {"post", "keyed"}  # which got other receipts

    lab.do.apply(runs[0])
    assert (keys.repo / "poem.txt").read_text() == POEM.replace("line 2\n", "new\n").replace("line 19\n", "new\n")
    assert lab.do.apply(runs[1]).written == []
    assert lab.do.verify_all().ok

    file = lab.do.export(runs[0], tmp_path)
    assert json.loads(Path(file.path).read_text().splitlines()[0])["version"] == 2
    assert empty.do.verify_file(file.path, file.seal).ok  # with no key, as far as that goes
    lab.sql("UPDATE retinue.artifacts SET name = name || '0' WHERE version = 2")
    assert "artifacts" in lab.do.verify(runs[0]).problems[0].message


@pytest.mark.parametrize("before", ["", OLD], ids=["from no key", "from an old key"])
def test_reuse_and_the_ledger_match_after_a_change_of_key(keys, before):
    lab, for_good = keys.lab, keys.lab.team('steps: [{id: post, tool: post_for_good, input: {no: "C"}}]')
    keys.use(before)
    receipt = lab.run(for_good).output
    lab.reviews(run := keys.start())
    lab.until_status(run, "succeeded", "edit.1")
    lab.until_status(run, "succeeded", "edit.0")
    for step in ("work", "post", "keyed"):
        lab.until_status(run, "succeeded", step)
    keys.use(f"{NEW},{before}")
    keys.finish(run)
    acts, asks = lab.marks("books"), len(lab.model.asks)

    assert all(task.reused for task in lab.wait(lab.do.rerun(run)).tasks)
    lab.do.send(forked := lab.do.fork(run, {"total": 2}), "go")
    fork = lab.wait(forked)
    assert fork.status == "succeeded" and lab.do.task(fork.run_id, "keyed").calls[0].replayed
    assert lab.run(for_good).output == receipt
    assert (lab.marks("books"), len(lab.marks("pay")), len(lab.model.asks)) == (acts, 1, asks)
    assert lab.do.verify_all().ok

    if before:  # without its key the fork's calls would look new, and be made again
        keys.use(NEW)
        with pytest.raises(RetinueError, match="RETINUE_KEY does not hold"):
            lab.do.fork(fork.run_id)

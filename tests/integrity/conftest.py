import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest
from lab import open_lab

from retinue.testing import Answer, Call

RICH = """
agents:
  - caller
  - drafter
  - flaky
  - name: reader
    tools: [lookup]
steps:
  - id: work
    agent: caller
    input:
      calls:
        - {tool: send_mail, to: ops}
        - {write: "notes/笔记.md", content: "${{ input.text }}"}
        - {read: given.txt}
        - {delegate: same, inputs: [one, two]}
  - {id: retry, agent: flaky, input: 1}
  - {id: draft, agent: drafter, input: "${{ input.text }}"}
  - {id: read, agent: reader, prompt: "Read ${{ steps.draft }}"}
output: ["${{ steps.work }}", "${{ steps.read }}"]
"""


def script(ask):
    return Call("lookup", key="k", call_reason="I need k") if ask.turn == 1 else Answer(ask.news[0], "k said so", 0.8)


@dataclass
class Sample:
    """A run with a row in every table, and its export."""

    run_id: str
    seal: str
    path: Path


@pytest.fixture(scope="session")
def rich():
    def run(lab, text="a draft", **options):
        lab.model.script = script
        run_id = lab.start(lab.team(RICH, "rich"), {"text": text}, files={"given.txt": b"\xff\x00given"}, **options)
        [review] = lab.reviews(run_id)
        lab.do.decide(review.review_id, "approve", reason="It reads well.")
        view = lab.wait(run_id)
        assert view.status == "succeeded", view.error
        lab.history(run_id)
        return view

    return run


@pytest.fixture(scope="session")
def sample(shared_lab, rich, tmp_path_factory):
    shared_lab.reset()
    view = rich(shared_lab)
    written = shared_lab.do.export(view.run_id, tmp_path_factory.mktemp("sample"))
    return Sample(view.run_id, view.seal, Path(written.path))


@pytest.fixture(scope="session")
def spare_lab(retinue_servers, tmp_path_factory):
    with open_lab(tmp_path_factory.mktemp("spare"), retinue_servers) as lab:
        lab.do.migrate()
        # As the database's owner, who can switch every guard off.
        lab.force = lambda sql: lab.sql(
            f"DO $$ BEGIN SET LOCAL session_replication_role = replica; SET LOCAL search_path = retinue; {sql}; END $$"
        )
        yield lab


@pytest.fixture
def empty(spare_lab):
    """A second database on the same Temporal, with no worker."""
    tables = "runs tasks attempts calls reviews artifacts effects executions events erasures snapshots run_snapshots"
    tables += " register untrusted search_index search_backlog"
    spare_lab.force("; ".join(f"DELETE FROM {table}" for table in tables.split()))
    return spare_lab


@pytest.fixture
def copy(empty, sample):
    """That database with the sample in it, to be damaged."""
    empty.do.import_run(sample.path)
    return empty


@pytest.fixture(scope="session")
def dump():
    def everything(lab):
        """What `pg_dump` writes, followed by the bytes of what it writes in hexadecimal."""
        command = [lab.servers.program("pg_dump"), lab.env["RETINUE_DATABASE_URL"]]
        text = subprocess.run(command, capture_output=True, check=True).stdout
        return text + b"\n".join(bytes.fromhex(found.decode()) for found in re.findall(rb"\\x((?:[0-9a-f]{2})+)", text))

    return everything

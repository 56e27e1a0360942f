"""Records what this release stores and offers, for every later one to keep: `python tests/releases/record.py [NAME]`.

It writes a folder named after the version, or NAME. Once that version is released, the folder never changes.
"""

import gzip
import json
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path
from urllib.parse import quote

sys.path.append(str(Path(__file__).parents[1]))

from lab import open_lab
from releases import scenario, surface

from retinue.stack import Stack

PROJECT = Path(__file__).with_name("project")
NEUTRAL_TRACEBACKS = """
import sys
from traceback import StackSummary


def format_frame(self, frame, original=StackSummary.format_frame_summary):
    folder = max((folder for folder in sys.path if frame.filename.startswith(folder)), key=len, default="")
    return original(self, frame).replace(f'File "{folder}', 'File "/python', 1)


StackSummary.format_frame_summary = format_frame
"""
"""The recording worker imports this, so that stored tracebacks name no folder of the machine that it ran on."""


def record_runs(target, folder):
    """Saves the two servers' data, each workflow's history and two exports. Returns the calls made so far."""
    servers = Stack(folder / "servers")
    (target / "histories").mkdir()
    try:
        files = {"activities/neutral_tracebacks.py": NEUTRAL_TRACEBACKS}
        with open_lab(folder, servers, source=PROJECT, files=files, env=scenario.ENV) as lab:
            calls = scenario.leave_runs(lab, PROJECT)
            for (run,) in lab.sql("SELECT workflow_id FROM retinue.executions"):
                history = lab.call(lab.handle(run).fetch_history()).to_json().encode()
                (target / "histories" / f"{quote(run, safe='')}.json.gz").write_bytes(gzip.compress(history))
            lab.do.export("finished", target / "export.jsonl")
            lab.do.export("forked", target / "fork.jsonl")
            dump = [servers.program("pg_dump"), "--no-owner", "--format=custom", f"--file={target}/postgres.dump"]
            subprocess.run([*dump, lab.env["RETINUE_DATABASE_URL"]], check=True)
            exported = lab.do.show("finished").output
    finally:
        servers.down()
    sqlite3.connect(folder / "servers/temporal/temporal.db").execute("VACUUM INTO ?", [f"{folder}/copy.db"])
    (target / "temporal.db.gz").write_bytes(gzip.compress((folder / "copy.db").read_bytes()))
    return calls | {"exported output": exported}


def main(name):
    target = Path(__file__).resolve().with_name(name)
    shutil.rmtree(target, ignore_errors=True)
    shutil.copytree(PROJECT, target, ignore=shutil.ignore_patterns("__pycache__"))
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        before = record_runs(target, Path(first))
        with scenario.restore(target, Path(second)) as lab:
            expected = {"before": before, "after": scenario.carry_on(lab, target)}
            (target / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")
            (target / "surface.txt").write_text("".join(f"{line}\n" for line in sorted(surface.list_surface(lab))))


if __name__ == "__main__":
    main(sys.argv[1] if sys.argv[1:] else version("retinue"))

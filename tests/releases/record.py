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
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from urllib.parse import quote

sys.path.append(str(Path(__file__).parents[1]))

from lab import open_lab
from releases import scenario, scenario_0_2, surface

from retinue.stack import Stack

HERE = Path(__file__).resolve().parent
NEUTRAL_TRACEBACKS = """
import sys
from traceback import StackSummary


def format_frame(self, frame, original=StackSummary.format_frame_summary):
    folder = max((folder for folder in sys.path if frame.filename.startswith(folder)), key=len, default="")
    return original(self, frame).replace(f'File "{folder}', 'File "/python', 1)


StackSummary.format_frame_summary = format_frame
"""
"""The recording worker imports this, so that stored tracebacks name no folder of the machine that it ran on."""


def record_runs(runs, target, folder):
    """Saves the two servers' data, each workflow's history and the exports. Returns the calls made so far."""
    servers = Stack(folder / "servers")
    (target / "histories").mkdir()
    try:
        files = {"activities/neutral_tracebacks.py": NEUTRAL_TRACEBACKS}
        with open_lab(folder, servers, source=target, files=files, env=runs.ENV) as lab:
            calls = runs.leave_runs(lab, target)
            for (run,) in lab.sql("SELECT workflow_id FROM retinue.executions"):
                history = lab.call(lab.handle(run).fetch_history()).to_json().encode()
                (target / "histories" / f"{quote(run, safe='')}.json.gz").write_bytes(gzip.compress(history))
            for name, run in runs.EXPORTS.items():
                lab.do.export(run, target / f"{name}.jsonl")
            dump = [servers.program("pg_dump"), "--no-owner", "--format=custom", f"--file={target}/postgres.dump"]
            subprocess.run([*dump, lab.env["RETINUE_DATABASE_URL"]], check=True)
            exported = lab.do.show("finished").output
    finally:
        servers.down()
    sqlite3.connect(folder / "servers/temporal/temporal.db").execute("VACUUM INTO ?", [f"{folder}/copy.db"])
    (target / "temporal.db.gz").write_bytes(gzip.compress((folder / "copy.db").read_bytes()))
    return calls | {"exported output": exported}


@contextmanager
def recorded(runs, project, target):
    """Records a scenario's runs and carries them on. Gives the lab in which they have ended."""
    shutil.copytree(project, target, ignore=shutil.ignore_patterns("__pycache__"))
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        before = record_runs(runs, target, Path(first))
        with scenario.restore(target, Path(second), runs.ENV) as lab:
            expected = {"before": before, "after": runs.carry_on(lab, target)}
            (target / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")
            yield lab


def main(name):
    target = HERE / name
    shutil.rmtree(target, ignore_errors=True)
    with recorded(scenario, HERE / "project", target) as lab:
        offered = surface.list_surface(lab)
    with recorded(scenario_0_2, HERE / "project_0_2", target / "since_0_2") as lab:
        offered_since = surface.list_surface_since_0_2(lab)
    for folder, lines in ((target, offered), (target / "since_0_2", offered_since)):
        (folder / "surface.txt").write_text("".join(f"{line}\n" for line in sorted(lines)))


if __name__ == "__main__":
    main(sys.argv[1] if sys.argv[1:] else version("retinue"))

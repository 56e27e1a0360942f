"""The code that workers run when it is not today's: the last release, or a copy with one part broken."""

import re
import shutil
import subprocess
from pathlib import Path

_ROOT = Path(__file__).resolve().parents[2]
_PROJECT = Path(__file__).with_name("project")
_LAST_RELEASE = "28857c2"
_NEW_TEAMS = ("wrapped.yaml", "books.yaml", "talks.yaml", "one_part.yaml")

_BREAKAGES = {
    "fencing": [
        ("storage/change.py", 'self.document["fence"] = attempt', 'del self.document["expect"]'),
        ("storage/rows.py", 'return self.status == "running" and self.attempt == attempt', "return True"),
        ("journal/fence.py", "if await self._is_given_up():", "if False:"),
    ],
    "intent": [("journal/tool_calls.py", 'if self._call.effect == "read" or await self._commit_intent():', "if True:")],
    "splicing": [("agents/gateway/history.py", "restored: set[Turn] = set()", "return None")],
}
"""Files, each with some text and what is to replace it."""


def first_project(folder: Path) -> Path:
    """A copy of the project, without what the last release cannot read."""
    project = shutil.copytree(_PROJECT, folder / "project", ignore=shutil.ignore_patterns(*_NEW_TEAMS))
    for path in (project / "workflows/orders.yaml", project / "activities/office.py"):
        # It has no `max_outage`, so only its most retries, 2 s apart, outlast the provider's outage.
        path.write_text(re.sub(r"30(,?)\n *max_outage.*", r"100\1", path.read_text()).replace("1s", "2s"))
    return project


def update_project(project: Path) -> None:
    shutil.copytree(_PROJECT, project, dirs_exist_ok=True)


def last_release(folder: Path) -> Path:
    """Its source, from this repository's history."""
    archive = subprocess.run(["git", "archive", _LAST_RELEASE, "src"], cwd=_ROOT, stdout=subprocess.PIPE, check=True)
    subprocess.run(["tar", "x"], input=archive.stdout, cwd=folder, check=True)
    return folder / "src"


def sabotaged(folder: Path, part: str) -> Path:
    source = shutil.copytree(_ROOT / "src", folder / "sabotaged")
    for name, sound, broken in _BREAKAGES[part]:
        path = source / "retinue" / name
        if path.read_text().count(sound) != 1:
            raise SystemExit(f"{name} has changed, so the sabotage of {part} in builds.py must change with it.")
        path.write_text(path.read_text().replace(sound, broken))
    return source

"""What the tests of working directories share."""

import os
import subprocess
import textwrap
import uuid
from pathlib import Path

from retinue.testing import Call

TOOLS = "[read, glob, grep, write, edit, multi_edit, bash]"
POEM = "".join(f"line {number}\n" for number in range(1, 21))


def folder(lab, files=None):
    """A new folder in the project, by its name."""
    path = lab.project / f"repo-{uuid.uuid4().hex[:8]}"
    path.mkdir()
    for name, content in ({"poem.txt": POEM} if files is None else files).items():
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def coder(lab, repo, more="", **workdir):
    """A team of one agent with all the tools."""
    options = "".join(f", {key}: {value}" for key, value in workdir.items())
    agent = f"agents: [{{name: coder, tools: {TOOLS}, max_turns: 100}}]"
    return lab.team(f"workdir: {{from: {repo.name}{options}}}\n{agent}\n{textwrap.dedent(more)}")


def bash(command, **more):
    return Call("bash", command=command, **more)


def edit(old, new, path="poem.txt", **more):
    return Call("edit", file_path=path, old_string=old, new_string=new, **more)


def plays(lab, *turns):
    """The model makes those calls, one turn each. Gives what it is told, by the number of the turn."""
    told = {}

    def script(ask):
        told[ask.turn - 1] = "\n".join(ask.news)
        return turns[ask.turn - 1] if ask.turn <= len(turns) else "done"

    lab.model.script = script
    return told


def contents(root):
    """Everything below a folder, as git would see it."""
    found = {}
    for path in sorted(Path(root).rglob("*")):
        name = str(path.relative_to(root))
        if path.is_symlink():
            found[name] = f"-> {os.readlink(path)}"
        elif path.is_file() and ".git" not in name.split("/"):
            found[name] = (path.read_bytes(), bool(path.stat().st_mode & 0o100))
    return found


def git_apply(root, patch):
    environment = os.environ | {"GIT_CEILING_DIRECTORIES": str(Path(root).parent)}
    done = subprocess.run(["git", "apply"], input=patch, cwd=root, env=environment, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()


def added(lab, run, key=None):
    """The lines that a patch adds."""
    lines = lab.do.patch(run, key).decode().splitlines()
    return [line[1:] for line in lines if line.startswith("+") and not line.startswith("+++")]

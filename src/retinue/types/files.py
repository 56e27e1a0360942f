"""The files of a working directory, as the record holds them: paths, modes and the digests of contents."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self, TypeAlias

from retinue.types.values import Json

MOUNT_POINT = "/workspace"
"""Where a command finds its working directory, on every worker."""

FILES_FORMAT = "files"
"""The format of a result that changed files. It holds `changes`, and as `output` what the call gave besides."""

MAX_FILES = 50_000
MAX_BYTES = 2**30
MAX_PATH_BYTES = 1000

_RESERVED_NAME = re.compile(r"(\.git|git~1)[. ]*([\\:].*)?|\.retinue|\.{0,2}", re.IGNORECASE | re.DOTALL)
"""With the spellings under which Windows and macOS open `.git`."""

Mode: TypeAlias = Literal["file", "executable", "link", "folder"]


class FileEntry(NamedTuple):
    """What is at a path. Only an empty folder has an entry of its own."""

    mode: Mode
    content: str = ""
    """A snapshot: the file's bytes, or the link's target."""


Tree: TypeAlias = Mapping[str, FileEntry]
Changes: TypeAlias = Mapping[str, tuple[FileEntry | None, FileEntry | None]]
"""For each path that differs, what was there before and what is there now."""


@dataclass(frozen=True)
class Version:
    """The files at the start or the end of a task. Like a commit it names its parents, and its digest names it.

    It holds no time and no task's name, so the same work on the same files gives the same version in any run.
    """

    changes: Changes
    """Since the first parent. The run's frozen source has no parent, so this lists all of its files."""
    parents: tuple[str, ...] = ()

    @classmethod
    def from_json(cls, stored: Json) -> Self:
        """Reads what `to_json` gave."""
        return cls(read_changes(stored), tuple(stored["parents"]))

    def to_json(self) -> Json:
        """The snapshot's value."""
        return with_changes(self.changes, parents=self.parents)


def with_changes(changes: Changes, **more: Json) -> Json:
    """A value that names contents. `changes` comes first, which lets `verify` tell such a snapshot by its start."""
    return {"changes": dict(sorted(changes.items())), **more}


def read_changes(stored: Json) -> Changes:
    """The changes in a value from `with_changes`."""
    return {
        path: (FileEntry(*before) if before else None, FileEntry(*after) if after else None)
        for path, (before, after) in stored["changes"].items()
    }


def names_contents(kind: str, format: str) -> bool:
    """Whether the result of a call of that kind and format is a value from `with_changes`."""
    return kind == "files" or format == FILES_FORMAT


def output_in(result: Json, format: str) -> Json:
    """What a call gave, without its changes to files."""
    return result["output"] if result and format == FILES_FORMAT else result


def contents_of(changes: Changes) -> set[str]:
    """The snapshots that they name."""
    return {entry.content for pair in changes.values() for entry in pair if entry and entry.content}


def combined(steps: Iterable[Changes]) -> Changes:
    """What changes that follow each other come to."""
    total: dict[str, tuple[FileEntry | None, FileEntry | None]] = {}
    for step in steps:
        for path, (before, after) in step.items():
            total[path] = (total[path][0] if path in total else before, after)
    return {path: pair for path, pair in total.items() if pair[0] != pair[1]}


def undone(changes: Changes) -> Changes:
    """The changes that take them back."""
    return {path: (after, before) for path, (before, after) in changes.items()}


def changed_tree(tree: Tree, changes: Changes) -> Tree:
    """The tree after those changes."""
    after = {**tree, **{path: pair[1] for path, pair in changes.items()}}
    return {path: entry for path, entry in after.items() if entry}


def difference(before: Tree, after: Tree) -> Changes:
    """The changes that lead from one tree to the other."""
    paths = {path for path, _ in before.items() ^ after.items()}
    return {path: (before.get(path), after.get(path)) for path in sorted(paths)}


def without_folders(changes: Changes) -> Changes:
    """The changes as git sees them, which knows no empty folder."""

    def file(entry: FileEntry | None) -> FileEntry | None:
        return entry if entry and entry.mode != "folder" else None

    return {path: pair for path, both in changes.items() if any(pair := (file(both[0]), file(both[1])))}


def is_reserved(name: str) -> bool:
    """Whether a file or folder of that name is never recorded or written, wherever it stands."""
    return bool(_RESERVED_NAME.fullmatch(name))

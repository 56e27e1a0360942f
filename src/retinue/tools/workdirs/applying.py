"""Makes a run's changes in the user's own folder."""

import os
from collections.abc import Mapping
from pathlib import Path, PurePosixPath

from retinue.storage.digests import Digester
from retinue.tools.workdirs.folder import ConfinedFolder
from retinue.types.errors import Conflict, RetinueError
from retinue.types.files import Changes, FileEntry
from retinue.types.wording import listed


def pending_changes(root: Path, changes: Changes, digester: Digester) -> Changes:
    """Those that the folder does not have yet. Raises `Conflict` if any path has changed in another way."""
    if not os.path.isdir(root):
        raise RetinueError(f"{root} is not a folder here. Name the folder to change with --to.")
    deleted = {path for path, (_, after) in changes.items() if after is None}
    pending, in_the_way = {}, set()
    try:
        with ConfinedFolder(root, digester) as folder:

            def at(path: str) -> FileEntry | None:
                return found[0] if (found := folder.read(path)) else None

            for path, (before, after) in sorted(changes.items()):
                if (now := at(path)) == FileEntry("folder") and (after is None or _will_be_gone(root, path, deleted)):
                    now = None
                if now == after:
                    continue
                pending[path] = (before, after)
                above = [str(parent) for parent in PurePosixPath(path).parents[:-1] if str(parent) not in deleted]
                in_the_way |= {parent for parent in above if at(parent) not in (None, FileEntry("folder"))}
                in_the_way |= {path} if now != before else set()
    except OSError as error:
        raise RetinueError(f"{root} cannot be read: {error}") from None
    if in_the_way:
        raise Conflict(
            f"Nothing was applied, because {listed(in_the_way)} changed in {root} after the run had read it. "
            "Run the team on today's files with `retinue rerun RUN --refresh`, or merge with "
            "`retinue patch RUN | git apply --3way`."
        )
    return pending


def _will_be_gone(root: Path, path: str, deleted: set[str]) -> bool:
    """Whether the changes delete all that is in that folder, which then goes too."""
    inside = [one for one in (root / path).rglob("*") if one.is_symlink() or not one.is_dir() or not any(one.iterdir())]
    return bool(inside) and all(str(one.relative_to(root)) in deleted for one in inside)


def apply_changes(root: Path, changes: Changes, contents: Mapping[str, bytes]) -> None:
    """Each file is replaced in one step. So after a failure, applying again makes the rest."""
    try:
        with ConfinedFolder(root) as folder:
            folder.change(changes, contents.__getitem__)
    except OSError as error:
        raise RetinueError(f"Not all changes were made in {root}: {error}. Put that right, and apply again.") from None

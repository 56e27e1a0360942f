"""Merges the changes that tasks made side by side."""

import asyncio
from collections.abc import Iterable, Sequence
from pathlib import PurePosixPath

from retinue.storage.store import Reader
from retinue.storage.versions import ancestors, changes_between, read_version, store_version
from retinue.types.errors import RetinueError
from retinue.types.files import (
    Changes,
    Version,
    changed_tree,
    combined,
    contents_of,
    difference,
    undone,
    without_folders,
)
from retinue.types.wording import listed


class MergeConflict(RetinueError):
    """Two sides changed the same lines, or one removed what the other changed."""

    def __init__(self, paths: Iterable[str], more: str = "") -> None:
        self.paths = sorted(paths)
        super().__init__(f"The changes conflict in {listed(self.paths)}.{more}")


async def merge_changes(reader: Reader, run_id: str, ours: Changes, theirs: Changes) -> Changes:
    """Both start from the same files. Gives what to change after `ours`, in order to have `theirs` too."""
    our_files, their_files = without_folders(ours), without_folders(theirs)
    base = changed_tree({}, {**undone(our_files), **undone(their_files)})
    our_tree = changed_tree(base, our_files)
    if contested := _contested(our_files, their_files):
        from retinue.storage.git import git_objects  # only now, since most merges need no look at any content

        sides = [{path: side[path] for path in contested & side.keys()} for side in (our_files, their_files)]
        small_base = {path: base[path] for path in contested & base.keys()}
        trees = [changed_tree(small_base, side) for side in sides]
        contents = contents_of(sides[0]) | contents_of(sides[1])
        digester = reader.keyring.digester_of(min(contents))
        async with git_objects(reader, contents) as objects:
            merged, made, conflicts = await asyncio.to_thread(objects.merge, small_base, trees[0], trees[1], digester)
        if conflicts:
            raise MergeConflict(conflicts)
        await reader.store_snapshots(run_id, made)
        their_files = {path: their_files[path] for path in their_files.keys() - contested}
        their_files |= difference(trees[0], merged)
    files = changed_tree(our_tree, their_files)
    if clashes := _folders_above(files) & files.keys():
        raise MergeConflict(clashes)
    # Empty folders cannot conflict, and give way to a file.
    taken = {path: pair[1] for path, pair in theirs.items() if path not in files and path not in our_tree}
    taken = {path: entry for path, entry in taken.items() if not entry or entry.mode == "folder"}
    taken = {path: entry for path, entry in taken.items() if files.keys().isdisjoint(_folders_above([path]))}
    taken |= {path: pair[1] for path, pair in difference(our_tree, files).items()}
    now = {path: pair[0] for path, pair in theirs.items()} | {path: pair[1] for path, pair in ours.items()}
    return {path: (now.get(path), entry) for path, entry in taken.items() if now.get(path) != entry}


def _contested(ours: Changes, theirs: Changes) -> set[str]:
    """The paths that git must look at. Where one of them was deleted, any new file may be its new name."""
    paths = {path for path in ours.keys() & theirs.keys() if ours[path] != theirs[path]}
    for side in (ours, theirs):
        if any(path in side and side[path][1] is None for path in paths):
            paths |= {path for path, (before, _) in side.items() if before is None}
    return paths


def _folders_above(paths: Iterable[str]) -> set[str]:
    return {str(folder) for path in paths for folder in PurePosixPath(path).parents}


async def merge_versions(reader: Reader, run_id: str, names: Iterable[str]) -> str:
    """The version that has the changes of them all, whatever their order. Raises `MergeConflict`."""
    first, *others = heads = await _newest(reader, names)
    if not others:
        return first
    changes: Changes = {}
    history = await ancestors(reader, [first])
    for other in others:
        theirs = await ancestors(reader, [other])
        base = await merge_versions(reader, run_id, history & theirs)
        ours = combined([await changes_between(reader, base, first), changes])
        added = await merge_changes(reader, run_id, ours, await changes_between(reader, base, other))
        changes, history = combined([changes, added]), history | theirs
    return await store_version(reader, run_id, Version(changes, tuple(heads)), reader.keyring.digester_of(first))


async def _newest(reader: Reader, names: Iterable[str]) -> Sequence[str]:
    """Those that none of the others came from."""
    given = set(names)
    parents = [parent for name in given for parent in (await read_version(reader, name)).parents]
    return sorted(given - await ancestors(reader, parents))

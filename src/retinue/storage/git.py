"""Patches and line-by-line merges, which libgit2 makes in a repository of our own. It never opens anyone else's."""

import asyncio
import tempfile
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from contextlib import asynccontextmanager
from pathlib import Path

import pygit2
from pygit2.enums import DeltaStatus, DiffOption, FileMode

from retinue.storage.digests import Digester
from retinue.storage.store import Reader
from retinue.storage.versions import content_batches
from retinue.types.files import Changes, FileEntry, Mode, Tree, changed_tree, undone, without_folders

_GIT_MODES: dict[Mode, FileMode] = {
    "file": FileMode.BLOB,
    "executable": FileMode.BLOB_EXECUTABLE,
    "link": FileMode.LINK,
}
_MODES = {git_mode: mode for mode, git_mode in _GIT_MODES.items()}


class GitObjects:
    """A bare repository that holds some of the record's contents. Its methods block."""

    def __init__(self, folder: Path) -> None:
        self._repository = pygit2.init_repository(folder, bare=True, initial_head="main")
        for setting in ("diff.noprefix", "diff.mnemonicprefix"):  # the user's own would change a patch's paths
            self._repository.config[setting] = False
        self._blobs: dict[str, pygit2.Oid] = {}

    def add(self, contents: Mapping[str, bytes], convert: Callable[[bytes], bytes] = bytes) -> None:
        """Takes contents in, by their digests."""
        self._blobs |= {name: self._repository.create_blob(convert(body)) for name, body in contents.items()}

    def _tree(self, tree: Tree) -> pygit2.Tree:
        index = pygit2.Index()
        for path, entry in sorted(tree.items()):
            if entry.mode != "folder":
                index.add(pygit2.IndexEntry(path, self._blobs[entry.content], _GIT_MODES[entry.mode]))
        return self._repository[index.write_tree(self._repository)].peel(pygit2.Tree)

    def patches(self, changes: Changes, *, binary: bool) -> list[pygit2.Patch]:
        """One for each file. With `binary`, that of a binary file holds its bytes."""
        files = without_folders(changes)
        before, after = self._tree(changed_tree({}, undone(files))), self._tree(changed_tree({}, files))
        diff = before.diff_to_tree(after, DiffOption.SHOW_BINARY if binary else DiffOption.NORMAL)
        diff.find_similar(pygit2.enums.DiffFind.FIND_RENAMES)
        # A file that becomes a link has two patches, and `git apply` takes them only in this order.
        return sorted(
            filter(None, diff), key=lambda one: (one.delta.new_file.path, one.delta.status != DeltaStatus.DELETED)
        )

    def merge(
        self, base: Tree, ours: Tree, theirs: Tree, digester: Digester
    ) -> tuple[Tree, dict[str, bytes], set[str]]:
        """Gives the merged files, the contents that the merge has made, and the paths that conflict."""
        index = self._repository.merge_trees(self._tree(base), self._tree(ours), self._tree(theirs))
        if index.conflicts is not None:
            return {}, {}, {side.path for sides in index.conflicts for side in sides if side}
        known, merged, made = {blob: name for name, blob in self._blobs.items()}, {}, {}
        for entry in index:
            if entry.id not in known:
                body = self._repository[entry.id].read_raw()
                known[entry.id] = digester.digest(body)
                made[known[entry.id]] = body
            merged[str(entry.path)] = FileEntry(_MODES[entry.mode], known[entry.id])
        return merged, made, set()

    def commit(self, tree: Tree, message: str) -> None:
        """Makes it the `.git` of a folder with those files, in one commit that is the same on every worker."""
        author, root = pygit2.Signature("Retinue", "retinue@localhost", 0, 0), self._tree(tree)
        self._repository.create_commit("HEAD", author, author, message, root.id, [])
        index = pygit2.Index(str(Path(self._repository.path, "index")))
        index.read_tree(root)
        index.write()
        self._repository.config["core.bare"] = False
        self._repository.config["diff.autoRefreshIndex"] = True


def line_before(old: bytes, new: bytes, number: int) -> int | None:
    """The number that a line of `new` had in `old`, or None if it was not there."""
    shift = 0
    for hunk in pygit2.Patch.create_from(old, new, flag=DiffOption.FORCE_TEXT, context_lines=0).hunks:
        first = hunk.new_start + (not hunk.new_lines)  # a hunk that only deletes names the line before it
        if number < first:
            break
        if number < first + hunk.new_lines:
            return None
        shift += hunk.old_lines - hunk.new_lines
    return number + shift


@asynccontextmanager
async def git_objects(
    reader: Reader, contents: Iterable[str], convert: Callable[[bytes], bytes] = bytes
) -> AsyncIterator[GitObjects]:
    """A temporary repository with those of the record's contents, as `convert` gives them."""
    with tempfile.TemporaryDirectory(prefix="retinue-git-") as folder:
        objects = GitObjects(Path(folder))
        async for batch in content_batches(reader, contents):
            await asyncio.to_thread(objects.add, batch, convert)
        yield objects

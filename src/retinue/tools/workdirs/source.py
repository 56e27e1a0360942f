"""A worker's copy of a frozen source, from which its tasks' directories are made."""

import asyncio
import os
import time
from functools import partial
from pathlib import Path

from retinue.storage.store import Reader
from retinue.storage.versions import content_batches, tree_of
from retinue.tools.threads import in_thread
from retinue.tools.workdirs.folder import ConfinedFolder, remove_folder
from retinue.types.files import Tree


class Source:
    """It is read from Postgres once, however many tasks start from it."""

    def __init__(self, folder: Path, version: str) -> None:
        self.folder = folder
        self.used_at = time.monotonic()
        self._version = version
        self._tree: Tree | None = None
        self._has_git_folder = False
        self._lock = asyncio.Lock()

    async def _fetch(self, reader: Reader) -> Tree:
        async with self._lock:
            if self._tree is None:
                tree = await tree_of(reader, self._version)
                (self.folder / "contents").mkdir(parents=True, exist_ok=True)
                async for batch in content_batches(reader, _contents(tree)):
                    await in_thread(partial(self._keep, batch))
                self._tree = tree
            return self._tree

    def _keep(self, contents: dict[str, bytes]) -> None:
        for name, body in contents.items():
            (self.folder / "contents" / name).write_bytes(body)

    def _content(self, name: str) -> bytes:
        with open(f"{self.folder}/contents/{name}", "rb", buffering=0) as file:
            return file.readall()

    async def copy_to(self, reader: Reader, root: Path) -> tuple[Tree, dict[str, os.stat_result]]:
        """Fills an empty folder. Gives its files, and the status of each."""
        tree = await self._fetch(reader)

        def copy() -> dict[str, os.stat_result]:
            with ConfinedFolder(root) as folder:
                return {
                    path: folder.create(path, entry, self._content(entry.content) if entry.content else b"")
                    for path, entry in sorted(tree.items())
                }

        return tree, await in_thread(copy)

    async def git_folder(self, reader: Reader) -> Path:
        """A `.git` whose one commit is the source, so that `git diff` shows a command what the run has changed."""
        tree, path = await self._fetch(reader), self.folder / "git"

        def make() -> None:
            from retinue.storage.git import GitObjects

            remove_folder(path)
            objects = GitObjects(path)
            for name in _contents(tree):
                objects.add({name: self._content(name)})
            objects.commit(tree, "The files as they were when the run started\n")

        async with self._lock:
            if not self._has_git_folder:
                await in_thread(make)
                self._has_git_folder = True
        return path


def _contents(tree: Tree) -> set[str]:
    return {entry.content for entry in tree.values() if entry.content}

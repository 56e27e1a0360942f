"""Finds what has changed in a folder, and stores the new contents. It reads only files whose status has changed."""

import os
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeAlias

from pathspec import GitIgnoreSpec

from retinue.storage.digests import Digester
from retinue.storage.store import Reader
from retinue.tools.threads import in_thread
from retinue.tools.workdirs.folder import ConfinedFolder, mode_of
from retinue.types.errors import RetinueError
from retinue.types.files import MAX_BYTES, MAX_FILES, MAX_PATH_BYTES, FileEntry, Tree, changed_tree, is_reserved
from retinue.types.values import MAX_VALUE_BYTES

_Rules: TypeAlias = tuple[tuple[str, GitIgnoreSpec], ...]
"""The patterns that hold in a folder, the strongest first, each with the folder that it starts from."""

_BATCH_BYTES = 8 * 2**20
_CLOCK_TICK_NS = 20_000_000
"""A file's times advance in steps. So a file that is younger than this could change again and keep its times."""


class CannotRecord(RetinueError):
    """A folder is past a limit, or holds something that the record cannot."""


class Scanner:
    """Knows what one folder held when it was last looked at."""

    def __init__(self, root: Path, ignore: Sequence[str], digester: Digester) -> None:
        self._digester = digester
        self.root = root
        self.tree: Tree = {}
        self._ignore = _patterns(ignore)
        self._stamps: dict[str, tuple[int, ...]] = {}
        self._listings: dict[str, tuple[tuple[int, ...], list[str]]] = {}
        """The names in each folder, with the stamp that it had then. Any new or removed name changes that."""
        self._size = 0
        """At least the bytes of all files."""

    def note_filled(self, tree: Tree, statuses: dict[str, os.stat_result]) -> None:
        """Notes that the folder has just been given those files."""
        self.tree, self._size = tree, sum(status.st_size for status in statuses.values())
        self._remember(statuses, time.time_ns())

    def note_written(self, tree: Tree, paths: Iterable[str]) -> None:
        """Like `note_filled`, if only those paths have been written. The next scan reads them."""
        self.tree, self._size = tree, MAX_BYTES
        for path in paths:
            self._stamps.pop(path, None)

    async def scan(self, reader: Reader, run_id: str) -> Tree:
        """Gives the folder's files, once their contents are stored."""
        began = time.time_ns()
        found = await in_thread(self._walk)
        self.tree = await self._store(reader, run_id, found)
        self._remember(found, began)
        return self.tree

    async def scan_file(self, reader: Reader, run_id: str, path: str) -> Tree:
        """Like `scan`, if only that file has been written. It is recorded even if it is ignored."""
        status = os.lstat(self.root / path)
        _check_file(path, status.st_size)
        if len(self.tree) + (path not in self.tree) > MAX_FILES or self._size + status.st_size > MAX_BYTES:
            await in_thread(self._walk)  # which raises if the directory is too large
        self._size += status.st_size
        self._stamps.pop(path, None)
        no_longer_empty = dict.fromkeys(_with_folders([path]), (None, None))
        self.tree = {**changed_tree(self.tree, no_longer_empty), **await self._store(reader, run_id, {path: status})}
        return self.tree

    async def _store(self, reader: Reader, run_id: str, found: dict[str, os.stat_result]) -> Tree:
        tree: dict[str, FileEntry] = {}
        batches = self._read(found, tree)
        while bodies := await in_thread(lambda: next(batches, None)):
            await reader.store_snapshots(run_id, bodies)
        return tree

    def _remember(self, found: dict[str, os.stat_result], began: int) -> None:
        settled = began - _CLOCK_TICK_NS
        self._stamps = {path: _stamp(status) for path, status in found.items() if status.st_ctime_ns < settled}

    def _read(self, found: dict[str, os.stat_result], tree: dict[str, FileEntry]) -> Iterator[dict[str, bytes]]:
        """Fills `tree`, and yields the contents that are new."""
        bodies, size = {}, 0
        with ConfinedFolder(self.root, self._digester) as folder:
            for path, status in found.items():
                if path in self.tree and self._stamps.get(path) == _stamp(status):
                    tree[path] = self.tree[path]
                    continue
                try:
                    read = folder.read(path)
                except OSError as error:
                    raise CannotRecord(f"{path} cannot be read: {error.strerror}.") from None
                if read:
                    tree[path], body = read
                    _check_file(path, len(body))
                    if tree[path].content and tree[path] != self.tree.get(path):
                        bodies[tree[path].content], size = body, size + len(body)
                if size >= _BATCH_BYTES:
                    yield bodies
                    bodies, size = {}, 0
        if bodies:
            yield bodies

    def _walk(self) -> dict[str, os.stat_result]:
        """The status of each file, link and empty folder. As in git, what is on record already is never ignored."""
        tracked, size = _with_folders(list(self.tree)), 0
        found: dict[str, os.stat_result] = {}
        pending: list[tuple[str, _Rules, bool]] = [("", (), False)]
        folders, settled = 0, time.time_ns() - _CLOCK_TICK_NS
        with ConfinedFolder(self.root) as root:
            while pending:
                folder, rules, is_ignored = pending.pop()
                prefix, is_empty = f"{folder}/" if folder else "", True
                entries = self._entries(root, folder, found.get(folder), settled)
                if ".gitignore" in entries and (own := root.read(f"{prefix}.gitignore")) and own[0].mode != "link":
                    rules = ((prefix, _patterns(own[1].decode("utf-8-sig", "replace").splitlines())), *rules)
                for name, status in entries.items():
                    path, mode = prefix + name, mode_of(status)
                    if mode != "folder" and mode and path in self.tree:
                        found[path], size, is_empty = status, size + status.st_size, False
                    elif mode and (path in tracked or not is_reserved(name)):
                        left_out = is_ignored or self._is_ignored(path + "/" * (mode == "folder"), rules)
                        if left_out and path not in tracked:
                            continue
                        _check_file(path, status.st_size)
                        is_empty = False
                        if mode == "folder":
                            found[path], folders = status, folders + 1
                            pending.append((path, rules, left_out))
                        else:
                            found[path], size = status, size + status.st_size
                if folder and (is_ignored or not is_empty):
                    del found[folder]
                if len(found) > 2 * MAX_FILES or folders > 2 * MAX_FILES:  # enough to say where they are
                    break
        if pending or len(found) > MAX_FILES or size > MAX_BYTES:
            raise CannotRecord(_too_large(found, by_size=size > MAX_BYTES))
        self._size = size
        return found

    def _entries(
        self, root: ConfinedFolder, folder: str, status: os.stat_result | None, settled: int
    ) -> dict[str, os.stat_result]:
        stamp, names = self._listings.get(folder, (None, []))
        if status and stamp == _stamp(status):
            top = root.descriptor("")
            try:
                return {name: os.lstat(f"{folder}/{name}", dir_fd=top) for name in names}
            except OSError:  # a program that is still running has changed it
                pass
        entries = _list(root, folder)
        if status and status.st_ctime_ns < settled:
            self._listings[folder] = (_stamp(status), list(entries))
        return entries

    def _is_ignored(self, path: str, rules: _Rules) -> bool:
        for prefix, patterns in (("", self._ignore), *rules):
            if (verdict := patterns.check_file(path.removeprefix(prefix)).include) is not None:
                return verdict
        return False


def _list(root: ConfinedFolder, folder: str) -> dict[str, os.stat_result]:
    entries = {}
    try:
        with suppress(FileNotFoundError, NotADirectoryError), os.scandir(root.descriptor(folder)) as listing:
            for entry in listing:
                try:  # noqa: SIM105 - `suppress` would add a third to the time of a scan
                    entries[entry.name] = entry.stat(follow_symlinks=False)
                except FileNotFoundError:  # a program that is still running has removed it
                    pass
    except OSError as error:
        raise CannotRecord(f"The folder {folder or '.'} cannot be read: {error.strerror}.") from None
    return entries


def _patterns(lines: Sequence[str]) -> GitIgnoreSpec:
    """Like git, this passes over a line that is no pattern."""
    valid: list[Any] = []
    for line in lines:
        with suppress(ValueError):
            valid += GitIgnoreSpec.from_lines([line]).patterns
    return GitIgnoreSpec(valid)


def _with_folders(paths: Sequence[str]) -> set[str]:
    found = set(paths)
    for path in paths:
        while (path := path.rpartition("/")[0]) and path not in found:
            found.add(path)
    return found


def _stamp(status: os.stat_result) -> tuple[int, ...]:
    """No program can set `st_ctime`, and any write moves it."""
    return status.st_ctime_ns, status.st_size, status.st_mode, status.st_ino


def _check_file(path: str, size: int) -> None:
    try:
        length = len(path.encode())
    except UnicodeEncodeError:
        raise CannotRecord(f"The name {os.fsencode(path)!r} is not UTF-8. Rename it, or ignore it.") from None
    if length > MAX_PATH_BYTES:
        raise CannotRecord(f"The path {path[:100]}... is longer than {MAX_PATH_BYTES:,} bytes.")
    if size > MAX_VALUE_BYTES:
        raise CannotRecord(
            f"{path} has {size / 2**20:,.0f} MiB, and a file may have {MAX_VALUE_BYTES // 2**20}. "
            "Name it in .gitignore, or in the workdir's `ignore`."
        )


def _too_large(found: dict[str, os.stat_result], *, by_size: bool) -> str:
    totals: Counter[str] = Counter()
    for path, status in found.items():
        totals[path.split("/")[0]] += status.st_size if by_size else 1
    largest = ", ".join(
        f"{path} ({total / 2**20:,.0f} MiB)" if by_size else f"{path} ({total:,})"
        for path, total in totals.most_common(5)
    )
    limit = f"{MAX_BYTES // 2**20:,} MiB" if by_size else f"{MAX_FILES:,} files"
    return (
        f"A working directory may have {limit}, and this has more. The largest paths: {largest}. "
        "Name what can be built again in .gitignore, or in the workdir's `ignore`."
    )

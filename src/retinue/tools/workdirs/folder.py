"""Reads and writes below a folder without ever following a link, so that no path can lead out of it.

Each step of a path is opened relative to the one before. That holds even while a program is changing the folder.
"""

import errno
import os
import secrets
import stat
import subprocess
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Self

from retinue.storage.digests import UNKEYED, Digester
from retinue.types.errors import RetinueError
from retinue.types.files import Changes, FileEntry, Mode, is_reserved
from retinue.types.values import MAX_VALUE_BYTES

_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


def mode_of(status: os.stat_result) -> Mode | None:
    """None for what cannot be recorded, such as a socket."""
    if stat.S_ISREG(status.st_mode):
        return "executable" if status.st_mode & stat.S_IXUSR else "file"
    return "link" if stat.S_ISLNK(status.st_mode) else "folder" if stat.S_ISDIR(status.st_mode) else None


def remove_folder(path: Path) -> None:
    """Unlike `shutil.rmtree`, these programs cope with any depth, and with folders that were made read-only."""
    subprocess.run(
        ["/bin/sh", "-c", 'nice rm -rf "$0" || { chmod -R u+rwx "$0"; rm -rf "$0"; }', path], capture_output=True
    )


class ConfinedFolder:
    """Use it in a `with` block. Paths are relative, with `/` between their parts."""

    def __init__(self, root: Path, digester: Digester = UNKEYED) -> None:
        """`digester` makes the digests that `read` gives."""
        self._digester = digester
        self._open = [("", os.open(root, os.O_RDONLY | os.O_DIRECTORY))]
        """The folders on the way to the last path, each with its descriptor. Sorted paths share most of them."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._close_below(0)

    def _close_below(self, depth: int) -> None:
        while len(self._open) > depth:
            os.close(self._open.pop()[1])

    def descriptor(self, folder: str, *, create: bool = False) -> int:
        """That of a folder, valid until the next call. Raises `OSError` if a link or a file is on the way."""
        names = folder.split("/") if folder else []
        for depth, name in enumerate(names, 1):
            if depth >= len(self._open) or self._open[depth][0] != name:
                self._close_below(depth)
                if create:
                    with suppress(FileExistsError):
                        os.mkdir(_checked(name), dir_fd=self._open[-1][1])
                self._open.append((name, os.open(_checked(name), _FOLDER, dir_fd=self._open[-1][1])))
        return self._open[len(names)][1]

    def _parent(self, path: str, *, create: bool = False) -> tuple[int, str]:
        folder, slash, name = path.rpartition("/")
        return self.descriptor(folder or slash, create=create), _checked(name)

    def read(self, path: str) -> tuple[FileEntry, bytes] | None:
        """What is at a path, with its content. None if nothing is, or nothing that can be recorded."""
        try:
            parent, name = self._parent(path)
            mode = mode_of(os.stat(name, dir_fd=parent, follow_symlinks=False))
            if mode is None or mode == "folder":
                return mode and (FileEntry(mode), b"")
            if mode == "link":
                body = os.fsencode(os.readlink(name, dir_fd=parent))
            else:
                with open(os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=parent), "rb") as file:
                    body = file.read(min(os.fstat(file.fileno()).st_size, MAX_VALUE_BYTES + 1)) or b""
        except OSError as error:
            if error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP):
                return None
            raise
        return FileEntry(mode, self._digester.digest(body)), body

    def create(self, path: str, entry: FileEntry, body: bytes) -> os.stat_result:
        """Makes something at a path where nothing is, and gives its status."""
        parent, name = self._parent(path, create=True)
        _create(parent, name, entry.mode, body)
        return os.lstat(name, dir_fd=parent)

    def _replace(self, path: str, entry: FileEntry, body: bytes) -> None:
        """In one step, and keeping a file's permissions."""
        parent, name = self._parent(path, create=True)
        if entry.mode == "folder":
            self.descriptor(path, create=True)
            return
        draft = f".retinue-{secrets.token_hex(8)}"
        try:
            _create(parent, draft, entry.mode, body)
            with suppress(FileNotFoundError):
                before = os.stat(name, dir_fd=parent, follow_symlinks=False).st_mode
                if stat.S_ISREG(before) and entry.mode != "link":
                    executable = (before & 0o444) >> 2 if entry.mode == "executable" else 0
                    os.chmod(draft, before & 0o666 | executable, dir_fd=parent)
            os.replace(draft, name, src_dir_fd=parent, dst_dir_fd=parent)
        finally:
            with suppress(FileNotFoundError):
                os.unlink(draft, dir_fd=parent)

    def _remove(self, path: str, mode: Mode) -> None:
        """Also removes the folders that this leaves empty."""
        if mode != "folder":
            with suppress(FileNotFoundError):
                parent, name = self._parent(path)
                os.unlink(name, dir_fd=parent)
            path = path.rpartition("/")[0]
        with suppress(OSError):  # the first folder that is not empty
            while path:
                parent, name = self._parent(path)
                self._close_below(path.count("/") + 1)
                os.rmdir(name, dir_fd=parent)
                path = path.rpartition("/")[0]

    def change(self, changes: Changes, content: Callable[[str], bytes]) -> None:
        """Makes the changes. `content` gives the bytes for a digest."""
        for path, (before, after) in sorted(changes.items(), reverse=True):
            if before and (after is None or "folder" in (before.mode, after.mode)):
                self._remove(path, before.mode)
        for path, (_, after) in sorted(changes.items()):
            if after:
                self._replace(path, after, content(after.content) if after.content else b"")


def _checked(name: str) -> str:
    if is_reserved(name) or "\0" in name:  # as in a forged export
        raise RetinueError(f"A path in the record has the part {name!r}, which is never read or written.")
    return name


def _create(parent: int, name: str, mode: Mode, body: bytes) -> None:
    if mode == "folder":
        os.mkdir(name, dir_fd=parent)
    elif mode == "link":
        os.symlink(os.fsdecode(body), name, dir_fd=parent)
    else:
        flags, permissions = os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o777 if mode == "executable" else 0o666
        descriptor, rest = os.open(name, flags, permissions, dir_fd=parent), memoryview(body)
        try:
            while rest:  # a file object would make three more system calls
                rest = rest[os.write(descriptor, rest) :]
        finally:
            os.close(descriptor)

"""Where an export is: in a file on disk, or in an object store. Either way it appears whole, or not at all."""

import os
import re
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import IO, TYPE_CHECKING

from filelock import FileLock, Timeout

from retinue.types.config import check_location
from retinue.types.errors import Conflict, RetinueError

if TYPE_CHECKING:
    from obstore.store import ObjectStore

_DRAFT_SUFFIX = ".part"
_PART_BYTES = 8 * 2**20
"""An object travels in parts of this size, since each request has 30 seconds."""
_RETRY_SECONDS = 20


@contextmanager
def file_errors(action: str, path: object) -> Iterator[None]:
    """Turns an `OSError` into a `RetinueError`. Inside a transaction it would be mistaken for a lost connection."""
    try:
        yield
    except OSError as error:
        raise RetinueError(f"Cannot {action} {path}: {error.strerror or error}.") from None


class Location(ABC):
    """A file or a folder. `str` gives its path or its URL. Its methods block."""

    @abstractmethod
    def child(self, name: str) -> "Location":
        """The file of that name in this folder."""

    @abstractmethod
    def export_target(self, default_name: str) -> "Location":
        """The file that `export` is to write: this, or if this is a folder the file of that name in it."""

    @abstractmethod
    def exists(self) -> bool:
        """Whether the file is there."""

    @abstractmethod
    def open(self) -> IO[bytes]:
        """Opens the file, to be read as often as needed."""

    @abstractmethod
    def draft(self) -> AbstractContextManager[IO[bytes]]:
        """A new file that only its owner can read, and that is gone afterwards unless it was published."""

    @abstractmethod
    def publish(self, draft: IO[bytes]) -> None:
        """Makes a draft this file, durably and in one step."""

    @abstractmethod
    def delete(self) -> None:
        """Deletes the file."""

    def prepare_archive(self) -> AbstractContextManager[None]:
        """Makes this folder ready to be archived to, for as long as the block lasts."""
        return nullcontext()


def locate(given: str | os.PathLike[str], base: Path | None = None) -> Location:
    """The location that a path or a URL names. A relative path starts at `base`, if there is one."""
    try:
        text = check_location(os.fspath(given))
    except ValueError as error:
        raise RetinueError(f"{error}.") from None
    if found := re.fullmatch(r"(\w+)://([^/]+)/?(.*)", text):
        return _InObjectStore(f"{found[1].lower()}://{found[2]}", found[3])
    return _OnDisk((base / text).resolve() if base else Path(text), text.endswith("/"))


@dataclass(frozen=True)
class _OnDisk(Location):
    path: Path
    ends_in_slash: bool = False

    def __str__(self) -> str:
        return str(self.path)

    def child(self, name: str) -> Location:
        return _OnDisk(self.path / name)

    def export_target(self, default_name: str) -> Location:
        with file_errors("write", self):
            if self.ends_in_slash:
                self.path.mkdir(parents=True, exist_ok=True)
            path = self.path / default_name if self.path.is_dir() else self.path
            if path.exists() and not path.is_file():
                raise RetinueError(f"{path} is not an ordinary file. Give the name of a file or a folder.")
        return _OnDisk(path)

    def exists(self) -> bool:
        with file_errors("read", self):
            return self.path.exists()

    def open(self) -> IO[bytes]:
        with file_errors("read", self):
            return self.path.open("rb")

    @contextmanager
    def draft(self) -> Iterator[IO[bytes]]:
        with file_errors("write to", self.path.parent):
            descriptor, name = tempfile.mkstemp(_DRAFT_SUFFIX, ".retinue-", self.path.parent)
            os.close(descriptor)
            file = Path(name).open("wb", 2**20)  # noqa: SIM115
        try:
            yield file
        finally:
            _discard(file)
            Path(name).unlink(missing_ok=True)

    def publish(self, draft: IO[bytes]) -> None:
        with file_errors("write", self):
            os.fsync(draft.fileno())
            Path(draft.name).replace(self.path)
            folder = os.open(self.path.parent, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)

    def delete(self) -> None:
        with file_errors("delete", self):
            self.path.unlink(missing_ok=True)

    @contextmanager
    def prepare_archive(self) -> Iterator[None]:
        """Creates the folder, keeps other processes from archiving to it, and deletes drafts that a killed one left."""
        lock = FileLock(self.path / ".lock", timeout=0)
        with file_errors("write to", self):
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            try:
                lock.acquire()
            except Timeout:
                raise Conflict(f"Another process is archiving to {self}. Wait for it to end.") from None
            for draft in self.path.glob(f".retinue-*{_DRAFT_SUFFIX}"):
                draft.unlink()
        try:
            yield
        finally:
            lock.release()


@dataclass(frozen=True)
class _InObjectStore(Location):
    """Its copies on disk are temporary files with no name, so a killed process leaves no content behind."""

    bucket: str
    """With its scheme."""
    key: str

    def __str__(self) -> str:
        return f"{self.bucket}/{self.key}"

    @contextmanager
    def _store(self, action: str) -> Iterator["ObjectStore"]:
        from obstore.exceptions import BaseError
        from obstore.store import from_url

        try:
            with file_errors(action, self):
                yield from_url(self.bucket, retry_config={"retry_timeout": timedelta(seconds=_RETRY_SECONDS)})
        except (BaseError, ValueError) as error:
            raise RetinueError(f"Cannot {action} {self}: {_reason(str(error))}") from None

    def child(self, name: str) -> Location:
        return _InObjectStore(self.bucket, f"{self.key.rstrip('/')}/{name}".lstrip("/"))

    def export_target(self, default_name: str) -> Location:
        # An object store has no folders to look for.
        return self if self.key.lower().endswith(".jsonl") else self.child(default_name)

    def exists(self) -> bool:
        with self._store("reach") as store, suppress(FileNotFoundError):
            return bool(store.head(self.key))
        return False

    def open(self) -> IO[bytes]:
        if not self.key or self.key.endswith("/"):
            raise RetinueError(f"{self} names no file. Give the whole URL of an export, as `archive` printed it.")
        with self._store("read") as store:
            try:
                size = store.head(self.key)["size"]
            except FileNotFoundError:
                raise RetinueError(f"Cannot read {self}. There is no such object, or no such bucket.") from None
            file = tempfile.TemporaryFile()  # noqa: SIM115
            for start in range(0, size, _PART_BYTES):
                file.write(store.get_range(self.key, start=start, end=min(start + _PART_BYTES, size)))
            file.seek(0)
            return file

    @contextmanager
    def draft(self) -> Iterator[IO[bytes]]:
        with file_errors("write to", "the temporary folder"):
            file = tempfile.TemporaryFile()  # noqa: SIM115
        try:
            yield file
        finally:
            _discard(file)

    def publish(self, draft: IO[bytes]) -> None:
        with self._store("write") as store:
            draft.seek(0)
            store.put(self.key, draft, chunk_size=_PART_BYTES, max_concurrency=2)

    def delete(self) -> None:
        with self._store("delete") as store, suppress(FileNotFoundError):
            store.delete(self.key)


def _reason(error: str) -> str:
    """The store's own code and message, if it answered. The library's text also has all of its internal state."""
    if answer := re.search(r"<Code>(.*?)</Code>\s*<Message>(.*?)</Message>", error, re.DOTALL):
        return f"{answer[1]}: {answer[2][:300]}"
    if "BadScheme" in error:
        return "its endpoint is not encrypted. Use https, or set AWS_ALLOW_HTTP=true."
    return " ".join(error.partition("Debug source:")[0].split())[:500]


def _discard(draft: IO[bytes]) -> None:
    with suppress(OSError):  # closing fails on a full disk, which the write has already reported
        draft.close()

"""All working directories of one worker process, and their removal."""

import os
import secrets
import time
from pathlib import Path

from filelock import FileLock, Timeout

from retinue.embedded import programs
from retinue.journal.context import TaskContext
from retinue.settings import Settings
from retinue.storage import queries
from retinue.storage.store import Reader
from retinue.tools.threads import THREADS, in_thread
from retinue.tools.workdirs.directory import Directory
from retinue.tools.workdirs.folder import remove_folder
from retinue.tools.workdirs.sandbox import Sandbox
from retinue.tools.workdirs.source import Source
from retinue.types.status import OPEN

_SOURCE_SECONDS = 60
"""How long a source is kept after the last task that used it."""


class Workdirs:
    """They are in a folder of this process's own, which it holds a lock on. It is made at the first use."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        chosen = settings.variable("RETINUE_WORKDIRS")
        self._parent = Path(chosen).expanduser().resolve() if chosen else programs.cache() / "workdirs"
        self._folder = self._parent / f"worker-{os.getpid()}-{secrets.token_hex(4)}"
        self._lock = FileLock(f"{self._folder}.lock", thread_local=False)
        self._sandbox = Sandbox(settings, self._folder)
        self._directories: dict[str, Directory] = {}
        self._sources: dict[str, Source] = {}

    def of(self, context: TaskContext) -> Directory:
        """The task's directory. It stays while the task waits, with what `setup` has built in it."""
        task_id, options, frozen = context.task.task_id, context.run.team.workdir, context.run.options.frozen_source
        assert options and frozen
        if context.run.evaluation and context.definition.kind == "gateway" and options.network is True:
            options = options.model_copy(update={"network": "setup"})  # the program's own code could act
        if not self._lock.is_locked:
            self._parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            self._lock.acquire()
            self._folder.mkdir(mode=0o700)
        if task_id not in self._directories:
            if frozen.version not in self._sources:
                self._sources[frozen.version] = Source(self._folder / f"source-{secrets.token_hex(6)}", frozen.version)
            source, limits = self._sources[frozen.version], self._settings.config.sandbox
            self._directories[task_id] = Directory(self._folder / "tasks", source, options, self._sandbox, limits)
        return self._directories[task_id]

    async def remove_ended(self, reader: Reader) -> None:
        """Removes the directories of tasks that have ended, here or on another worker."""
        if asked := list(self._directories):
            still_open = {task.task_id for task in await queries.tasks.get(reader, asked) if task.status in OPEN}
            for task_id in asked:
                if task_id not in still_open and not self._directories[task_id].is_in_use:
                    self._directories.pop(task_id).discard()
        for directory in self._directories.values():
            directory.source.used_at = time.monotonic()
        for version, source in list(self._sources.items()):
            if time.monotonic() - source.used_at > _SOURCE_SECONDS:
                THREADS.submit(remove_folder, self._sources.pop(version).folder)

    async def remove_abandoned(self) -> None:
        """Removes what workers left that were killed."""
        for lock_file in self._parent.glob("worker-*.lock"):
            try:
                with FileLock(lock_file, timeout=0, thread_local=False):
                    await in_thread(lambda: remove_folder(lock_file.with_suffix("")))  # noqa: B023 - awaited at once
                    lock_file.unlink(missing_ok=True)
            except Timeout:
                continue

    async def close(self) -> None:
        """Removes all of this worker's."""
        if self._lock.is_locked:
            await in_thread(lambda: remove_folder(self._folder))
            Path(self._lock.lock_file).unlink(missing_ok=True)
            self._lock.release()

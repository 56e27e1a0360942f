"""One task's working directory on this worker. It is a cache: the journal says what it must hold."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

from retinue.journal.files import TaskFiles
from retinue.storage.versions import content_batches
from retinue.tools.processes import CommandResult, run_command
from retinue.tools.threads import THREADS, in_thread
from retinue.tools.workdirs.folder import ConfinedFolder, remove_folder
from retinue.tools.workdirs.limits import LimitExceeded, watch
from retinue.tools.workdirs.sandbox import Sandbox
from retinue.tools.workdirs.scanning import Scanner
from retinue.tools.workdirs.source import Source
from retinue.types.config import SandboxConfig
from retinue.types.errors import RetinueError
from retinue.types.files import Changes, Tree, difference
from retinue.types.options import WorkdirOptions
from retinue.types.wording import listed


class Directory:
    """Whatever stops halfway, the folder is thrown away, and the next use builds another from the record."""

    def __init__(
        self, parent: Path, source: Source, options: WorkdirOptions, sandbox: Sandbox, limits: SandboxConfig
    ) -> None:
        self.source, self.sandbox = source, sandbox
        self._parent, self._options, self._limits = parent, options, limits
        self._scanner: Scanner | None = None
        self._lock = asyncio.Lock()  # an attempt that was superseded may still be finishing a call

    @property
    def path(self) -> Path:
        """Where the files are, within `holding`."""
        assert self._scanner
        return self._scanner.root

    @property
    def is_in_use(self) -> bool:
        """Whether any attempt is within `holding`."""
        return self._lock.locked()

    async def is_sealed(self) -> bool:
        """Whether a command can change nothing but these files, and so is safe to run again."""
        return await self.sandbox.confines() and self._options.network is not True

    @asynccontextmanager
    async def holding(self, files: TaskFiles) -> AsyncIterator[None]:
        """Within this the folder has those files, and one user. An exception rolls back whatever happened to it."""
        async with self._lock:
            try:
                tree = await files.tree()
                try:
                    await self._bring_to(files, tree)
                except OSError:  # something that is not on record is in the way, or a folder was made read-only
                    self.discard()
                    await self._bring_to(files, tree)
                yield
            except BaseException:
                self.discard()
                raise

    def discard(self) -> None:
        """Has the folder removed, in the background."""
        if self._scanner:
            THREADS.submit(remove_folder, self._scanner.root.parent)
            self._scanner = None

    async def _bring_to(self, files: TaskFiles, tree: Tree) -> None:
        scanner = self._scanner or await self._build(files)
        if changes := difference(scanner.tree, tree):
            needed = {after.content for _, after in changes.values() if after and after.content}
            bodies = {
                name: body async for batch in content_batches(files.store, needed) for name, body in batch.items()
            }

            def change() -> None:
                with ConfinedFolder(scanner.root) as folder:
                    folder.change(changes, bodies.__getitem__)
                scanner.note_written(tree, changes)

            await in_thread(change)

    async def _build(self, files: TaskFiles) -> Scanner:
        """`setup` runs on the frozen source. So no agent can change what it does, or make it fail."""
        root = self._parent / secrets.token_hex(6) / "workspace"
        scanner = self._scanner = Scanner(root, self._options.ignore, files.digester)
        scanner.root.mkdir(parents=True)
        scanner.note_filled(*await self.source.copy_to(files.store, scanner.root))
        if setup := self._options.setup:
            try:
                done = await self.run(files, ["/bin/sh", "-ec", setup], network=bool(self._options.network))
            except LimitExceeded as error:
                raise RetinueError(f"The workdir's setup was ended. {error}") from None
            if done.exit_code:
                hint = "" if self._options.network else "\nIf it needs the network, add `network: setup`."
                said = (done.stdout[-1000:] + done.stderr[-1000:]).strip()
                raise SetupFailed(f"The workdir's setup exited with status {done.exit_code}. {said}{hint}")
            if changes := await self.changes(files):
                raise RetinueError(
                    f"The workdir's setup changed {listed(changes)}. It may only make what .gitignore or the "
                    "workdir's `ignore` names, since it runs again on every worker."
                )
        return scanner

    async def changes(self, files: TaskFiles, path: str | None = None) -> Changes:
        """What has changed since the last look, with its contents stored. With `path`, only that file has."""
        assert self._scanner
        before = self._scanner.tree
        if path:
            return difference(before, await self._scanner.scan_file(files.store, files.run_id, path))
        return difference(before, await self._scanner.scan(files.store, files.run_id))

    async def run(
        self,
        files: TaskFiles,
        argv: Sequence[str],
        *,
        stdin: bytes = b"",
        env: Mapping[str, str] | None = None,
        network: bool = False,
        launcher: Sequence[str] = (),
        keep: int | None = None,
        timeout: float | None = None,
    ) -> CommandResult:
        """Runs a command in the sandbox. Raises `LimitExceeded` if it had to be ended.

        Args:
            files: The attempt's.
            argv: The program and its arguments.
            stdin: Its input.
            env: Variables besides the sandbox's own.
            network: Gives it the network, even if the workdir's other commands have none.
            launcher: See `Sandbox.own_network`.
            keep: See `run_command`.
            timeout: See `run_command`.
        """
        path = self.path
        git_folder = await self.source.git_folder(files.store) if await self.sandbox.confines() else path
        invocation = self.sandbox.invocation(
            argv,
            path,
            self._options,
            network=network or self._options.network is True,
            git_folder=git_folder,
            env=env or {},
            keep_network_namespace=bool(launcher),
        )
        if launcher:
            invocation = self.sandbox.own_network(invocation, launcher)
        watcher = partial(watch, folder=path, limits=self._limits)
        return await run_command(
            invocation.argv, stdin, cwd=invocation.cwd, env=invocation.env, keep=keep, timeout=timeout, watch=watcher
        )


class SetupFailed(Exception):
    """The workdir's `setup` exited with an error. It may have been the network's fault, so the task is tried again."""

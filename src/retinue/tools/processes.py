"""Runs a program, and leaves none of its processes behind."""

import asyncio
import os
import signal
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

from retinue.types.errors import RetinueError, ToolError
from retinue.types.values import MAX_VALUE_BYTES

Echo: TypeAlias = Callable[[int, bytes], None]
"""Gets output as it comes, with 1 for stdout or 2 for stderr."""

GRACE_SECONDS = 2.0
_LINGER_SECONDS = 0.5

# The worker holds this script's stdin. However the worker dies, the pipe closes and the second `read` returns.
_GUARD = 'read group || exit; read _; kill -s KILL -- "-$group"'


@dataclass(frozen=True)
class CommandResult:
    """How a program ended, and what it wrote."""

    exit_code: int
    """Negative for the signal that ended it."""
    stdout: str
    stderr: str
    timed_out: bool = False


class _ProcessOutput(asyncio.SubprocessProtocol):
    """`Process.wait` also waits for the pipes, which a child left in the background would hold open for good."""

    def __init__(self, echo: Echo | None, keep: int | None) -> None:
        self._echo, self._keep = echo, keep
        self._left_out = {1: 0, 2: 0}
        self.pid: asyncio.Future[int] = asyncio.Future()
        self.streams = {1: bytearray(), 2: bytearray()}
        self.overflowed = False
        self.exited_or_overflowed = asyncio.Event()
        self._closed = asyncio.Event()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if self._echo:
            self._echo(fd, data)
        if len(self.streams[fd]) + len(data) > MAX_VALUE_BYTES:
            self.overflowed = True
            self.exited_or_overflowed.set()
        else:
            self.streams[fd] += data
            if self._keep and (excess := len(self.streams[fd]) - self._keep) > 0:
                del self.streams[fd][self._keep // 2 : self._keep // 2 + excess]
                self._left_out[fd] += excess

    def text(self, fd: int) -> str:
        stream = self.streams[fd]
        if left_out := self._left_out[fd]:
            middle = len(stream) // 2
            stream = stream[:middle] + f"\n[{left_out:,} bytes are left out]\n".encode() + stream[middle:]
        return stream.decode(errors="replace")

    def process_exited(self) -> None:
        self.exited_or_overflowed.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self._closed.set()

    async def wait_closed(self, seconds: float) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._closed.wait(), seconds)


async def run_command(
    argv: Sequence[str],
    stdin: bytes | int,
    *,
    cwd: Path,
    env: Mapping[str, str],
    echo: Echo | None = None,
    keep: int | None = None,
    timeout: float | None = None,
    watch: Callable[[int], Awaitable[None]] | None = None,
) -> CommandResult:
    """Runs a program, with `env` as its whole environment. `ToolError` means that it never started, and did nothing.

    `stdin` is its input, or a file descriptor to read it from. With `keep`, only that many bytes of each output are
    kept: the first and the last. `watch` gets the process id and runs meanwhile, and what it raises ends the program.
    """
    output = _ProcessOutput(echo, keep)
    # In a task of its own, so that a cancellation can interrupt neither its start nor its ending.
    running = asyncio.create_task(_run(argv, stdin, cwd, env, output))

    async def watch_once_started() -> None:
        await (watch(await asyncio.shield(output.pid)) if watch else asyncio.Future())

    watching = asyncio.create_task(watch_once_started())
    try:
        ended, _ = await asyncio.wait([running, watching], timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
    finally:
        watching.cancel()
        output.exited_or_overflowed.set()
        await asyncio.wait([running])
        running.exception()  # or asyncio would log it as never retrieved, after a cancellation
    exit_code = running.result()
    if watching in ended:
        watching.result()
    if output.overflowed:
        raise RetinueError(
            f"{argv[0]} wrote more than {MAX_VALUE_BYTES // 2**20} MiB and was ended. Have it write to a file instead"
        )
    return CommandResult(exit_code, output.text(1), output.text(2), timed_out=not ended)


async def _run(
    argv: Sequence[str], stdin: bytes | int, cwd: Path, env: Mapping[str, str], output: _ProcessOutput
) -> int:
    quiet = asyncio.subprocess.DEVNULL
    guard = await asyncio.create_subprocess_exec(
        "/bin/sh", "-c", _GUARD, stdin=asyncio.subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True
    )
    assert guard.stdin
    try:
        process = await _start(argv, stdin if isinstance(stdin, int) else asyncio.subprocess.PIPE, cwd, env, output)
        pipe = process.get_pipe_transport(0)
        assert pipe is None or isinstance(pipe, asyncio.WriteTransport)
        guard.stdin.write(b"%d\n" % process.get_pid())
        output.pid.set_result(process.get_pid())
        try:
            if pipe and isinstance(stdin, bytes):
                pipe.write(stdin)
                pipe.write_eof()
            await output.exited_or_overflowed.wait()
            if process.get_returncode() is not None:  # a child such as `tee` may still be passing its output on
                await output.wait_closed(_LINGER_SECONDS)
            for ending in (signal.SIGTERM, signal.SIGKILL):
                with suppress(ProcessLookupError, PermissionError):  # macOS gives the latter for a group of zombies
                    os.killpg(process.get_pid(), ending)
                await output.wait_closed(GRACE_SECONDS)
        finally:
            if pipe and pipe.get_write_buffer_size():
                pipe.abort()
            process.close()
        guard.kill()  # the group is gone, and its number may soon be another's
        exit_code = process.get_returncode()
        return -signal.SIGKILL if exit_code is None else exit_code
    finally:
        guard.stdin.close()
        await guard.wait()


async def _start(
    argv: Sequence[str], stdin: int, cwd: Path, env: Mapping[str, str], output: _ProcessOutput
) -> asyncio.SubprocessTransport:
    loop = asyncio.get_running_loop()
    try:
        starting = loop.subprocess_exec(lambda: output, *argv, stdin=stdin, cwd=cwd, env=env, start_new_session=True)
        return (await starting)[0]
    except (OSError, ValueError) as error:
        raise ToolError(
            f"cannot start {argv[0]!r} in {cwd}: {error}. It must be executable, and on the worker's PATH or given by "
            "its path. No shell is used: for pipes and wildcards, write [sh, -c, '...']"
        ) from None

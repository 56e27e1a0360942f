"""Runs the command of `retinue wrap` with the folder, stdin, stdout and stderr of the process that wraps it."""

import hashlib
import os
import select
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from retinue.tools.processes import CommandResult, run_command
from retinue.types.values import MAX_VALUE_BYTES

_STDIN_SECONDS = 1

# Its stderr is a file with all that has been read so far. It passes that on, and then what is new, which it adds there.
_REPLAY_STDIN = "cat <&2 && exec tee /dev/fd/3 3>&1 >&2"


class Terminal:
    """The surroundings of a wrapped command. It may start several times in them."""

    def __init__(self, warn: Callable[[str], None], *, shows_stdout: bool) -> None:
        self.warn = warn
        self.exit_code: int | None = None
        """That of the last start, unless Retinue ended it."""
        self._folder = Path.cwd()
        self._streams = {1: sys.stdout, 2: sys.stderr} if shows_stdout else {2: sys.stderr}
        self._read_so_far = tempfile.TemporaryFile()  # noqa: SIM115 - it has no name, and goes with the process

    def stdin_digest(self) -> str | None:
        """A digest of piped input. None for a terminal, and for input that is large or does not end at once."""
        hashed, size, deadline = hashlib.sha256(), 0, time.monotonic() + _STDIN_SECONDS
        while not os.isatty(0) and size <= MAX_VALUE_BYTES:
            if (left := deadline - time.monotonic()) <= 0 or not select.select([0], [], [], left)[0]:
                break
            if not (chunk := os.read(0, 2**16)):
                return hashed.hexdigest()
            hashed.update(chunk)
            size += self._read_so_far.write(chunk)
            self._read_so_far.flush()
        return None

    async def run(self, argv: Sequence[str], env: Mapping[str, str]) -> CommandResult:
        """Passes the command's output on as it comes."""
        self.exit_code = None
        with self._stdin() as stdin:
            done = await run_command(argv, stdin, cwd=self._folder, env=env, echo=self._echo)
        self.exit_code = done.exit_code
        return done

    def _echo(self, descriptor: int, data: bytes) -> None:
        if stream := self._streams.get(descriptor):
            with suppress(BrokenPipeError):  # as under `| head`
                stream.buffer.write(data)
                stream.buffer.flush()

    @contextmanager
    def _stdin(self) -> Iterator[int]:
        """Piped input comes from its beginning at each start."""
        if os.isatty(0):
            yield 0
            return
        os.lseek(self._read_so_far.fileno(), 0, os.SEEK_SET)
        command = ["/bin/sh", "-c", _REPLAY_STDIN]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=self._read_so_far) as feeder:
            assert feeder.stdout
            try:
                yield feeder.stdout.fileno()
            finally:
                feeder.kill()

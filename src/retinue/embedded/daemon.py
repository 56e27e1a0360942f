"""The base of the embedded services: starts a server in the background, finds it again later, and stops it."""

import json
import os
import signal
import subprocess
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, ClassVar

import psutil
from filelock import FileLock

from retinue.embedded import ports, programs
from retinue.types.errors import RetinueError

_START_SECONDS = 120
_STOP_SECONDS = 20
_LOG_BYTES = 10_000_000


@dataclass(frozen=True)
class ServiceStatus:
    """The state of one embedded service. `pid`, `address` and `web_url` are None unless it is running."""

    name: str
    running: bool
    pid: int | None
    address: str | None
    web_url: str | None
    log: Path


@dataclass(frozen=True)
class _State:
    ports: list[int] = field(default_factory=list)
    pid: int | None = None
    """Written only once the server is ready, so that an interrupted start is never taken for a running service."""


class Daemon(ABC):
    """A server that outlives the process that starts it. Its data, log and state are in its own folder of `home`."""

    name: ClassVar[str]
    """The name of the service, of its folder and of its program."""
    default_ports: ClassVar[tuple[int, ...]]
    probe: ClassVar[bytes] = b"GET / HTTP/1.0\r\n\r\n"
    """A message that the server replies to, sent to check that it is up."""

    def __init__(self, home: Path, say: programs.Say) -> None:
        self.folder = home / self.name
        self.log = self.folder / "log"
        self.say = say

    @abstractmethod
    def launch(self, program: Path, port_numbers: list[int]) -> subprocess.Popen[bytes]:
        """Starts the server with `spawn`."""

    def is_ready(self, port_numbers: list[int]) -> bool:
        """Whether the server responds on all of its ports."""
        return all(ports.responds(port, self.probe) for port in port_numbers)

    def configure(self, program: Path, port_numbers: list[int]) -> None:  # noqa: B027
        """Sets the server up after each start, before any caller gets its address. By default, does nothing."""

    def web_url(self, port_numbers: list[int]) -> str | None:
        """Returns the address of the server's web interface, if it has one."""
        return None

    def ensure(self) -> list[int]:
        """Starts the service unless it is running, and returns its ports once it responds."""
        self.folder.mkdir(mode=0o700, exist_ok=True)
        with self._lock():
            state = self._load()
            if self._wait_until_ready(state.ports, lambda: self._process(state.pid) is not None):
                return state.ports
            program = programs.find(self.name, self.say)
            self._kill_leftovers()
            ports.wait_until_free(state.ports)
            return self._start(program, state.ports or list(self.default_ports))

    def status(self) -> ServiceStatus:
        """Reports whether the service is running, and where."""
        state = self._load()
        if not self._process(state.pid):
            return ServiceStatus(self.name, False, None, None, None, self.log)
        address = f"{ports.LOOPBACK}:{state.ports[0]}"
        return ServiceStatus(self.name, True, state.pid, address, self.web_url(state.ports), self.log)

    def stop(self) -> None:
        """Asks the server to shut down, and kills whatever is left of it after a while."""
        if not self.folder.exists():
            return
        with self._lock():
            pid = self._load().pid
            if process := self._process(pid):
                with suppress(psutil.NoSuchProcess):
                    process.send_signal(signal.SIGINT)  # for Postgres, the shutdown that waits for no client
                deadline = time.monotonic() + _STOP_SECONDS
                while self._process(pid) and time.monotonic() < deadline:
                    time.sleep(0.02)
            self._kill_leftovers()

    @property
    def process_tag(self) -> str:
        """A string that marks each process of this service, because a stored pid may by now be another program's.

        It is made from the folder's inode, so that a moved project keeps its servers and a copied one gets its own.
        """
        folder = self.folder.stat()
        return f"retinue-{folder.st_dev:x}-{folder.st_ino:x}-"

    def environment(self) -> dict[str, str]:
        """Returns the server's environment. Ours is not inherited, so no API key or unrelated setting reaches it."""
        return {"PATH": os.defpath, "HOME": str(self.folder), "RETINUE_SERVICE": self.process_tag}

    def spawn(self, command: list[str], **options: Any) -> subprocess.Popen[bytes]:
        """Starts a command in the background, with its output going to the service's log."""
        if self.log.exists() and self.log.stat().st_size > _LOG_BYTES:
            self.log.replace(self.log.with_suffix(".old"))
        with self.log.open("ab") as log:
            process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,  # out of reach of the terminal's Ctrl-C
                **{"cwd": self.folder, "env": self.environment(), **options},
            )
        threading.Thread(target=process.wait, daemon=True).start()  # reaps it, so that it leaves no zombie
        return process

    def run(self, command: list[str], **options: Any) -> None:
        """Runs a set-up command to its end."""
        options = {"cwd": self.folder, "env": self.environment(), "input": "", **options}
        done = subprocess.run(command, capture_output=True, text=True, **options)
        if done.returncode != 0:
            raise RetinueError(f"Could not set up {self.name} in {self.folder}:\n{done.stderr.strip()[-2000:]}")

    def _start(self, program: Path, last_ports: list[int]) -> list[int]:
        with ExitStack() as reservations:
            preferred = zip(last_ports, self.default_ports, strict=True)
            port_numbers = [reservations.enter_context(ports.reserve(last, default)) for last, default in preferred]
            self._save(_State(port_numbers))
            self.say(f"Starting {self.name} on {ports.LOOPBACK}:{port_numbers[0]}")
            try:
                process = self.launch(program, port_numbers)
                if not self._wait_until_ready(port_numbers, lambda: process.poll() is None):
                    ending = "\n".join(self.log.read_text(errors="replace").splitlines()[-10:])
                    raise RetinueError(f"The embedded {self.name} stopped while starting. {self.log} ends:\n{ending}")
                self.configure(program, port_numbers)
            except BaseException:
                self._kill_leftovers()
                raise
            self._save(_State(port_numbers, process.pid))
        return port_numbers

    def _wait_until_ready(self, port_numbers: list[int], alive: Callable[[], bool]) -> bool:
        """Waits until the server responds. Returns False if its process has ended."""
        deadline = time.monotonic() + _START_SECONDS
        while alive():
            if self.is_ready(port_numbers):
                return True
            if time.monotonic() > deadline:
                raise RetinueError(
                    f"The embedded {self.name} has not answered for {_START_SECONDS} s. "
                    f"See {self.log}, then run `retinue down` and try again."
                )
            time.sleep(0.02)
        return False

    def _process(self, pid: int | None) -> psutil.Process | None:
        """Returns the process with that pid, if it is alive and belongs to this service."""
        with suppress(psutil.Error):
            if pid and (process := psutil.Process(pid)).name() == self.name:
                # The tag is in the environment, except for Postgres, which overwrites that with its process title.
                tag = self.process_tag
                return process if tag in " ".join(process.cmdline()) or tag in process.environ().values() else None
        return None

    def _kill_leftovers(self) -> None:
        """Ends what an unclean stop left, such as a Postgres backend that is still busy with a query."""
        while leftovers := [process for pid in psutil.pids() if (process := self._process(pid))]:
            for process in leftovers:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            time.sleep(0.05)

    def _lock(self) -> FileLock:
        if self.folder.stat().st_uid != os.geteuid():
            raise RetinueError(f"{self.folder} belongs to another user. Run as that user, or set RETINUE_HOME.")
        return FileLock(self.folder / "lock")

    def _load(self) -> _State:
        try:
            return _State(**json.loads((self.folder / "state.json").read_text()))
        except (FileNotFoundError, ValueError):  # a power cut can leave it empty
            return _State()

    def _save(self, state: _State) -> None:
        draft = self.folder / "state.new"
        draft.write_text(json.dumps(asdict(state)))
        draft.replace(self.folder / "state.json")

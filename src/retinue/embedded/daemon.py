"""What the embedded services share: starting detached, being found again, and stopping."""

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
    """One embedded service. `pid`, `address` and `web_url` are None unless it runs."""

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
    """Written last, so a start that was cut short is never taken for a running service."""


class Daemon(ABC):
    """A server with a folder of its own in the home, which outlives the process that starts it."""

    name: ClassVar[str]
    """Of the service, its folder and its program."""
    usual_ports: ClassVar[tuple[int, ...]]
    greeting: ClassVar[bytes] = b"GET / HTTP/1.0\r\n\r\n"
    """Anything that the server replies to."""

    def __init__(self, home: Path, say: programs.Say) -> None:
        self.folder = home / self.name
        self.log = self.folder / "log"
        self.say = say

    @abstractmethod
    def launch(self, program: Path, chosen: list[int]) -> subprocess.Popen[bytes]:
        """Starts the server with `spawn`."""

    def is_ready(self, chosen: list[int]) -> bool:
        return all(ports.answers(port, self.greeting) for port in chosen)

    def configure(self, program: Path, chosen: list[int]) -> None:  # noqa: B027
        """Runs after each start, before any caller gets the address."""

    def web_url(self, chosen: list[int]) -> str | None:
        return None

    def ensure(self) -> list[int]:
        """Starts the service unless it runs, and returns its ports once it answers."""
        self.folder.mkdir(mode=0o700, exist_ok=True)
        with self._lock():
            state = self._load()
            if self._await_ready(state.ports, lambda: self._process(state.pid) is not None):
                return state.ports
            program = programs.find(self.name, self.say)
            self._kill_leftovers()
            ports.await_release(state.ports)
            return self._start(program, state.ports or list(self.usual_ports))

    def status(self) -> ServiceStatus:
        state = self._load()
        if not self._process(state.pid):
            return ServiceStatus(self.name, False, None, None, None, self.log)
        address = f"{ports.LOOPBACK}:{state.ports[0]}"
        return ServiceStatus(self.name, True, state.pid, address, self.web_url(state.ports), self.log)

    def stop(self) -> None:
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
    def mark(self) -> str:
        """Carried by each process of this service, because a pid alone may by now be a stranger's.

        Made from the folder's inode, so that a moved project keeps its servers and a copied one gets its own.
        """
        folder = self.folder.stat()
        return f"retinue-{folder.st_dev:x}-{folder.st_ino:x}-"

    def environment(self) -> dict[str, str]:
        """Built from nothing, so that no API key, and no setting meant for another server, is passed on."""
        return {"PATH": os.defpath, "HOME": str(self.folder), "RETINUE_SERVICE": self.mark}

    def spawn(self, command: list[str], **options: Any) -> subprocess.Popen[bytes]:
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
        threading.Thread(target=process.wait, daemon=True).start()  # leaves no zombie while we live
        return process

    def run(self, command: list[str], **options: Any) -> None:
        """Runs a set-up command to its end."""
        options = {"cwd": self.folder, "env": self.environment(), "input": "", **options}
        done = subprocess.run(command, capture_output=True, text=True, **options)
        if done.returncode != 0:
            raise RetinueError(f"Could not set up {self.name} in {self.folder}:\n{done.stderr.strip()[-2000:]}")

    def _start(self, program: Path, last_ports: list[int]) -> list[int]:
        with ExitStack() as reservations:
            wishes = zip(last_ports, self.usual_ports, strict=True)
            chosen = [reservations.enter_context(ports.reserve(last, usual)) for last, usual in wishes]
            self._save(_State(chosen))
            self.say(f"Starting {self.name} on {ports.LOOPBACK}:{chosen[0]}")
            try:
                process = self.launch(program, chosen)
                if not self._await_ready(chosen, lambda: process.poll() is None):
                    ending = "\n".join(self.log.read_text(errors="replace").splitlines()[-10:])
                    raise RetinueError(f"The embedded {self.name} stopped while starting. {self.log} ends:\n{ending}")
                self.configure(program, chosen)
            except BaseException:
                self._kill_leftovers()
                raise
            self._save(_State(chosen, process.pid))
        return chosen

    def _await_ready(self, chosen: list[int], alive: Callable[[], bool]) -> bool:
        """Waits until the server answers. False if it is gone."""
        deadline = time.monotonic() + _START_SECONDS
        while alive():
            if self.is_ready(chosen):
                return True
            if time.monotonic() > deadline:
                raise RetinueError(
                    f"The embedded {self.name} has not answered for {_START_SECONDS} s. "
                    f"See {self.log}, then run `retinue down` and try again."
                )
            time.sleep(0.02)
        return False

    def _process(self, pid: int | None) -> psutil.Process | None:
        """The live process of this service with that pid, if there is one."""
        with suppress(psutil.Error):
            if pid and (process := psutil.Process(pid)).name() == self.name:
                # Postgres overwrites its environment with a title; the others have no argument for a mark.
                marked = self.mark in " ".join(process.cmdline()) or self.mark in process.environ().values()
                return process if marked else None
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

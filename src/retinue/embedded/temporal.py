"""The embedded Temporal: its development server, with the Web UI and a SQLite file."""

import subprocess
from dataclasses import dataclass
from pathlib import Path

from retinue.embedded.daemon import Daemon
from retinue.embedded.ports import LOOPBACK

_RETENTION = f"{30 * 24}h"


@dataclass(frozen=True)
class TemporalAddress:
    """Where the embedded Temporal listens: `host:port` for clients, and the URL of its Web UI."""

    address: str
    web_url: str


class Temporal(Daemon):
    """The Temporal server of one project."""

    name = "temporal"
    default_ports = (7233, 8233)

    def address(self) -> TemporalAddress:
        """Starts the server if need be, and returns where it listens."""
        port_numbers = self.ensure()
        return TemporalAddress(f"{LOOPBACK}:{port_numbers[0]}", self.web_url(port_numbers))

    def web_url(self, port_numbers: list[int]) -> str:
        """Returns the address of the Web UI."""
        return f"http://{LOOPBACK}:{port_numbers[1]}"

    def launch(self, program: Path, port_numbers: list[int]) -> subprocess.Popen[bytes]:
        """Starts the development server on the project's SQLite file."""
        # The server creates its tables only in a new file, so delete one that an interrupted first start left.
        if (self.folder / "unfinished").exists() or not (self.folder / "temporal.db").exists():
            (self.folder / "unfinished").touch()
            for path in self.folder.glob("temporal.db*"):
                path.unlink()
        options = {
            "ip": LOOPBACK,
            "port": port_numbers[0],
            "ui-port": port_numbers[1],
            "db-filename": "temporal.db",
            "sqlite-pragma": "journal_mode=wal",
            "log-level": "warn",
        }
        flags = [f"--{name}={value}" for name, value in options.items()]
        # A history that `forget` deletes goes only once these queues have noted their progress, by default in a minute.
        queues = ("transfer", "visibility")
        flags += [f'--dynamic-config-value=history.{queue}ProcessorUpdateAckInterval="1s"' for queue in queues]
        return self.spawn([str(program), "server", "start-dev", *flags])

    def configure(self, program: Path, port_numbers: list[int]) -> None:
        """Keeps histories for 30 days, and marks the first start as complete."""
        # The development server keeps histories for one day, and has no flag to change that.
        update = [str(program), "operator", "namespace", "update", "--namespace=default", "--command-timeout=60s"]
        self.run([*update, f"--address={LOOPBACK}:{port_numbers[0]}", f"--retention={_RETENTION}"])
        (self.folder / "unfinished").unlink(missing_ok=True)

"""The embedded Temporal: its development server, with the Web UI and a SQLite file."""

import subprocess
from dataclasses import dataclass
from pathlib import Path

from retinue.embedded.daemon import Daemon
from retinue.embedded.ports import LOOPBACK

_RETENTION = f"{30 * 24}h"


@dataclass(frozen=True)
class TemporalAddress:
    address: str
    web_url: str


class Temporal(Daemon):
    name = "temporal"
    usual_ports = (7233, 8233)

    def address(self) -> TemporalAddress:
        chosen = self.ensure()
        return TemporalAddress(f"{LOOPBACK}:{chosen[0]}", self.web_url(chosen))

    def web_url(self, chosen: list[int]) -> str:
        return f"http://{LOOPBACK}:{chosen[1]}"

    def launch(self, program: Path, chosen: list[int]) -> subprocess.Popen[bytes]:
        # The server fills only a file that it made itself, so one whose first start was cut short must go.
        if (self.folder / "unfinished").exists() or not (self.folder / "temporal.db").exists():
            (self.folder / "unfinished").touch()
            for path in self.folder.glob("temporal.db*"):
                path.unlink()
        options = {
            "ip": LOOPBACK,
            "port": chosen[0],
            "ui-port": chosen[1],
            "db-filename": "temporal.db",
            "sqlite-pragma": "journal_mode=wal",
            "log-level": "warn",
        }
        flags = [f"--{name}={value}" for name, value in options.items()]
        # A history that `forget` deletes goes only once these queues have noted their progress, by default in a minute.
        queues = ("transfer", "visibility")
        flags += [f'--dynamic-config-value=history.{queue}ProcessorUpdateAckInterval="1s"' for queue in queues]
        return self.spawn([str(program), "server", "start-dev", *flags])

    def configure(self, program: Path, chosen: list[int]) -> None:
        # The development server has no option for it, and keeps history for one day.
        update = [str(program), "operator", "namespace", "update", "--namespace=default", "--command-timeout=60s"]
        self.run([*update, f"--address={LOOPBACK}:{chosen[0]}", f"--retention={_RETENTION}"])
        (self.folder / "unfinished").unlink(missing_ok=True)

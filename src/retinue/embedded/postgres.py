"""The embedded PostgreSQL: on loopback only, behind a password that only its owner can read."""

import os
import pwd
import secrets
import shutil
import subprocess
from pathlib import Path
from typing import Any

from retinue.embedded.daemon import Daemon
from retinue.embedded.ports import LOOPBACK
from retinue.types.errors import RetinueError

_WORKING_FOLDER = Path("/proc/self/cwd")


class Postgres(Daemon):
    """The PostgreSQL server of one project."""

    name = "postgres"
    default_ports = (5432,)
    probe = bytes.fromhex("0000000804d2162f")  # "do you speak TLS?", which it answers without logging

    def url(self) -> str:
        """Starts the server if need be, and returns the database's URL, with its password."""
        (port,) = self.ensure()
        password = (self.folder / "password").read_text()
        # Explicit, so that a PGSSLMODE meant for another server does not apply.
        return f"postgresql://retinue:{password}@{LOOPBACK}:{port}/retinue?sslmode=disable"

    def launch(self, program: Path, port_numbers: list[int]) -> subprocess.Popen[bytes]:
        """Starts the server, after creating its data folder if this is the first time."""
        data = self.folder / "data"
        if not data.exists():
            self._create(program, data)
        # Our server is not running, but Postgres would refuse to start if another process now has this file's pid.
        (data / "postmaster.pid").unlink(missing_ok=True)
        settings = {
            "listen_addresses": LOOPBACK,
            "port": port_numbers[0],
            "unix_socket_directories": "",
            "max_connections": 200,
            "cluster_name": self.process_tag,  # shows in the title of every backend
        }
        path, options = self._access(data)
        return self.spawn([str(program), "-D", path, *(f"--{k}={v}" for k, v in settings.items())], **options)

    def is_ready(self, port_numbers: list[int]) -> bool:
        """Whether the server accepts clients."""
        # It listens during crash recovery too, but refuses clients. pg_ctl reads the same line.
        try:
            lines = (self.folder / "data" / "postmaster.pid").read_text().splitlines()
        except FileNotFoundError:
            return False
        return "ready" in map(str.strip, lines) and super().is_ready(port_numbers)

    def _create(self, program: Path, data: Path) -> None:
        """Creates the data folder under another name and then renames it, so that a half-made one is never used."""
        password = secrets.token_hex(24)
        (self.folder / "password").touch(mode=0o600)
        with (self.folder / "password").open("w") as file:
            file.write(password)
            file.flush()
            os.fsync(file.fileno())
        draft = data.with_suffix(".new")
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(mode=0o700)
        path, options = self._access(draft)
        locale = ["--encoding=UTF8", "--locale=C", "--locale-provider=builtin", "--builtin-locale=C.UTF-8"]
        initdb = str(program.with_name("initdb"))
        self.run([initdb, "-D", path, "--username=retinue", "--auth=reject", *locale], **options)
        self.run(
            [str(program), "--single", "-D", path, "--exit_on_error=on", "postgres"],
            input=f"ALTER ROLE retinue PASSWORD '{password}'\nCREATE DATABASE retinue\n",
            **options,
        )
        (draft / "pg_hba.conf").write_text(f"host all all {LOOPBACK}/32 scram-sha-256\n")
        draft.rename(data)

    def _access(self, data: Path) -> tuple[str, dict[str, Any]]:
        """Returns the path by which Postgres reaches `data`, and the `Popen` options for its process.

        Postgres refuses to run as root, so for root this hands the folder to the user `nobody`.
        """
        if os.geteuid() != 0:
            return str(data), {"cwd": data}
        try:
            nobody = pwd.getpwnam("nobody")
        except KeyError:
            raise RetinueError(
                "Postgres refuses to run as root, and there is no user `nobody` to run it as. "
                "Add that user, run Retinue as an ordinary one, or set RETINUE_DATABASE_URL."
            ) from None
        if data.stat().st_uid != nobody.pw_uid:  # new, or copied by root
            for path in (*data.rglob("*"), data):
                os.lchown(path, nobody.pw_uid, nobody.pw_gid)
        options = {"cwd": data, "user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        if _WORKING_FOLDER.exists():
            # The process changes to the folder while it is still root. This path to it goes through none of the
            # folder's parents, so `nobody` needs no permission on them.
            return str(_WORKING_FOLDER), options
        self.folder.chmod(0o711)  # macOS has no /proc
        return str(data), options

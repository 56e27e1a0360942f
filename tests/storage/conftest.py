import os
import shutil
import socket
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from filelock import FileLock
from lab import until

from retinue.embedded import ports, programs


def find_pgbouncer():
    """Returns the program and its environment. conda-forge has none, so the system's package is unpacked aside."""
    if found := shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin"):
        return found, {}
    assert shutil.which("apt-get"), "These tests need PgBouncer. Install it, as with `brew install pgbouncer`."
    folder = programs.cache() / "pgbouncer"
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if not (folder / ".complete").exists():
            for part in ("lists/partial", "archives/partial"):
                (folder / part).mkdir(parents=True, exist_ok=True)
            apt = ["apt-get", "-qq", f"-oDir::State::Lists={folder}/lists", f"-oDir::Cache={folder}"]
            subprocess.run([*apt, "update"], check=True)
            needs = subprocess.check_output(["apt-cache", *apt[2:], "depends", "pgbouncer"], text=True).split()
            libraries = [name for name in needs if name.startswith(("libevent", "libc-ares", "libcares"))]
            subprocess.run([*apt, "download", "pgbouncer", *libraries], cwd=folder, check=True)
            for package in folder.glob("*.deb"):
                subprocess.run(["dpkg-deb", "--extract", package, folder], check=True)
            shutil.rmtree(folder / "lists")
            (folder / ".complete").touch()
    paths = {str(library.parent) for library in folder.rglob("lib*.so*")}
    return folder / "usr/sbin/pgbouncer", {"LD_LIBRARY_PATH": ":".join(paths)}


@pytest.fixture
def pgbouncer(retinue_servers, tmp_path: Path):
    """The address of a PgBouncer in transaction mode, which has two connections to the tests' Postgres."""
    server, (program, env) = urlsplit(retinue_servers.postgres()), find_pgbouncer()
    with ports.reserve() as port:
        (tmp_path / "users").write_text(f'"{server.username}" "{server.password}"\n')
        (tmp_path / "pgbouncer.ini").write_text(
            f"[databases]\n* = host={server.hostname} port={server.port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            "auth_type = scram-sha-256\nauth_file = users\n"
            "pool_mode = transaction\ndefault_pool_size = 2\nserver_round_robin = 1\n"
        )
        tmp_path.chmod(0o755)
        user = ["--user=nobody"] * (os.geteuid() == 0)  # it refuses to stay root
        process = subprocess.Popen([program, "--quiet", *user, "pgbouncer.ini"], cwd=tmp_path, env=env)
        try:
            until(lambda: process.poll() is not None or _listens(port))
            assert process.poll() is None
            yield f"127.0.0.1:{port}"
        finally:
            process.kill()
            process.wait()


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0

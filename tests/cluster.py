"""A real Postgres primary with a streaming standby, on loopback, for tests and soaks of failovers."""

import shutil
import subprocess
from datetime import UTC, datetime, timedelta
from urllib.parse import urlsplit

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from lab import until

from retinue.embedded import Stack, ports


class Node:
    """One Postgres server in a folder of its own, run as the embedded one is."""

    def __init__(self, home):
        self.stack = Stack(home, say=lambda line: None)
        self.data = home / "postgres/data"

    def start(self):
        with ports.reserve(5432):  # the usual port might be another stack's after a restart
            self.url = self.stack.postgres()
        self.port = urlsplit(self.url).port
        return self

    def kill(self):
        """As a crash does: no client is told, and nothing more is sent to a standby."""
        self.stack._postgres._kill_leftovers()

    def sql(self, script):
        """Runs statements in the database `retinue`, and returns what they print."""
        psql = [self.stack.program("psql"), "--no-psqlrc", "-qAt", "--set=ON_ERROR_STOP=1", self.url]
        return subprocess.run(psql, input=script, text=True, stdout=subprocess.PIPE, check=True).stdout.strip()

    def add_file(self, path):
        """Copies a file, such as a certificate, into the data folder, for the server's own user."""
        owner = self.data.stat()
        shutil.chown(shutil.copy(path, self.data), owner.st_uid, owner.st_gid)

    def set(self, **settings):
        """Changes the server's settings, and returns once new connections have them."""
        self.sql("".join(f"ALTER SYSTEM SET {name} = '{value}';" for name, value in settings.items()))
        self.sql("SELECT pg_reload_conf()")
        until(lambda: all(self.sql(f"SHOW {name}") == value for name, value in settings.items()))


class Cluster:
    """`primary` and `standby`. Replication is synchronous, so a failover loses no commit.

    It stands in for the `Stack` that a lab takes, with the Temporal of `servers`. Use it in a `with` block.
    """

    def __init__(self, folder, servers):
        self._folder, self._nodes = folder, []
        self.temporal, self.program = servers.temporal, servers.program

    def __enter__(self):
        try:
            self.start_primary()
            self.add_standby()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.kill()
        for node in self._nodes:
            shutil.rmtree(node.data, ignore_errors=True)

    def kill(self):
        for node in self._nodes:
            node.kill()

    def start_primary(self):
        self.primary = self._new_node().start()
        self.primary.set(fsync="off", scram_iterations="1")
        self.primary.sql(f"ALTER ROLE retinue PASSWORD '{urlsplit(self.primary.url).password}'")
        with (self.primary.data / "pg_hba.conf").open("a") as rules:
            rules.write("host replication all 127.0.0.1/32 scram-sha-256\n")
        self.primary.sql("SELECT pg_reload_conf()")
        return self.primary

    def postgres(self):
        return self.primary.url

    def add_standby(self):
        """Copies the primary, and returns once the copy confirms each commit. After `promote`, call it again."""
        self.standby = standby = self._new_node()
        standby.data.parent.mkdir(parents=True, mode=0o700)
        shutil.copy(self.primary.data.with_name("password"), standby.data.parent)
        copy = [self.program("pg_basebackup"), "-d", self.primary.url, "-D", standby.data]
        subprocess.run([*copy, "--write-recovery-conf", "--checkpoint=fast", "--no-sync", "--no-manifest"], check=True)
        standby.start()
        self.primary.set(synchronous_standby_names="*")
        until(lambda: self.primary.sql("SELECT sync_state FROM pg_stat_replication") == "sync")

    def promote(self):
        """Makes the standby the primary. The old one is left as it is, so first kill, silence or fence it."""
        self.standby.set(synchronous_standby_names="")
        assert self.standby.sql("SELECT pg_promote()") == "t"
        self.primary, self.standby = self.standby, None

    def _new_node(self):
        self._nodes.append(Node(self._folder / f"node{len(self._nodes)}"))
        return self._nodes[-1]


def write_certificate(path, name):
    """A certificate that is its own authority, with its key in the same file."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    subject = x509.Name.from_rfc4514_string(f"CN={path.stem}")
    day = timedelta(days=1)
    builder = x509.CertificateBuilder(subject, subject, key.public_key(), 1, now - day, now + day)
    certificate = builder.add_extension(x509.SubjectAlternativeName([name]), critical=False).sign(key, hashes.SHA256())
    pem = serialization.Encoding.PEM
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(certificate.public_bytes(pem) + secret)
    path.chmod(0o600)
    return path


def at_ports(url, *port_numbers, **parameters):
    """The same database's URL, with those loopback ports as its hosts, and more parameters."""
    parts = urlsplit(url)
    hosts = ",".join(f"127.0.0.1:{port}" for port in port_numbers)
    query = "&".join([parts.query, *(f"{name}={value}" for name, value in parameters.items())])
    return f"postgresql://{parts.username}:{parts.password}@{hosts}{parts.path}?{query}"

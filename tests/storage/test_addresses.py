"""Addresses as hosting firms print them, on a real primary and standby that speak TLS."""

import ipaddress
import math
import os
from urllib.parse import quote

import pytest
from cluster import Cluster, at_ports, write_certificate
from cryptography import x509
from proxy import Proxy

from retinue import RetinueError
from retinue.storage.address import DatabaseHost, parse_address
from retinue.storage.database import Database

PASSWORD = "s3cret @:/?#%+'"
ABOUT = """SELECT ssl, client_dn, inet_server_port() AS port, current_setting('application_name') AS name,
                  current_setting('statement_timeout') AS timeout FROM pg_stat_ssl WHERE pid = pg_backend_pid()"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("addresses")


@pytest.fixture(scope="module")
def cluster(retinue_servers, folder):
    """The primary's certificate is for its address. The standby's is for another name."""
    names = {"primary": x509.IPAddress(ipaddress.ip_address("127.0.0.1")), "standby": x509.DNSName("other.invalid")}
    client = write_certificate(folder / "client.pem", x509.DNSName("client.invalid"))
    with Cluster(folder, retinue_servers) as cluster:
        cluster.primary.sql(f"CREATE ROLE app LOGIN PASSWORD $${PASSWORD}$$")
        for role, name in names.items():
            node = getattr(cluster, role)
            for file in (write_certificate(folder / f"{role}.pem", name), client):
                node.add_file(file)
            node.set(ssl_cert_file=f"{role}.pem", ssl_key_file=f"{role}.pem", ssl_ca_file="client.pem", ssl="on")
        yield cluster


@pytest.fixture(autouse=True)
def environment(monkeypatch, folder):
    """None of the user's own settings for libpq. The system trusts the primary's certificate."""
    for name in [name for name in os.environ if name.startswith("PG")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.setenv("SSL_CERT_FILE", str(folder / "primary.pem"))
    monkeypatch.chdir(folder)


@pytest.fixture
def reach(cluster):
    """Connects to an address with its blanks filled in, and returns what the server knows of the connection."""

    async def reach(address, patience=0):
        login, port = f"app:{quote(PASSWORD, safe='')}", cluster.primary.port
        blanks = {"login": login, "port": port, "standby": cluster.standby.port}
        blanks |= {"url": f"postgresql://{login}@127.0.0.1:{port}/retinue", "quoted": PASSWORD.replace("'", "\\'")}
        db = Database("test", patience)
        try:
            await db.open(address.format(**blanks))
            return dict((await db.execute(ABOUT))[0])
        finally:
            await db.close()

    return reach


@pytest.mark.parametrize(
    ("address", "expected"),
    [
        ("{url}?sslmode=require&channel_binding=require", {}),
        ("{url}?sslmode=require&channel_binding=prefer&connect_timeout=10", {}),
        ("{url}?sslmode=verify-full&sslrootcert=system", {}),
        ("{url}?sslrootcert=system&sslnegotiation=direct", {}),
        ("{url}?sslmode=verify-full&sslrootcert=primary.pem&gssencmode=disable&client_encoding=utf8", {}),
        ("{url}?sslmode=verify-ca&sslrootcert=primary.pem&sslcert=client.pem", {"client_dn": "/CN=client"}),
        ("{url}?sslrootcert=system&sslcert=client.pem&sslkey=client.pem", {"client_dn": "/CN=client"}),
        ("{url}?sslmode=disable&connect_timeout=0", {"ssl": False}),
        ("{url}?sslmode=require&supa=base-pooler.x&pgbouncer=true&connection_limit=1&schema=public", {}),
        ("{url}?keepalives=1&keepalives_idle=30&tcp_user_timeout=9000&", {}),
        ("{url}?options=-c%20statement_timeout%3D7s&application_name=billing", {"timeout": "7s", "name": "billing"}),
        ("{url}?statement_timeout=8s", {"timeout": "8s", "name": "test"}),
        ("postgres://{login}@127.0.0.1:{standby},127.0.0.1:{port}/retinue?target_session_attrs=read-write", {}),
        ("postgresql+asyncpg://{login}@127.0.0.1:{port}/retinue?ssl=require", {}),
        ("postgresql://{login}@/retinue?host=127.0.0.1:{port}", {}),
        ("jdbc:{url}?ssl=true", {}),
        ("host=127.0.0.1 port={port} dbname=retinue user=app password='{quoted}' sslmode = require", {}),
        ("host=db.invalid hostaddr=127.0.0.1 port={port} dbname=retinue user=app password='{quoted}'", {}),
    ],
)
async def test_an_address_works_as_it_is_printed(reach, cluster, address, expected):
    assert ({"ssl": True, "port": cluster.primary.port} | expected).items() <= (await reach(address)).items()


async def test_a_service_file_and_variables_fill_in_what_the_address_leaves_out(reach, cluster, folder, monkeypatch):
    lines = ["[ours]", "host=127.0.0.1", f"port={cluster.primary.port}", "dbname=retinue", "application_name=filed"]
    (folder / ".pg_service.conf").write_text("\n".join(lines))
    monkeypatch.setenv("PGPASSWORD", PASSWORD)
    monkeypatch.setenv("PGSSLROOTCERT", "system")
    assert (await reach("postgresql://app@?service=ours"))["name"] == "filed"
    assert not (await reach("{url}?sslmode=disable"))["ssl"]


@pytest.mark.parametrize(
    ("address", "said"),
    [
        ("{url}?conect_timeout=5", "Did you mean 'connect_timeout'"),
        ("{url}?options=-c%20nonsense%3D1", "nonsense"),
        ("{url}?sslmode=verify-full", "Give sslrootcert=system"),
        ("{url}?sslmode=verify-ca&sslrootcert=standby.pem", "cannot be verified"),
        ("{url}?port={standby}&sslrootcert=system", "cannot be verified"),
        ("{url}?port={standby}&sslmode=require&channel_binding=require", "channel_binding=require makes Retinue"),
        ("{url}?port={standby}&channel_binding=require&sslrootcert=standby.pem", "mismatch"),
        ("{url}?password=wrong", "password authentication failed"),
        ("{url}?port={standby}&target_session_attrs=primary", "no server that answers fits"),
    ],
)
async def test_a_server_that_does_not_fit_its_address_is_explained(reach, address, said):
    with pytest.raises(RetinueError, match=said) as raised:
        await reach(address)
    assert "RETINUE_DATABASE_URL" in str(raised.value)
    assert "s3cret" not in str(raised.value)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("mysql://u:s3cret@h/d", "neither a URL"),
        ("psql 'postgresql://u:s3cret@h/d'", "neither a URL"),
        ("host=h password='s3cret", "neither a URL"),
        ("postgresql://u:s3cret/more@h/d", "write / as %2F"),
        ("postgresql://u:12?s3cret@h/d", "write / as %2F"),
        ("postgresql://u:s3cret%00@h/d", "NUL"),
        ("postgresql://h:99999/d", "port must be"),
        ("host=a,b,c port=1,2", "2 ports for 3 hosts"),
        ("connect_timeout=10s", "connect_timeout must be a whole number"),
        ("sslmode=required", "must be one of: disable"),
        ("sslmode=require sslrootcert=system", "needs sslmode=verify-full"),
        ("sslmode=disable channel_binding=require", "needs TLS"),
        ("sslmode=verify-full sslrootcert=missing.pem", "missing.pem, and there is no such file"),
        (f"sslmode=verify-full sslrootcert='{__file__}'", "sslrootcert cannot be loaded"),
        (f"sslmode=require sslcert='{__file__}'", "sslcert cannot be loaded"),
        ("sslmode=verify-full host=h hostaddr=127.0.0.1", "Remove hostaddr"),
        ("gssencmode=require", "does not support gssencmode=require"),
        ("require_auth=scram-sha-256", "does not support require_auth"),
        ("service=missing", "has no service 'missing'"),
    ],
)
def test_a_bad_address_is_refused_before_connecting_and_is_not_quoted(text, said):
    with pytest.raises(RetinueError, match=said) as raised:
        parse_address(text)
    assert "s3cret" not in str(raised.value)


def test_a_service_file_saved_on_windows_is_read(tmp_path, monkeypatch):
    (tmp_path / "services").write_bytes(b"\xef\xbb\xbf[ours]\r\napplication_name=filed\r\n")
    monkeypatch.setenv("PGSERVICEFILE", str(tmp_path / "services"))
    assert parse_address("service=ours").application_name == "filed"


@pytest.mark.parametrize(
    ("text", "hosts"),
    [
        ("postgresql://u:p@ss@[::1]:6,b/d", [("::1", 6), ("b", None)]),
        ("postgresql://%2Frun%2Fpg/d", [("/run/pg", None)]),
        ("postgresql://u@localhost/d?host=/cloudsql/project:region:1", [("/cloudsql/project:region:1", None)]),
        ("postgresql:///d?host=[::1]:6", [("::1", 6)]),
        ("host=a,::1 port=6", [("a", 6), ("::1", 6)]),
        ("postgresql:///d", [(None, None)]),
    ],
)
def test_hosts_are_read_as_libpq_reads_them(text, hosts):
    assert parse_address(text).hosts == [DatabaseHost(*host) for host in hosts]


async def test_each_kind_of_server_can_be_asked_for(reach, cluster):
    primary, standby = cluster.primary.port, cluster.standby.port

    async def reached(*port_numbers, patience=0, **parameters):
        return (await reach(at_ports(cluster.primary.url, *port_numbers, **parameters), patience))["port"]

    assert await reached(standby, primary) == primary
    assert await reached(standby) == standby
    assert await reached(standby, primary, target_session_attrs="any") == standby
    assert await reached(standby, primary, target_session_attrs="any", patience=math.inf) == primary  # a worker
    assert await reached(primary, target_session_attrs="prefer-standby") == primary
    for target in ("read-write", "primary"):
        assert await reached(standby, primary, target_session_attrs=target) == primary
    for target in ("read-only", "standby", "prefer-standby"):
        assert await reached(primary, standby, target_session_attrs=target) == standby
    with pytest.raises(RetinueError, match="a worker must write"):
        await reached(standby, target_session_attrs="standby", patience=math.inf)
    seen = set()
    while len(seen) < 2:
        seen.add(await reached(primary, standby, target_session_attrs="any", load_balance_hosts="random"))


async def test_a_host_that_does_not_answer_is_passed_over_after_connect_timeout(reach, cluster):
    with Proxy(cluster.primary.port) as proxy:
        proxy.silence(new_too=True)
        address = at_ports(cluster.primary.url, proxy.port, cluster.primary.port, connect_timeout=2)
        assert (await reach(address))["port"] == cluster.primary.port
        assert len(proxy.links) == 1

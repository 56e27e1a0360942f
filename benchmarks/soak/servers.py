"""Postgres and Temporal, each behind a relay that keeps its address, and the ways to break them."""

import asyncio
import signal
import ssl
import threading
import time
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path
from urllib.parse import urlsplit

import psutil
from cluster import Cluster, write_certificate
from cryptography import x509
from hosts import Host, Network

from retinue.embedded import Stack
from retinue.embedded.temporal import TemporalAddress


class Relay:
    """A port in front of one of our servers, which can drop every connection through it or let them go silent."""

    def __init__(self, host: Host, tls: ssl.SSLContext | None = None) -> None:
        self.target: int | None = None
        """None while the server is down, since a stranger may take its port meanwhile."""
        self._loop = asyncio.new_event_loop()
        self._open: set[asyncio.StreamWriter] = set()
        self._silent: set[asyncio.StreamWriter] = set()
        with host.entered():
            threading.Thread(target=self._loop.run_forever, daemon=True).start()
        listening = asyncio.start_server(self._join, host.address, 0, ssl=tls)
        self._server = asyncio.run_coroutine_threadsafe(listening, self._loop).result()
        self.address = f"{host.address}:{self._server.sockets[0].getsockname()[1]}"

    def drop(self) -> None:
        self._loop.call_soon_threadsafe(lambda: [end.transport.abort() for end in list(self._open)])

    def silence(self, seconds: float) -> None:
        """The connections that are open pass nothing on, not even a close. Then all that was held back arrives."""
        self._silent = self._open.copy()
        time.sleep(seconds)
        self._silent = set()

    async def _join(self, near_in: asyncio.StreamReader, near_out: asyncio.StreamWriter) -> None:
        with suppress(OSError):
            if self.target:
                far_in, far_out = await asyncio.open_connection("127.0.0.1", self.target)
                await asyncio.gather(self._pipe(near_in, far_out), self._pipe(far_in, near_out))
        near_out.close()

    async def _pipe(self, source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
        self._open.add(sink)
        with suppress(OSError):
            while True:
                data = await source.read(2**16)
                while sink in self._silent:
                    await asyncio.sleep(0.1)
                if not data:
                    break
                sink.write(data)
                await sink.drain()
        self._open.discard(sink)
        sink.close()


class Servers:
    """Stands in for the `Stack` that a harness takes. On separate hosts, every connection to them uses TLS."""

    def __init__(self, home: Path, network: Network) -> None:
        home.mkdir()
        self._stack = Stack(home, lambda line: None)
        self._cluster = Cluster(home, self._stack)
        self.hosts = {"postgres": network.new_host(), "temporal": network.new_host()}
        self._certificates: dict[str, Path] = {}
        self.environment: dict[str, str] = {}
        tls = None
        if network.is_split:
            for name, host in self.hosts.items():
                address = x509.IPAddress(ip_address(host.address))
                self._certificates[name] = write_certificate(home / f"{name}.pem", address)
            # Temporal's development server has no TLS, so the relay on its host ends that.
            tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
            tls.load_cert_chain(self._certificates["temporal"])
            tls.set_alpn_protocols(["h2"])
            self.environment["TEMPORAL_TLS_SERVER_CA_CERT_PATH"] = str(self._certificates["temporal"])
        self._relays = {"postgres": Relay(self.hosts["postgres"]), "temporal": Relay(self.hosts["temporal"], tls)}

    def __enter__(self) -> "Servers":
        with self.hosts["postgres"].entered():
            primary = self._cluster.start_primary()
            if certificate := self._certificates.get("postgres"):
                primary.add_file(certificate)
                primary.set(ssl_cert_file=certificate.name, ssl_key_file=certificate.name, ssl="on")
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.down()
        self._cluster.kill()

    def postgres(self) -> str:
        with self.hosts["postgres"].entered():
            url, relay = urlsplit(self._cluster.primary.start().url), self._relays["postgres"]
        relay.target = url.port
        if certificate := self._certificates.get("postgres"):
            url = url._replace(query=f"sslmode=verify-full&sslrootcert={certificate}")
        return url._replace(netloc=f"{url.username}:{url.password}@{relay.address}").geturl()

    def temporal(self) -> TemporalAddress:
        with self.hosts["temporal"].entered():
            real, relay = self._stack.temporal(), self._relays["temporal"]
        relay.target = int(real.address.partition(":")[2])
        return TemporalAddress(relay.address, real.web_url)

    def add_standby(self) -> None:
        """Comes before each failover."""
        with self.hosts["postgres"].entered():
            self._cluster.add_standby()

    def strike(self, name: str, how: str, seconds: float) -> None:
        """Returns once the fault is over."""
        host, relay = self.hosts[name], self._relays[name]
        if how == "drop":
            relay.drop()
        elif how == "silent":
            relay.silence(seconds)
        elif how == "unplugged":
            with host.unplugged():
                time.sleep(seconds)
        else:
            relay.target = None
            with host.entered():
                self._stop(name, how)
            getattr(self, name)()

    def _stop(self, name: str, how: str) -> None:
        if how == "failover":
            self._cluster.primary.kill()
            self._cluster.promote()
            return
        stack = self._cluster.primary.stack if name == "postgres" else self._stack
        process = psutil.Process(next(service.pid for service in stack.status() if service.name == name))
        process.send_signal(signal.SIGKILL if how == "crash" else signal.SIGINT)
        if psutil.wait_procs([process], timeout=10)[1]:
            process.kill()
            process.wait(10)

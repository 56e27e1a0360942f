"""`/health` and `/metrics`, served from a thread so that they answer while the event loop is busy."""

import json
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import ThreadingHTTPServer
from typing import Any

from prometheus_client import REGISTRY, CollectorRegistry, MetricsHandler
from prometheus_client.multiprocess import MultiProcessCollector

from retinue.types.errors import RetinueError

CONTACT = "retinue_last_contact_timestamp_seconds"
_FRESH_SECONDS = 10


def _recent_contacts(registry: CollectorRegistry) -> dict[str, int]:
    """For each server, how many processes it has answered lately."""
    counts = {"postgres": 0, "temporal": 0}
    for metric in registry.collect():
        for sample in metric.samples if metric.name == CONTACT else ():
            counts[sample.labels["server"]] += time.time() - sample.value < _FRESH_SECONDS
    return counts


@contextmanager
def health_server(host: str, port: int, processes: int = 1, folder: str | None = None) -> Iterator[None]:
    """Serves both routes. `folder` is where several processes keep their metrics; else they are this process's."""
    shown = CollectorRegistry() if folder else REGISTRY
    if folder:
        MultiProcessCollector(shown, folder)  # type: ignore[no-untyped-call]

    class HealthHandler(MetricsHandler):
        registry = shown
        timeout = 10

        def do_GET(self) -> None:
            match self.path.partition("?")[0]:
                case "/metrics":
                    super().do_GET()
                case "/health":
                    counts = _recent_contacts(shown)
                    healthy = min(counts.values()) >= processes
                    self.send_response(200 if healthy else 503)
                    self.send_header("Content-Type", "application/json")
                    self.end_headers()
                    self.wfile.write(json.dumps({"healthy": healthy, "processes": processes, **counts}).encode())
                case _:
                    self.send_error(404, "Try /health or /metrics")

    class HealthServer(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if ":" in host else socket.AF_INET

        def handle_error(self, *_: Any) -> None:
            """A prober that hangs up is no news."""

    try:
        server = HealthServer((host, port), HealthHandler)
    except (OSError, TypeError, UnicodeError) as error:
        raise RetinueError(
            f"Cannot listen on {host}:{port} ({error}). Check --health-host and --health-port."
        ) from None
    threading.Thread(target=server.serve_forever, args=(0.1,), daemon=True).start()
    try:
        yield
    finally:
        server.shutdown()
        server.server_close()

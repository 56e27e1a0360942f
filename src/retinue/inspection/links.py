"""Where a project's console is. This imports no web framework, so any command may ask."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

import psutil

from retinue.settings import Settings

DEFAULT_ADDRESS = "http://127.0.0.1:8321"
"""Where `retinue console` listens unless it is told otherwise."""


def console_link(settings: Settings, run_id: str) -> str | None:
    """The run's page, if the console's address is known."""
    base = console_address(settings)
    return base and f"{base}/runs/{quote(run_id, safe='')}"


def console_address(settings: Settings) -> str | None:
    """`RETINUE_CONSOLE_URL`, or else the address of the console that is running for this project."""
    if given := settings.variable("RETINUE_CONSOLE_URL"):
        return given.rstrip("/")
    with suppress(OSError, ValueError, KeyError, psutil.Error):
        published = json.loads(_address_file(settings).read_bytes())
        # A killed console leaves its file behind, and another process may have got its id since.
        if psutil.Process(published["pid"]).create_time() == published["started"]:
            return str(published["address"])
    return None


@contextmanager
def publish_address(settings: Settings, address: str) -> Iterator[None]:
    """Writes the console's address to a file while it runs, so that other commands can link to it.

    If the file cannot be written, those commands print no links.
    """
    path = _address_file(settings)
    text = json.dumps({"address": address, "pid": os.getpid(), "started": psutil.Process().create_time()})
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        (path.parent / ".gitignore").write_text("*\n")
        path.write_text(text)
    try:
        yield
    finally:
        with suppress(OSError):
            if path.read_text() == text:
                path.unlink()


def _address_file(settings: Settings) -> Path:
    return settings.home / "console" / "address.json"

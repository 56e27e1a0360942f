"""Where a project's console is. This imports no web framework, so any command may ask."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

import psutil

from retinue.settings import Settings


def console_link(settings: Settings, run_id: str) -> str | None:
    """The run's page, if the console's address is known."""
    base = console_address(settings)
    return base and f"{base}/runs/{quote(run_id, safe='')}"


def console_address(settings: Settings) -> str | None:
    """`RETINUE_CONSOLE_URL`, or else the address of the console that is running for this project."""
    if given := settings.variable("RETINUE_CONSOLE_URL"):
        return given.rstrip("/")
    with suppress(OSError, ValueError, KeyError, psutil.Error):
        noted = json.loads(_note(settings).read_bytes())
        if psutil.Process(noted["pid"]).create_time() == noted["started"]:  # a killed console leaves its note
            return str(noted["address"])
    return None


@contextmanager
def announced(settings: Settings, address: str) -> Iterator[None]:
    """Lets other commands find this process. A home that cannot be written costs only their links."""
    note = _note(settings)
    text = json.dumps({"address": address, "pid": os.getpid(), "started": psutil.Process().create_time()})
    with suppress(OSError):
        note.parent.mkdir(parents=True, exist_ok=True)
        (note.parent / ".gitignore").write_text("*\n")
        note.write_text(text)
    try:
        yield
    finally:
        with suppress(OSError):
            if note.read_text() == text:
                note.unlink()


def _note(settings: Settings) -> Path:
    return settings.home / "console" / "address.json"

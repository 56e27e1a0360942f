"""The outside world, as the tests' tools see it: files that a test can read and write."""

import time
from pathlib import Path


def note(name, text="x"):
    """Returns how many notes that name has now."""
    Path("marks").mkdir(exist_ok=True)
    with Path("marks", name).open("a") as file:
        file.write(f"{text}\n")
    return len(Path("marks", name).read_text().splitlines())


def in_worker():
    """The test's own process imports the project too, but from another folder. It must not be patched."""
    return Path(__file__).resolve().parents[1] == Path.cwd()


def is_set(name):
    return Path("marks", name).exists()


def wait_for(name):
    note(f"waiting-{name}")
    deadline = time.monotonic() + 120
    while not is_set(name) and time.monotonic() < deadline:
        time.sleep(0.02)

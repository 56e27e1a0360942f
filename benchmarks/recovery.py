"""Seconds from `kill -9` of a worker, in the middle of a model call, to the next attempt.

    python benchmarks/recovery.py [--rounds 5]

`alive`: another worker is serving. `just started`: there is no other, and one is started at the moment of the kill,
so its start-up is part of the time. The heartbeat timeout is the default 30 s throughout.
"""

import argparse
import queue
import random
import statistics
import threading
import time

from rig import project_of, start_serving

from retinue.testing import Ask, Harness

_TEAM = "agents: [{name: clerk, instructions: Answer.}]"
_POSTGRES_SETTLES = 10
"""For this long after Postgres starts, no worker counts as dead."""


def measure(harness: Harness, another_is_alive: bool) -> tuple[float, float]:
    """Returns the seconds to the next attempt's start, and to its request at the model."""
    asked: queue.Queue[float] = queue.Queue()
    killed = threading.Event()

    def script(ask: Ask) -> str:
        asked.put(time.time())
        killed.wait(120)
        return "done"

    harness.model.script = script
    victim = start_serving(harness)
    run = harness.start("clerks", "go")
    asked.get(timeout=60)
    heir = start_serving(harness) if another_is_alive else None
    time.sleep(2 + random.random())  # so that the kill falls anywhere between two heartbeats
    victim.kill()
    killed_at = time.time()
    killed.set()
    heir = heir or start_serving(harness)
    [task] = harness.wait(run).tasks
    heir.terminate()
    heir.wait()
    assert [attempt.status for attempt in task.attempts] == ["interrupted", "succeeded"]
    return task.attempts[1].started_at.timestamp() - killed_at, asked.get() - killed_at


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rounds", type=int, default=5, choices=range(1, 101), metavar="N")
    rounds = parser.parse_args().rounds
    with project_of({"workflows/clerks.yaml": _TEAM}) as harness:
        time.sleep(_POSTGRES_SETTLES)
        print(f"{'the other worker':18}{'next attempt: median':>22}{'worst':>8}{'model asked: median':>22}{'worst':>8}")
        for name in ("alive", "just started"):
            began, asked = zip(*(measure(harness, name == "alive") for _ in range(rounds)), strict=True)
            attempt = f"{statistics.median(began):22.2f}{max(began):8.2f}"
            print(f"{name:18}{attempt}{statistics.median(asked):22.2f}{max(asked):8.2f}")


if __name__ == "__main__":
    main()

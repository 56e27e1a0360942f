"""Three commands among 1,000 real runs for 20 customers: `python benchmarks/many_runs.py`.

Each run asks a scripted model twice. For 40 of them the second answer is an error. The commands list one customer's
runs, give the cost of each customer, and rerun those that failed. The times are those of whole commands.
"""

import argparse
import asyncio
import json
import math
import subprocess
import sys
import time
from collections import Counter
from typing import Any

from rig import project_of, start_serving

from retinue.client import Client
from retinue.testing import Harness, Reply

CUSTOMERS, FAILING = 20, 40
TEAM = """
labels: {customer: "${{ input.customer }}"}
agents: [{name: clerk, model: "openai-chat:gpt-4o", max_retries: 0}]
steps:
  - {id: read, agent: clerk, prompt: "Read ${{ input.number }}"}
  - {id: book, agent: clerk, prompt: "Book ${{ input.number }}", after: read}
"""


async def make_runs(client: Client, count: int) -> None:
    room = asyncio.Semaphore(20)

    async def run(number: int) -> None:
        async with room:
            await client.run("invoice", {"customer": f"shop-{number % CUSTOMERS}", "number": number})

    await asyncio.gather(*map(run, range(count)))


def command(harness: Harness, *words: str) -> Any:
    began = time.perf_counter()
    line = [sys.executable, "-m", "retinue", *words, "--json"]
    done = subprocess.run(line, cwd=harness.project, env=harness.env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    print(f"retinue {' '.join(words):<48}{time.perf_counter() - began:>6.1f} s", flush=True)
    return json.loads(done.stdout)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000)
    count = parser.parse_args().runs
    failing = {f"Book {number}" for number in range(count // 2, count // 2 + FAILING)}
    with project_of({"workflows/invoice.yaml": TEAM}) as harness:
        harness.model.script = lambda ask: Reply(400) if ask.prompt in failing else "done"
        start_serving(harness)
        harness.call(make_runs(harness.client, count))

        listed = command(harness, "runs", "--label", "customer=shop-1", "--limit", str(count))
        assert [run["labels"] for run in listed] == [{"customer": "shop-1"}] * (count // CUSTOMERS)
        costs = {row["name"]: row["usage"]["usd"] for row in command(harness, "stats", "--by", "customer")["groups"]}
        assert len(costs) == CUSTOMERS and min(costs.values()) > 0
        assert math.isclose(costs["shop-1"], sum(run["usage"]["usd"] for run in listed))

        harness.model.script = lambda ask: "done"
        harness.model.asks.clear()
        rerun = command(harness, "rerun", "--status", "failed", "--yes")
        assert [run["status"] for run in rerun] == ["succeeded"] * FAILING
        assert Counter(ask.prompt for ask in harness.model.asks) == Counter(failing)
        print(f"The rerun made {len(harness.model.asks)} model calls, one for each task that had failed.")


if __name__ == "__main__":
    main()

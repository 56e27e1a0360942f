"""Retinue beside its peers, on the same servers and the same work. Install them with `pip install -e '.[peers]'`.

    python benchmarks/throughput.py [--rounds 3] [--only WORD]

A round is 100 subagents, 25 at once, on an instant model; or, under `slow`, 200 at once on one that takes 2 s a call.
"""

import argparse
import json
import statistics
import subprocess
import sys
from pathlib import Path

from rig import PROJECT, result, servers, serving
from workload import time_rounds

from retinue.testing import Harness

INSTANT, SLOW = (100, 25), (200, 200)
BUDGET = {"tokens": 10**9}


def retinue(stack, size, rounds, agent, processes, budget=None):
    with serving(stack, processes) as (harness, _):

        async def run_all(prompts, at_once):
            team, given = "fan_out", {"agent": agent, "inputs": prompts, "at_once": at_once}
            return (await result(harness.client, "declared" if agent == "declared" else team, given, budget=budget))[1]

        return harness.call(time_rounds(run_all, *size, rounds))


def peer(stack, size, rounds, script, *more):
    with Harness(PROJECT, stack) as harness:
        command = [sys.executable, Path(__file__).parent / "peers" / script, *map(str, [*size, rounds, *more])]
        env = harness.env | {"PYTHONPATH": str(PROJECT)}
        printed = subprocess.run(command, env=env, stdout=subprocess.PIPE, check=True, timeout=900).stdout
        return json.loads(printed.splitlines()[-1])


CONTENDERS = {
    "Retinue, declared": (retinue, INSTANT, "declared", 1),
    "Retinue, declared, a budget": (retinue, INSTANT, "declared", 1, BUDGET),
    "Retinue, declared, two processes": (retinue, INSTANT, "declared", 2),
    "Retinue, an Agent": (retinue, INSTANT, "instant", 1),
    "Retinue, an Agent, a budget": (retinue, INSTANT, "instant", 1, BUDGET),
    "pydantic-ai on Temporal": (peer, INSTANT, "on_temporal.py"),
    "pydantic-ai on DBOS": (peer, INSTANT, "on_dbos.py"),
    "LangGraph, bare nodes": (peer, INSTANT, "on_langgraph.py"),
    "LangGraph, model and ToolNode": (peer, INSTANT, "on_langgraph.py", "agent"),
    "pydantic-ai, no durability": (peer, INSTANT, "no_durability.py"),
    "slow: Retinue": (retinue, SLOW, "slow", 1),
    "slow: no durability": (peer, SLOW, "no_durability.py", 2),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rounds", type=int, default=3, choices=range(1, 21), metavar="N")
    parser.add_argument("--only", default="", metavar="WORD", help="only the contenders with this in their name")
    options = parser.parse_args()
    print(f"{'':34}{'subagents a second':>20}   seconds of each round")
    with servers() as stack:
        for name, (measure, size, *more) in CONTENDERS.items():
            if options.only in name:
                seconds = measure(stack, size, options.rounds, *more)
                each = " ".join(f"{one:.2f}" for one in seconds)
                print(f"{name:34}{size[0] / statistics.median(seconds):20.1f}   {each}", flush=True)


if __name__ == "__main__":
    main()

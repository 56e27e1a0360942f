"""Wide runs, runs that wait, the size of histories, and how quickly the command starts.

python benchmarks/scale.py [wide] [waiting] [history] [commands]
"""

import asyncio
import re
import statistics
import subprocess
import sys
import time
from pathlib import Path

import psutil
from rig import result, servers, serving
from workload import bounded, new_prompts


async def histories(client, run):
    """The events and bytes of a run's own history, then of each of its child workflows."""
    history = await (await client.temporal()).get_workflow_handle(run).fetch_history()
    sizes = [(len(history.events), sum(event.ByteSize() for event in history.events))]
    for event in history.events:
        if child := event.child_workflow_execution_started_event_attributes.workflow_execution.workflow_id:
            sizes += await histories(client, child)
    return sizes


def wide(stack):
    """Temporal warns at 10,240 events or 10 MB in a history. The worker's peak memory is read as Linux gives it."""
    for team in ("fan_out", "fan_out_yaml"):
        for count in (2000, 20_000):
            with serving(stack) as (harness, worker):
                given = {"agent": "double", "inputs": list(range(count)), "at_once": 50}
                began = time.perf_counter()
                run, output = harness.call(result(harness.client, team, given))
                each = (time.perf_counter() - began) / count * 1000
                assert output == [2 * number for number in range(count)]
                peak = int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{worker.pid}/status").read_text())[1]) / 1024
                events, size = map(max, zip(*harness.call(histories(harness.client, run)), strict=True))
                print(
                    f"{team:14}{count:7,} tasks: {each:.1f} ms a task, worker's peak {peak:.0f} MB, "
                    f"largest history {events:,} events and {size / 1e6:.2f} MB",
                    flush=True,
                )


def waiting(stack):
    async def look(client, runs):
        temporal = await client.temporal()
        described = await bounded(lambda run: temporal.get_workflow_handle(run).describe(), runs, 20)
        activities = sum(len(one.raw_description.pending_activities) for one in described)
        return activities, sum(one.history_length for one in described)

    async def measure(client, process):
        async def idle():
            before = sum(process.cpu_times()[:2])
            await asyncio.sleep(20)
            return (sum(process.cpu_times()[:2]) - before) / 20

        empty = await idle()
        runs = await bounded(lambda text: client.start("reviewed", text), new_prompts(1000), 8)
        while len(await client.reviews()) < len(runs):
            await asyncio.sleep(1)
        while (state := await look(client, runs))[0] or state != await look(client, runs):
            await asyncio.sleep(1)  # the last runs are still on their way to waiting
        _, events = state
        busy = await idle()
        activities, later = await look(client, runs)
        print(
            f"1,000 runs waiting for review: {activities} activities pending, {later - events} new history events in "
            f"20 s, worker at {busy:.1%} of a core ({empty:.1%} with no runs) "
            f"and {process.memory_info().rss / 2**20:.0f} MB"
        )

    with serving(stack) as (harness, worker):
        harness.call(asyncio.wait_for(measure(harness.client, psutil.Process(worker.pid)), 900))


def history(stack):
    with serving(stack) as (harness, _):
        given = {"agent": "instant", "inputs": new_prompts(100), "at_once": 25}
        run, _ = harness.call(result(harness.client, "fan_out", given))
        [(events, size)] = harness.call(histories(harness.client, run))
        print(f"History for each of 100 subagents: {events / 100:.1f} events, {size / 100:.0f} bytes")


def commands(stack):
    with serving(stack) as (harness, _):
        harness.call(result(harness.client, "fan_out", {"agent": "double", "inputs": list(range(20)), "at_once": 8}))
        for words in (["--help"], ["show", "last"]):
            seconds = []
            for _ in range(9):
                began, command = time.perf_counter(), [sys.executable, "-m", "retinue", *words]
                subprocess.run(command, cwd=harness.project, env=harness.env, capture_output=True, check=True)
                seconds.append(time.perf_counter() - began)
            print(f"retinue {' '.join(words)}: {statistics.median(seconds):.2f} s, the median of 9")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (history, commands, waiting, wide)}
    if not set(sys.argv[1:]) <= set(parts):
        raise SystemExit(__doc__)
    with servers() as stack:
        for name in sys.argv[1:] or parts:
            parts[name](stack)

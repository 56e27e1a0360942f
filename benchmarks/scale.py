"""Wide runs, long tasks, large inputs, runs that wait, the size of histories, and how quickly the command starts.

python benchmarks/scale.py [wide] [delegations] [approvals] [turns] [items] [waiting] [history] [commands]
"""

import asyncio
import os
import re
import statistics
import subprocess
import sys
import time
from pathlib import Path

import psutil
from rig import result, servers, serving
from workload import bounded, new_prompts

from retinue.testing import Call


async def histories(client, run):
    """The events and bytes of a run's own history, then of each of its child workflows."""
    history = await (await client.temporal()).get_workflow_handle(run).fetch_history()
    sizes = [(len(history.events), sum(event.ByteSize() for event in history.events))]
    for event in history.events:
        if child := event.child_workflow_execution_started_event_attributes.workflow_execution.workflow_id:
            sizes += await histories(client, child)
    return sizes


def peak_memory(worker):
    """In MB, as Linux gives it."""
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{worker.pid}/status").read_text())[1]) / 1024


def cpu_seconds(process):
    return sum(psutil.Process(process.pid).cpu_times()[:2])


def wide(stack):
    """Temporal warns at 10,240 events or 10 MB in a history."""
    for team in ("fan_out", "fan_out_yaml"):
        for count in (2000, 20_000):
            with serving(stack) as (harness, worker):
                given = {"agent": "double", "inputs": list(range(count)), "at_once": 50}
                began = time.perf_counter()
                run, output = harness.call(result(harness.client, team, given))
                each = (time.perf_counter() - began) / count * 1000
                assert output == [2 * number for number in range(count)]
                peak = peak_memory(worker)
                events, size = map(max, zip(*harness.call(histories(harness.client, run)), strict=True))
                print(
                    f"{team:14}{count:7,} tasks: {each:.1f} ms a task, worker's peak {peak:.0f} MB, "
                    f"largest history {events:,} events and {size / 1e6:.2f} MB",
                    flush=True,
                )


def scripted(ask):
    """The input says which call to make, and how many times."""
    tool, count = ask.prompt.split()
    if ask.turn > int(count):
        return "done"
    if tool == "delegate":
        return Call("delegate", agent="double", input=ask.turn, call_reason="It is their job.")
    return Call(tool, number=ask.turn)


async def approve_all(client):
    while True:
        for review in await client.reviews():
            await client.decide(review.review_id, "approve")
        await asyncio.sleep(0.01)


def in_sequence(stack, tool, sizes, teams):
    """Times one task that makes a call again and again. The model answers at once, over HTTP, from this process."""

    async def measure(harness, worker, team, count):
        approving = asyncio.create_task(approve_all(harness.client) if tool == "sign" else asyncio.sleep(0))
        began, cpu_before = time.perf_counter(), cpu_seconds(worker)
        _, output = await result(harness.client, team, {"text": f"{tool} {count}"})
        seconds, cpu = time.perf_counter() - began, cpu_seconds(worker) - cpu_before
        approving.cancel()
        harness.model.asks.clear()
        assert output == "done"
        return seconds / count * 1000, cpu / count * 1000

    with serving(stack) as (harness, worker):
        harness.model.script = scripted
        for team in teams:
            harness.call(measure(harness, worker, team, 3))  # warms up
            rounds = [[harness.call(measure(harness, worker, team, size)) for size in sizes] for _ in range(3)]
            (few, few_cpu), (many, many_cpu) = (
                map(statistics.median, zip(*of_size, strict=True)) for of_size in zip(*rounds, strict=True)
            )
            print(
                f"{team:14}{tool} {sizes[0]} and {sizes[1]} times: {few:.1f} and {many:.1f} ms each "
                f"({many / few:.2f} times), of the worker's CPU {few_cpu:.1f} and {many_cpu:.1f} ms "
                f"({many_cpu / few_cpu:.2f} times)",
                flush=True,
            )


def delegations(stack):
    in_sequence(stack, "delegate", (20, 200), ("long_declared", "long_agent", "long_function"))


def approvals(stack):
    in_sequence(stack, "sign", (20, 200), ("long_declared", "long_agent", "long_function"))


def turns(stack):
    in_sequence(stack, "look_up", (30, 300), ("long_declared", "long_agent"))


def items(stack):
    """Each size gets a new worker, since a peak never falls."""
    for team in ("fan_out", "large_items"):
        measured = []
        for count in (100, 1000):
            with serving(stack) as (harness, worker):
                given = {"agent": "length", "inputs": [os.urandom(10_000).hex() for _ in range(count)], "at_once": 50}
                began, cpu_before = time.perf_counter(), cpu_seconds(worker)
                assert harness.call(result(harness.client, team, given))[1] == [20_000] * count
                measured.append((peak_memory(worker), time.perf_counter() - began, cpu_seconds(worker) - cpu_before))
        peaks, seconds, cpu = zip(*measured, strict=True)
        print(
            f"{team:14}100 and 1,000 items of 20 KB: worker's peak {peaks[0]:.0f} and {peaks[1]:.0f} MB "
            f"({peaks[1] - peaks[0]:.0f} MB more), in {seconds[0]:.1f} and {seconds[1]:.1f} s, "
            f"of the worker's CPU {cpu[0]:.1f} and {cpu[1]:.1f} s",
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
            before = cpu_seconds(process)
            await asyncio.sleep(20)
            return (cpu_seconds(process) - before) / 20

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
    parts = {part.__name__: part for part in (history, commands, waiting, wide, delegations, approvals, turns, items)}
    if not set(sys.argv[1:]) <= set(parts):
        raise SystemExit(__doc__)
    with servers() as stack:
        for name in sys.argv[1:] or parts:
            parts[name](stack)

"""Wide runs, long tasks, large inputs, runs that wait, the size of histories, and how quickly the command starts."""

import argparse
import asyncio
import os
import re
import signal
import statistics
import subprocess
import sys
import time
from contextlib import suppress
from datetime import timedelta
from functools import partial
from pathlib import Path

import psutil
from rig import result, servers, serving, sql, start_serving
from workload import bounded, new_prompts

from retinue.testing import Call

GROWTH = ("delegations", "turns", "items")
ROUNDS = 3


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
    """Of a process and its children, such as Postgres has for each connection."""
    parent, seconds = psutil.Process(process.pid), 0
    for one in (parent, *parent.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):  # once it has ended, its parent's times include it
            seconds += sum(one.cpu_times()[:4])
    return seconds


def clocks(stack, worker):
    """In seconds. Other load on the machine stretches wall time far more than CPU time."""
    return {
        "wall time": time.perf_counter(),
        "worker's CPU": cpu_seconds(worker),
        "servers' CPU": sum(cpu_seconds(service) for service in stack.status() if service.pid),
    }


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


def at_two_sizes(stack, team, sizes, case):
    """Runs the team at each size on a new worker. `case(size)` gives the input, the output and the number of tasks."""
    for size in sizes:
        with serving(stack) as (harness, worker):
            harness.call(result(harness.client, team, case(2)[0]))  # warms up
            given, expected, tasks = case(size)
            before = clocks(stack, worker)
            run, output = harness.call(result(harness.client, team, given))
            each = {name: (now - before[name]) / tasks * 1000 for name, now in clocks(stack, worker).items()}
            assert output == expected
            found = harness.call(histories(harness.client, run))
            events, length = map(max, zip(*found, strict=True))
            print(
                f"{team} of {size:,}, {tasks:,} tasks: {', '.join(f'{name} {ms:.1f} ms' for name, ms in each.items())} "
                f"a task, worker's peak {peak_memory(worker):.0f} MB, "
                f"largest of {len(found)} histories {events:,} events and {length / 1e6:.2f} MB",
                flush=True,
            )


def pipeline(stack):
    """Only the tasks of the three steps are counted, and not their groups."""

    def case(items):
        return {"inputs": list(range(items))}, [8 * item for item in range(items)], 3 * items

    at_two_sizes(stack, "pipeline", (500, 5000), case)


def loop(stack):
    at_two_sizes(stack, "rounds", (20, 200), lambda rounds: ({"rounds": rounds}, 4 * rounds, 2 * rounds))


def cpu_by_process(stack, worker):
    servers = {service.name: cpu_seconds(service) for service in stack.status() if service.pid}
    return {"worker": cpu_seconds(worker), **servers}


def cpu_for_each(before, after, count):
    return ", ".join(f"{name} {(after[name] - before[name]) / count * 1000:.1f}" for name in after) + " ms of CPU"


def memory(worker):
    return f"worker at {psutil.Process(worker.pid).memory_info().rss / 2**20:.0f} MB"


def until_count(harness, query, least):
    """Waits until the query gives that number or more, and returns the number."""
    while (found := harness.call(sql(harness, query)) or 0) < least:
        time.sleep(2)
    return found


def one_run(stack, count=200_000, task_timeout=None):
    """Prints each twentieth of one very wide run. Before the last, a new worker must take the run over."""
    created, step = "SELECT max(n) - 1 FROM retinue.tasks", count // 20
    with serving(stack) as (harness, worker):
        run, given = "wide", {"agent": "double", "inputs": list(range(count)), "at_once": 50}
        options = {"id": run, "task_queue": harness.env["RETINUE_TASK_QUEUE"], "task_timeout": task_timeout}
        handle = harness.call(harness.call(harness.client.temporal()).start_workflow("fan_out", given, **options))
        done, before = until_count(harness, created, 1), cpu_by_process(stack, worker)
        while done < count - step:
            earlier, done = done, until_count(harness, created, min(done // step * step + step, count))
            after = cpu_by_process(stack, worker)
            print(f"{done:7,} tasks: {cpu_for_each(before, after, done - earlier)} each, {memory(worker)}", flush=True)
            before = after

        worker.kill()
        began, worker = time.perf_counter(), start_serving(harness)
        until_count(harness, created, min(done + 1, count))
        print(f"after kill -9, the next tasks are created in {time.perf_counter() - began:.0f} s", flush=True)
        assert harness.call(handle.result()) == [2 * number for number in range(count)]
        stored = harness.call(sql(harness, "SELECT pg_database_size(current_database())")) / count
        print(f"the new worker's peak is {peak_memory(worker):.0f} MB; Postgres holds {stored:,.0f} bytes a task")
        (events, size), *shards = harness.call(histories(harness.client, run))
        print(f"its history has {events:,} events and {size / 1e6:.1f} MB; {len(shards)} shards, at most {max(shards)}")


def open_runs(stack, count=10_000):
    """Prints each tenth of that many runs, which all wait for a review."""
    waiting_now, step = "SELECT count(*) FROM retinue.reviews WHERE decision IS NULL", count // 10
    with serving(stack) as (harness, worker):
        client, runs = harness.client, []
        while len(runs) < count:
            before = cpu_by_process(stack, worker)
            runs += harness.call(bounded(lambda text: client.start("reviewed", text), new_prompts(step), 8))
            until_count(harness, waiting_now, len(runs))
            each = cpu_for_each(before, cpu_by_process(stack, worker), step)
            print(f"{len(runs):7,} open runs: {each} each, {memory(worker)}", flush=True)

        time.sleep(20)
        before = cpu_by_process(stack, worker)
        time.sleep(60)
        print(f"while all wait: {cpu_for_each(before, cpu_by_process(stack, worker), 60)} a second", flush=True)
        [review], began = harness.call(client.reviews(runs[0])), time.perf_counter()
        harness.call(client.decide(review.review_id, "approve"))
        assert harness.wait(runs[0]).status == "succeeded"
        print(f"the oldest run ends {time.perf_counter() - began:.1f} s after its approval", flush=True)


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
        before = clocks(stack, worker)
        _, output = await result(harness.client, team, {"text": f"{tool} {count}"})
        after = clocks(stack, worker)
        approving.cancel()
        harness.model.asks.clear()
        assert output == "done"
        return {name: (after[name] - before[name]) / count * 1000 for name in after}

    with serving(stack) as (harness, worker):
        harness.model.script = scripted
        for team in teams:
            harness.call(measure(harness, worker, team, 3))  # warms up
            rounds = [[harness.call(measure(harness, worker, team, size)) for size in sizes] for _ in range(ROUNDS)]
            print(f"{team}: each {tool}, of {sizes[0]} and of {sizes[1]} in sequence")
            for name in rounds[0][0]:
                few, many = (statistics.median(one[name] for one in of_size) for of_size in zip(*rounds, strict=True))
                print(f"  {name:14}{few:7.1f} and {many:7.1f} ms, {many / few:.2f} times", flush=True)


def delegations(stack):
    in_sequence(stack, "delegate", (20, 200), ("long_declared", "long_agent", "long_function"))


def approvals(stack):
    in_sequence(stack, "sign", (20, 200), ("long_declared",))


def turns(stack):
    in_sequence(stack, "look_up", (30, 300), ("long_declared", "long_agent"))


def effects(stack):
    in_sequence(stack, "post", (30, 300), ("long_declared",))


def items(stack):
    """Each size gets a new worker, since a peak never falls."""
    for team in ("fan_out", "large_items"):
        peaks = []
        for count in (100, 1000):
            with serving(stack) as (harness, worker):
                given = {"agent": "length", "inputs": [os.urandom(10_000).hex() for _ in range(count)], "at_once": 50}
                before = clocks(stack, worker)
                assert harness.call(result(harness.client, team, given))[1] == [20_000] * count
                spent = ", ".join(f"{name} {now - before[name]:.1f} s" for name, now in clocks(stack, worker).items())
                peaks.append(peak_memory(worker))
                print(f"{team}: {count:,} items of 20 KB, worker's peak {peaks[-1]:.0f} MB, {spent}", flush=True)
        print(f"  the larger run adds {peaks[1] - peaks[0]:.0f} MB", flush=True)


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
    usual = (history, commands, waiting, wide, pipeline, loop, delegations, approvals, turns, effects, items)
    parts = {part.__name__: part for part in (*usual, one_run, open_runs)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"Any of {', '.join(parts)}. The last two take long.")
    parser.add_argument("--growth", action="store_true", help=f"Only {', '.join(GROWTH)}: each at two sizes.")
    parser.add_argument("--size", type=int, help="The tasks of one_run, or the runs of open_runs.")
    parser.add_argument("--task-timeout", type=int, metavar="SECONDS", help="For the workflow tasks of one_run.")
    options = parser.parse_args()
    if options.task_timeout:
        parts["one_run"] = partial(one_run, task_timeout=timedelta(seconds=options.task_timeout))
    if unknown := [name for name in options.parts if name not in parts]:
        parser.error(f"No part is called {unknown[0]!r}. Choose from {', '.join(parts)}.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that `timeout` leaves no server behind
    with servers() as stack:
        for part in [parts[name] for name in [*options.parts, *(GROWTH if options.growth else ())]] or usual:
            part(stack, *([options.size] if options.size and part not in usual else []))

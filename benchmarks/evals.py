"""An eval of 5,000 recorded tasks beside the ordinary run that recorded them: time a task, and memory."""

import argparse
import os
import subprocess
import sys
import time

from rig import result, servers, serving, start_serving
from scale import clocks, peak_memory
from workload import new_prompts


def measured(stack, worker, count, work):
    """Prints the milliseconds a task, and gives them."""
    before = clocks(stack, worker)
    own = work() or 0
    each = {name: (now - before[name]) / count * 1000 for name, now in clocks(stack, worker).items()}
    each["all CPU"] = each["worker's CPU"] + each["servers' CPU"] + own / count * 1000
    print("  " + ", ".join(f"{name} {ms:.1f} ms" for name, ms in each.items()), end="; ")
    print(f"worker's peak {peak_memory(worker):.0f} MB", flush=True)
    return each


def compare(stack, count):
    with serving(stack) as (harness, worker):

        def ordinary():
            began = time.process_time()
            harness.call(result(harness.client, "declared", {"inputs": new_prompts(count)}))
            return time.process_time() - began

        def evaluate():
            """The time of choosing the cases counts, and that of the report."""
            began = time.process_time()
            run = harness.call(harness.client.start_eval("declared", agent="reader"))
            harness.call(harness.call(harness.client.temporal()).get_workflow_handle(run).result())
            assert harness.call(harness.client.eval_report(run)).candidates[0].same == count
            return time.process_time() - began

        print(f"{count:,} tasks of an ordinary run, and then as cases:")
        first = measured(stack, worker, count, ordinary)
        worker.terminate()
        worker.wait()
        worker = start_serving(harness)
        second = measured(stack, worker, count, evaluate)
        print("  ratio: " + ", ".join(f"{name} {second[name] / first[name]:.2f}" for name in first))
        for words in (["eval", "declared", "--agent", "reader", "--dry-run"], ["report", "last"]):
            print(f"  peak of `retinue {' '.join(words)}`: {command_peak(harness, words):.0f} MB", flush=True)
        worker.terminate()


def command_peak(harness, words):
    """In MB."""
    command = [sys.executable, "-m", "retinue", *words]
    process = subprocess.Popen(command, cwd=harness.project, env=harness.env, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return usage.ru_maxrss / 1024


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("counts", nargs="*", type=int, default=[1000, 5000])
    counts = parser.parse_args().counts
    with servers() as stack:
        for count in counts:
            compare(stack, count)

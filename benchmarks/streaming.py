"""What a listener costs a worker, and how long text takes to reach one.

    python benchmarks/streaming.py

An agent writes 1,000 tokens, one each 5 ms.
"""

import asyncio
import bisect
import statistics
import time

import psutil
from rig import project_of, start_serving

from retinue.testing import Say, Slowly

TEAM = "agents: [{name: writer, instructions: Write.}]"
ANSWER = "The fleet grew by twelve vessels in the year. " * 87
ROUNDS = 5


def main():
    with project_of({"workflows/writer.yaml": TEAM}) as harness:
        worker, written_at = psutil.Process(start_serving(harness).pid), []
        harness.model.script = lambda ask: Slowly(
            Say(ANSWER), lambda _: written_at.append(time.monotonic()) or time.sleep(0.005)
        )

        async def write(listens):
            """Returns the worker's CPU seconds, and how long each token took to reach the listener."""
            written_at.clear()
            before, lengths, read_at = sum(worker.cpu_times()[:2]), [0], []
            run = await harness.client.start("writer", "go", stream=listens)
            if listens:
                async for item in harness.client.stream(run):
                    if item.type == "text":
                        lengths.append(lengths[-1] + len(item.text))
                        read_at.append(time.monotonic())
            await harness.client.wait(run)
            await asyncio.sleep(0.2)
            ends = (min(4 * (number + 1), len(ANSWER)) for number in range(len(written_at) * listens))
            delays = [
                read_at[bisect.bisect_left(lengths, end) - 1] - at for end, at in zip(ends, written_at, strict=False)
            ]
            return sum(worker.cpu_times()[:2]) - before, delays

        harness.call(write(True))  # the first call imports the provider's library
        for listens in (False, True):
            rounds = [harness.call(write(listens)) for _ in range(ROUNDS)]
            cpu = statistics.median(seconds for seconds, _ in rounds)
            print(f"{'a listener' if listens else 'no listener':12} {cpu * 1000:.0f} ms of the worker's CPU for a run")
        delays = [delay for _, delays in rounds for delay in delays]
        median, slow = statistics.median(delays), statistics.quantiles(delays, n=100)[-1]
        print(f"from the model to the listener: median {median * 1000:.0f} ms, 99th percentile {slow * 1000:.0f} ms")


if __name__ == "__main__":
    main()

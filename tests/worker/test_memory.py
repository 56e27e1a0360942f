"""A worker frees the workflows that have left its cache. `benchmarks/scale.py open_runs` measures the real thing."""

import subprocess
import sys

from retinue.worker.process import GC_THRESHOLDS

CACHE = 1000
"""Temporal's default."""
PASSING_WORKFLOWS = f"""
import collections, gc, weakref

class Workflow:
    def __init__(self):
        self.parts = [[self] for _ in range(250)]  # about as many objects as a real one leaves in cycles

gc.set_threshold(*{GC_THRESHOLDS})
cache, in_memory, most = collections.deque(maxlen={CACHE}), weakref.WeakSet(), 0
for _ in range(10_000):
    cache.append(Workflow())
    in_memory.add(cache[-1])
    most = max(most, len(in_memory))
print(most)
"""


def test_of_10_000_workflows_few_more_than_the_cached_are_in_memory_at_once():
    most = int(subprocess.check_output([sys.executable, "-c", PASSING_WORKFLOWS]))
    assert CACHE <= most < 3 * CACHE

"""How long questions take with a large record: `python benchmarks/queries.py`.

It makes one real run of 200 tasks, each of 5 model calls and 4 tool calls with results of 2 KB, and clones its rows
in a scratch database until that holds a million events. Each task of a clone has an input and an output of its own. One
more clone has each task a hundred times over. A worker then indexes them for search. The times are the client's:
queries, decoding, masking and the typed answer.
"""

import argparse
import asyncio
import statistics
import subprocess
import time
from collections.abc import Awaitable, Callable

import asyncpg
from cloning import clone, make_distinct, multiply, row_counts
from rig import project_of, start_serving

from retinue.client import Client
from retinue.testing import Ask, Call, Reply

TASKS = 200
TARGET_MS, SEARCH_TARGET_MS, EXPLAIN_TARGET_MS = 200, 500, 1000

TEAM = """
concurrency: 25
agents: [{name: reader, tools: [page], backoff: {initial: 10ms}}]
steps: [{id: read, agent: reader, for_each: "${{ input.shops }}", prompt: "Shop ${{ item }}"}]
"""
TOOLS = """
from retinue import tool

@tool(effect="read")
def page(shop: int, number: int) -> str:
    return f"It sold {shop * 7 + 10_000}.{number}25 tons. " + "Nothing else happened that day. " * 64
"""


def scripted() -> Callable[[Ask], object]:
    refused: set[int] = set()

    def script(ask: Ask) -> object:
        shop = int(ask.prompt.split()[1])
        if shop % 20 == 0 and shop not in refused:  # one task in twenty is retried
            refused.add(shop)
            return Reply(500)
        return Call("page", shop=shop, number=ask.turn) if ask.turn < 5 else ask.news[0].partition(". ")[0]

    return script


async def measure(name: str, ask: Callable[[], Awaitable[object]], repeats: int, *, target: int = 0) -> None:
    times = []
    for _ in range(repeats + 1):
        began = time.perf_counter()
        await ask()
        times.append((time.perf_counter() - began) * 1000)
    median = statistics.median(times[1:])
    verdict = f"{target} ms: {'met' if median <= target else 'MISSED'}" if target else ""
    print(f"{name:<52}{median:>10.0f}{times[0]:>10.0f}  {verdict}", flush=True)


async def fill(url: str, events: int) -> None:
    db = await asyncpg.connect(url)
    await multiply(db, events)
    await clone(db, "wide", 1, width=100)
    await make_distinct(db)
    print(await row_counts(db))
    await db.close()


async def until_indexed(url: str) -> None:
    db, began = await asyncpg.connect(url), time.perf_counter()
    while await db.fetchval("SELECT EXISTS (TABLE retinue.search_backlog)"):
        await asyncio.sleep(0.5)
    size = await db.fetchval("SELECT pg_size_pretty(pg_total_relation_size('retinue.search_index'))")
    print(f"A worker indexed them in {time.perf_counter() - began:.0f} s, which takes {size}")
    await db.execute("VACUUM ANALYZE")
    await db.close()


async def search(client: Client, text: str, found: int, repeats: int) -> None:
    assert len(await client.tasks(text=text, limit=20)) == found, text
    await measure(
        f"tasks --text '{text}', {found} found",
        lambda: client.tasks(text=text, limit=20),
        repeats,
        target=SEARCH_TARGET_MS,
    )


async def benchmark(client: Client, repeats: int) -> None:
    print(f"{'':<52}{'median ms':>10}{'first':>10}  target")
    figure = f"{123 * 7 + 10_000}.425"
    traced = await client.why("real", figure)
    assert (traced.in_output, traced.origin) == (True, "tool")
    await measure("show, 200 tasks", lambda: client.show("real"), repeats, target=TARGET_MS)
    await measure("why FIGURE, 200 tasks", lambda: client.why("real", figure), repeats, target=TARGET_MS)
    await measure("runs", client.runs, repeats, target=TARGET_MS)
    await measure("stats", client.stats, repeats, target=TARGET_MS)
    await measure("show RUN KEY", lambda: client.task("real", "read.123"), repeats)
    await measure("why TEXT, which is nowhere", lambda: client.why("real", "walrus"), repeats)
    await measure("why, all 200 figures", lambda: client.why("real"), repeats)
    await measure("explain", lambda: client.explain("real"), repeats)
    await measure("diff", lambda: client.diff("real", "clone-0"), repeats)
    await measure("tasks", client.tasks, repeats)
    await measure("tasks --status failed, none found", lambda: client.tasks(status="failed"), repeats)
    await search(client, "walrus", 0, repeats)
    await search(client, "sold", 20, repeats)
    await search(client, "tons 10,861.4 clone-0", 1, repeats)
    await search(client, "861.42", 20, repeats)
    await measure("runs --text, none found", lambda: client.runs(text="walrus"), repeats, target=SEARCH_TARGET_MS)

    print("One run of 20,000 tasks")
    await measure("a page of its tree", lambda: client.children("wide", offset=19_900), repeats)
    await measure("show RUN KEY", lambda: client.task("wide", "read.123-50"), repeats)
    await measure("why FIGURE", lambda: client.why("wide", figure), 1)
    await measure("why WORD, which every task has", lambda: client.why("wide", "sold"), 1)
    await measure("explain", lambda: client.explain("wide"), repeats, target=EXPLAIN_TARGET_MS)
    await measure("diff with a run of 200", lambda: client.diff("real", "wide"), 1)
    await measure("tasks RUN --text, none found", lambda: client.tasks("wide", text="walrus"), repeats)


def make_real_run(harness):
    """Makes the run that is cloned, and stops its worker."""
    worker = harness.start_worker(log=subprocess.DEVNULL)
    run = harness.wait(harness.start("shops", {"shops": list(range(TASKS))}, id="real"), timeout=600)
    assert run.status == "succeeded", run.error
    worker.terminate()
    worker.wait()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    with project_of({"workflows/shops.yaml": TEAM, "activities/pages.py": TOOLS}) as harness:
        harness.model.script = scripted()
        make_real_run(harness)
        harness.call(fill(url := harness.env["RETINUE_DATABASE_URL"], options.events))
        unindexed = measure("tasks --text, none found, before indexing", lambda: harness.client.tasks(text="walrus"), 1)
        harness.call(unindexed)
        worker = start_serving(harness)
        harness.call(until_indexed(url))
        worker.terminate()
        worker.wait()
        harness.call(benchmark(harness.client, options.repeats))


if __name__ == "__main__":
    main()

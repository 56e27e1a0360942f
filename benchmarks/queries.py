"""How long questions take with a large record: `python benchmarks/queries.py`.

It makes one real run of 200 tasks, each of 5 model calls and 4 tool calls with results of 2 KB, and clones its rows
in a scratch database until that holds a million events. The clones share their snapshots. One more clone has each
task a hundred times over, with inputs and outputs of their own. The times are the client's: queries, decoding,
masking and the typed answer.
"""

import argparse
import math
import statistics
import subprocess
import time
from collections.abc import Awaitable, Callable
from typing import Any

import asyncpg
from rig import project_of

from retinue.client import Client
from retinue.testing import Ask, Call, Reply

TASKS = 200
TARGET_MS = 200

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

_IDS = ("task_id", "root_id", "parent_id", "parent_task_id", "trace_id", "event_id")
_ROOT = "(SELECT root_id FROM retinue.runs WHERE run_id = 'real')"
_OF_RUN = "task_id IN (SELECT task_id FROM retinue.tasks WHERE run_id = 'real')"
_ROWS = {"runs": "run_id = 'real'", "tasks": _OF_RUN, "attempts": _OF_RUN, "calls": _OF_RUN, "events": _OF_RUN}


def scripted() -> Callable[[Ask], object]:
    refused: set[int] = set()

    def script(ask: Ask) -> object:
        shop = int(ask.prompt.split()[1])
        if shop % 20 == 0 and shop not in refused:  # one task in twenty is retried
            refused.add(shop)
            return Reply(500)
        return Call("page", shop=shop, number=ask.turn) if ask.turn < 5 else ask.news[0].partition(". ")[0]

    return script


async def clone(db: Any, run_id: str, hours_ago: float, width: int = 1) -> None:
    """With a `width`, each task but the root is there that many times."""
    async with db.transaction():
        for table, rows in _ROWS.items():
            values = {}
            for column in (await db.prepare(f"SELECT * FROM retinue.{table}")).get_attributes():
                name = column.name
                if name in _IDS:
                    own = f"CASE WHEN {name} = {_ROOT} THEN 1 ELSE copy END"
                    values[name] = f"md5({name} || '{run_id}' || {own})"
                elif column.type.name == "timestamptz":
                    values[name] = f"{name} - interval '{hours_ago} hours'"
                elif name != "n":
                    apart = f"CASE WHEN copy = 1 THEN {name} ELSE {name} || '-' || copy END"
                    values[name] = {"run_id": f"'{run_id}'", "key": apart, "identity": apart}.get(name, name)
            once = "true" if table == "runs" else f"task_id = {_ROOT}"
            await db.execute(
                f"INSERT INTO retinue.{table} ({', '.join(values)}) SELECT {', '.join(values.values())} "
                f"FROM retinue.{table}, generate_series(1, {width}) copy WHERE {rows} AND (copy = 1 OR NOT ({once})) "
                f"ORDER BY copy{', n' * (table in ('tasks', 'calls', 'events'))}"
            )


async def widen(db: Any) -> None:
    await clone(db, "wide", 1, width=100)
    for side in ("input", "output"):
        await db.execute(f"""
            WITH own AS (
                SELECT task_id,
                       convert_to(rtrim(convert_from(body, 'UTF8'), '"') || ' as ' || key || '"', 'UTF8') AS body
                FROM retinue.tasks JOIN retinue.snapshots ON digest = {side} WHERE run_id = 'wide' AND key LIKE '%-%'
            ), kept AS (
                INSERT INTO retinue.snapshots (digest, size, body)
                SELECT encode(sha256(body), 'hex'), length(body), body FROM own
            )
            UPDATE retinue.tasks t SET {side} = encode(sha256(own.body), 'hex')
            FROM own WHERE t.task_id = own.task_id""")


async def measure(name: str, ask: Callable[[], Awaitable[object]], repeats: int, *, target: bool = False) -> None:
    times = []
    for _ in range(repeats + 1):
        began = time.perf_counter()
        await ask()
        times.append((time.perf_counter() - began) * 1000)
    median = statistics.median(times[1:])
    verdict = ("met" if median <= TARGET_MS else "MISSED") if target else ""
    print(f"{name:<44}{median:>10.0f}{times[0]:>10.0f}  {verdict}", flush=True)


async def benchmark(client: Client, url: str, events: int, repeats: int) -> None:
    db = await asyncpg.connect(url)
    clones = math.ceil(events / await db.fetchval("SELECT count(*) FROM retinue.events")) - 1
    for number in range(clones):
        await clone(db, f"clone-{number}", 30 * 24 * (clones - number) / clones)
    await db.execute("VACUUM ANALYZE")
    counts = [f"{await db.fetchval(f'SELECT count(*) FROM retinue.{table}'):,} {table}" for table in _ROWS]
    print(", ".join(counts))
    print(f"{'':<44}{'median ms':>10}{'first':>10}  target {TARGET_MS} ms")

    figure = f"{123 * 7 + 10_000}.425"
    traced = await client.why("real", figure)
    assert (traced.in_output, traced.origin) == (True, "tool")
    await measure("show, 200 tasks", lambda: client.show("real"), repeats, target=True)
    await measure("why FIGURE, 200 tasks", lambda: client.why("real", figure), repeats, target=True)
    await measure("runs", client.runs, repeats, target=True)
    await measure("stats", client.stats, repeats, target=True)
    await measure("show RUN KEY", lambda: client.task("real", "read.123"), repeats)
    await measure("why TEXT, which is nowhere", lambda: client.why("real", "walrus"), repeats)
    await measure("why, all 200 figures", lambda: client.why("real"), repeats)
    await measure("explain", lambda: client.explain("real"), repeats)
    await measure("diff", lambda: client.diff("real", "last"), repeats)
    await measure("tasks", client.tasks, repeats)
    await measure("tasks --status failed, none found", lambda: client.tasks(status="failed"), repeats)
    await measure("tasks --text, none found", lambda: client.tasks(text="walrus"), 1)

    await widen(db)
    await db.execute("VACUUM ANALYZE")
    await db.close()
    print("One run of 20,000 tasks")
    await measure("a page of its tree", lambda: client.children("wide", offset=19_900), repeats)
    await measure("show RUN KEY", lambda: client.task("wide", "read.123-50"), repeats)
    await measure("why FIGURE", lambda: client.why("wide", figure), 1)
    await measure("why WORD, which every task has", lambda: client.why("wide", "sold"), 1)
    await measure("explain", lambda: client.explain("wide"), 1)
    await measure("diff with a run of 200", lambda: client.diff("real", "wide"), 1)
    await measure("tasks RUN --text, none found", lambda: client.tasks("wide", text="walrus"), 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    with project_of({"workflows/shops.yaml": TEAM, "activities/pages.py": TOOLS}) as harness:
        harness.model.script = scripted()
        worker = harness.start_worker(log=subprocess.DEVNULL)
        run = harness.wait(harness.start("shops", {"shops": list(range(TASKS))}, id="real"), timeout=600)
        assert run.status == "succeeded", run.error
        worker.terminate()
        worker.wait()
        harness.call(benchmark(harness.client, harness.env["RETINUE_DATABASE_URL"], options.events, options.repeats))


if __name__ == "__main__":
    main()

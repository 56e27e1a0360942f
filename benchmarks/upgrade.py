"""How long each change to the schema takes on a large record: `python benchmarks/upgrade.py`.

It makes one real run of 200 tasks, each of 5 model calls and 4 tool calls, the last of them to a `once` tool. It copies
that run into a database with the schema of the first release, and clones it there until there are a million events.
Then it applies the later migrations in one transaction, as `retinue migrate` does, and times each.
"""

import argparse
import time
from importlib.resources import files
from typing import Any
from urllib.parse import urlsplit

import asyncpg
from cloning import ROWS, columns_of, make_distinct, multiply, row_counts
from queries import TASKS, TEAM, TOOLS, make_real_run, scripted
from rig import project_of

from retinue.client import Client
from retinue.storage import queries
from retinue.storage.connection import SingleConnection
from retinue.testing import Ask, Call, Harness

FIRST_RELEASE = 6
MIGRATIONS = sorted((files("retinue.storage") / "migrations").iterdir(), key=lambda file: file.name)
ONCE_TOOL = """
@tool
def order(shop: int) -> str:
    return f"Ordered for shop {shop}."
"""


def ordering() -> Any:
    reading = scripted()

    def script(ask: Ask) -> object:
        return Call("order", shop=int(ask.prompt.split()[1])) if ask.turn == 4 else reading(ask)

    return script


async def apply(db: Any, migration: Any) -> None:
    await db.execute(migration.read_text(encoding="utf-8"))
    await queries.schema.record(SingleConnection(db), int(migration.name[:3]), migration.name)


async def copy_real_run(source: Any, db: Any) -> None:
    """Takes only the columns that the older schema has."""
    async with db.transaction():
        for table in ("snapshots", "run_snapshots", *ROWS):
            names = [column.name for column in await columns_of(db, table)]
            rows = await source.fetch(f"SELECT {', '.join(names)} FROM retinue.{table}")
            await db.copy_records_to_table(table, schema_name="retinue", columns=names, records=rows)
            if "n" in names:
                await db.execute(f"SELECT setval('retinue.{table}_n_seq', max(n)) FROM retinue.{table}")


async def benchmark(harness: Harness, events: int) -> None:
    source = await asyncpg.connect(harness.env["RETINUE_DATABASE_URL"])
    await source.execute("CREATE DATABASE older")
    url = urlsplit(harness.env["RETINUE_DATABASE_URL"])._replace(path="/older").geturl()
    db = await asyncpg.connect(url)
    await queries.schema.create_schema(SingleConnection(db))
    await queries.schema.create_table(SingleConnection(db))
    for migration in MIGRATIONS[:FIRST_RELEASE]:
        await apply(db, migration)
    await copy_real_run(source, db)
    await multiply(db, events)
    await make_distinct(db)
    print(await row_counts(db), flush=True)
    await db.execute("CHECKPOINT")

    began = time.perf_counter()
    async with db.transaction():
        for migration in MIGRATIONS[FIRST_RELEASE:]:
            before = time.perf_counter()
            await apply(db, migration)
            print(f"{migration.name:<32}{time.perf_counter() - before:>8.2f} s", flush=True)
    print(f"{'all, with the commit':<32}{time.perf_counter() - began:>8.2f} s")
    await db.close()
    await source.close()

    async with Client(harness.project, environ=harness.env | {"RETINUE_DATABASE_URL": url}) as client:
        assert (await client.show("clone-0")).counts == {"succeeded": TASKS}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=1_000_000)
    options = parser.parse_args()
    team = TEAM.replace("[page]", "[page, order]")
    with project_of({"workflows/shops.yaml": team, "activities/pages.py": TOOLS + ONCE_TOOL}) as harness:
        harness.model.script = ordering()
        make_real_run(harness)
        harness.call(benchmark(harness, options.events))


if __name__ == "__main__":
    main()

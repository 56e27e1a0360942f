"""Makes a large record quickly, by copying the rows of the run `real` within a scratch database."""

import math
from typing import Any

_IDS = ("task_id", "root_id", "parent_id", "parent_task_id", "trace_id", "event_id", "lineage")
_ROOT = "(SELECT root_id FROM retinue.runs WHERE run_id = 'real')"
_OF_RUN = "task_id IN (SELECT task_id FROM retinue.tasks WHERE run_id = 'real')"
ROWS = {
    "runs": "run_id = 'real'",
    **dict.fromkeys(("tasks", "attempts", "calls", "events"), _OF_RUN),
    "effects": "run_id = 'real'",
}
"""Each table that is copied, and the condition for the rows of `real` in it."""


async def columns_of(db: Any, table: str) -> Any:
    return (await db.prepare(f"SELECT * FROM retinue.{table}")).get_attributes()


async def clone(db: Any, run_id: str, hours_ago: float, width: int = 1) -> None:
    """With a `width`, each task but the root is there that many times."""
    async with db.transaction():
        for table, rows in ROWS.items():
            values = {}
            for column in await columns_of(db, table):
                name = column.name
                if name in _IDS:
                    own = f"CASE WHEN {name} = {_ROOT} THEN 1 ELSE copy END"
                    values[name] = f"md5({name} || '{run_id}' || {own})"
                elif column.type.name == "timestamptz":
                    values[name] = f"{name} - interval '{hours_ago} hours'"
                elif name != "n":
                    apart = f"CASE WHEN copy = 1 THEN {name} ELSE {name} || '-' || copy END"
                    values[name] = {"run_id": f"'{run_id}'", "key": apart, "identity": apart}.get(name, name)
            once = "true" if table in ("runs", "effects") else f"task_id = {_ROOT}"
            await db.execute(
                f"INSERT INTO retinue.{table} ({', '.join(values)}) SELECT {', '.join(values.values())} "
                f"FROM retinue.{table}, generate_series(1, {width}) copy WHERE {rows} AND (copy = 1 OR NOT ({once})) "
                f"ORDER BY copy{', n' * (table in ('tasks', 'calls', 'events'))}"
            )


async def multiply(db: Any, events: int) -> None:
    """Adds clones, spread over a month, until there are that many events."""
    clones = math.ceil(events / await db.fetchval("SELECT count(*) FROM retinue.events")) - 1
    for number in range(clones):
        await clone(db, f"clone-{number}", 30 * 24 * (clones - number) / clones)


async def make_distinct(db: Any) -> None:
    """Gives each task of a clone an input and an output of its own. Both must be text."""
    for side in ("input", "output"):
        await db.execute(f"""
            WITH own AS (
                SELECT task_id, convert_to(
                    rtrim(convert_from(body, 'UTF8'), '"') || ' as ' || key || ' of ' || run_id || '"', 'UTF8') AS body
                FROM retinue.tasks JOIN retinue.snapshots ON digest = {side}
                WHERE run_id <> 'real' AND parent_id IS NOT NULL
            ), kept AS (
                INSERT INTO retinue.snapshots (digest, size, body)
                SELECT encode(sha256(body), 'hex'), length(body), body FROM own
            )
            UPDATE retinue.tasks t SET {side} = encode(sha256(own.body), 'hex')
            FROM own WHERE t.task_id = own.task_id""")


async def row_counts(db: Any) -> str:
    """Also brings the planner's statistics up to date, as Postgres would in time."""
    await db.execute("VACUUM ANALYZE")
    counts = {table: await db.fetchval(f"SELECT count(*) FROM retinue.{table}") for table in ROWS}
    return ", ".join(f"{count:,} {table}" for table, count in counts.items() if count)

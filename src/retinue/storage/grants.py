"""The least rights that a worker's role needs."""

from typing import Any

from retinue.storage.database import Database, query
from retinue.types.errors import RetinueError
from retinue.types.values import storable


async def grant_worker(db: Database, role: str) -> None:
    async def work(connection: Any, again: bool) -> None:
        standing = await connection.fetchrow(query("grants.standing"), storable(role))
        if standing is None:
            raise RetinueError(
                f"Postgres has no role {role!r}. Create it first: CREATE ROLE NAME LOGIN PASSWORD '...'."
            )
        if not standing["may_grant"]:
            raise RetinueError("Only the owner of the tables can grant. Put that role in RETINUE_DATABASE_URL.")
        if standing["owns"]:
            raise RetinueError(f"Role {role!r} is a superuser or owns the tables, so no grant limits it. Use another.")
        await connection.execute(await connection.fetchval(query("grants.for_worker"), role))

    await db.use(work)

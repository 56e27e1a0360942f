"""The least rights that a worker's role needs."""

from typing import Any

from retinue.storage import queries
from retinue.storage.connection import SingleConnection
from retinue.storage.database import Database
from retinue.types.errors import RetinueError
from retinue.types.values import storable


async def grant_worker(db: Database, role: str) -> None:
    """Gives an existing role what a worker needs in the schema, and takes all else away."""

    async def work(connection: Any, is_retry: bool) -> None:
        session = SingleConnection(connection)
        rights = await queries.grants.rights(session, storable(role))
        if rights is None:
            raise RetinueError(
                f"Postgres has no role {role!r}. Create it first: CREATE ROLE NAME LOGIN PASSWORD '...'."
            )
        if not rights.may_grant:
            raise RetinueError("Only the owner of the tables can grant. Put that role in RETINUE_DATABASE_URL.")
        if rights.owns:
            raise RetinueError(f"Role {role!r} is a superuser or owns the tables, so no grant limits it. Use another.")
        await connection.execute(await queries.grants.worker_script(session, role))
        if missing := await queries.grants.missing(session, role):
            raise RetinueError(
                f"Role {role!r} has its rights on the tables, but cannot reach them. "
                f"Have an administrator run: {'; '.join(missing)}"
            )

    await db.use(work)

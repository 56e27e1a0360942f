"""Brings a database to this release's schema."""

from importlib.resources import files
from typing import Any

from retinue.storage.database import Database, query
from retinue.types.errors import RetinueError


def _migrations() -> dict[int, Any]:
    return {int(file.name[:3]): file for file in (files("retinue.storage") / "migrations").iterdir()}


async def _version(connection: Any) -> int:
    if not await connection.fetchval(query("schema.exists")):
        return 0
    version: int = await connection.fetchval(query("schema.version"))
    if version > max(_migrations()):
        raise RetinueError(f"The database has schema version {version}, from a newer Retinue. Upgrade this install.")
    return version


async def migrate(db: Database, *, upgrade: bool) -> list[str]:
    """Sets an empty database up, and with `upgrade` migrates an older one. Returns the migrations applied."""
    migrations = _migrations()

    async def work(connection: Any, again: bool) -> list[str]:
        if await _version(connection) == max(migrations):
            return []
        async with connection.transaction():
            await connection.execute(query("schema.lock"))  # of several processes, one migrates and the rest wait
            version = await _version(connection)
            due = sorted(number for number in migrations if number > version)
            if version and due and not upgrade:
                raise RetinueError(
                    f"The database has schema version {version} and this Retinue needs {due[-1]}. "
                    "Back it up, then run `retinue migrate`."
                )
            if not version:
                await connection.execute(query("schema.create"))
            for number in due:
                await connection.execute(migrations[number].read_text(encoding="utf-8"))
                await connection.execute(query("schema.record"), number, migrations[number].name)
            return [migrations[number].name for number in due]

    return await db.use(work)

"""Brings a database to this release's schema."""

from importlib.resources import files
from importlib.resources.abc import Traversable
from typing import Any

from retinue.storage import queries
from retinue.storage.database import Database, SingleConnection
from retinue.types.errors import RetinueError


def _migrations() -> dict[int, Traversable]:
    return {int(file.name[:3]): file for file in (files("retinue.storage") / "migrations").iterdir()}


async def _version(db: SingleConnection) -> int:
    version = await queries.schema.version(db) if await queries.schema.exists(db) else 0
    if version > max(_migrations()):
        raise RetinueError(f"The database has schema version {version}, from a newer Retinue. Upgrade this install.")
    return version


async def migrate(db: Database, *, upgrade: bool) -> list[str]:
    """Sets an empty database up, and with `upgrade` migrates an older one. Returns the migrations applied."""
    migrations = _migrations()

    async def work(connection: Any, is_retry: bool) -> list[str]:
        session = SingleConnection(connection)
        if await _version(session) == max(migrations):
            return []
        async with connection.transaction():
            await queries.schema.lock(session)
            version = await _version(session)
            due = sorted(number for number in migrations if number > version)
            if version and due and not upgrade:
                raise RetinueError(
                    f"The database has schema version {version} and this Retinue needs {due[-1]}. "
                    "Back it up, then run `retinue migrate`."
                )
            if not version:
                await queries.schema.create_schema(session)
                await queries.schema.create_table(session)
            for number in due:
                await connection.execute(migrations[number].read_text(encoding="utf-8"))
                await queries.schema.record(session, number, migrations[number].name)
            return [migrations[number].name for number in due]

    return await db.use(work)

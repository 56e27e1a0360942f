"""Brings a database to this release's schema."""

from importlib.resources import files
from importlib.resources.abc import Traversable
from typing import Any

import asyncpg

from retinue.storage import queries
from retinue.storage.connection import SingleConnection
from retinue.storage.database import Database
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
                if not await queries.schema.has_schema(session):
                    await queries.schema.create_schema(session)
                await queries.schema.create_table(session)
            for number in due:
                await connection.execute(migrations[number].read_text(encoding="utf-8"))
                await queries.schema.record(session, number, migrations[number].name)
            return [migrations[number].name for number in due]

    try:
        return await db.use(work)
    except asyncpg.InsufficientPrivilegeError as error:
        raise RetinueError(await _why_denied(db, error)) from None


async def _why_denied(db: Database, error: Exception) -> str:
    role = await queries.schema.role(db)
    if await queries.schema.exists(db):
        fix = "Only the owner of the tables can migrate. As that role, run `retinue migrate`, with --grant for others."
    elif await queries.schema.has_schema(db):
        fix = f"Have an administrator run: GRANT USAGE, CREATE ON SCHEMA retinue TO {role} WITH GRANT OPTION"
    else:
        fix = f"Have an administrator run: CREATE SCHEMA retinue AUTHORIZATION {role}"
    return f"Postgres denied the role {role} ({error}). {fix}"

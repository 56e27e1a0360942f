"""Which migrations a database has had."""

from retinue.storage.query import Executor, query


@query
async def exists(db: Executor) -> bool:
    """Whether the table of migrations exists."""


@query
async def version(db: Executor) -> int:
    """The number of the last migration, or 0."""


@query
async def lock(db: Executor) -> None:
    """Takes the lock under which one process migrates while the rest wait."""


@query
async def has_schema(db: Executor) -> bool:
    """Whether the schema `retinue` exists, as it does if an administrator has made it beforehand."""


@query
async def role(db: Executor) -> str:
    """The role of this connection, quoted for use in SQL."""


@query
async def create_schema(db: Executor) -> None:
    """Creates the schema `retinue`."""


@query
async def create_table(db: Executor) -> None:
    """Creates the table of migrations."""


@query
async def record(db: Executor, number: int, name: str) -> None:
    """Notes that a migration has been applied."""

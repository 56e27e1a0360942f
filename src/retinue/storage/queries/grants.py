"""The rights of a worker's Postgres role."""

from dataclasses import dataclass

from retinue.storage.query import Executor, query


@dataclass(kw_only=True)
class RoleRights:
    """What stands in the way of limiting a role."""

    owns: bool
    """The role could undo any grant or guard."""
    may_grant: bool
    """The role of this connection may grant rights on the tables."""


@query
async def rights(db: Executor, role: str) -> RoleRights | None:
    """None if Postgres has no such role."""


@query
async def missing(db: Executor, role: str) -> list[str]:
    """The grants that a role still needs to reach the tables, as SQL."""


@query
async def worker_script(db: Executor, role: str) -> str:
    """The SQL that gives a role a worker's rights in the schema, and no others."""

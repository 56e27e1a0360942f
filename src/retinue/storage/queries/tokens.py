"""The console's named tokens."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, TypeAlias

from retinue.storage.query import Executor, query

Role: TypeAlias = Literal["sender", "viewer", "reviewer", "operator"]
"""From `viewer` on, each may do all that the one before it may. A `sender` may only send messages."""


@dataclass(kw_only=True)
class TokenRow:
    """A token, without its secret."""

    name: str
    role: Role
    teams: list[str] | None
    created_at: datetime
    expires_at: datetime | None
    expired: bool


@query
async def add(
    db: Executor, name: str, role: Role, digest: str, teams: Sequence[str] | None, seconds: float | None
) -> str | None:
    """Adds a token and returns its name, or None if another token has that name."""


@query
async def find(db: Executor, digest: str) -> TokenRow | None:
    """The token whose secret has that digest, unless it has expired."""


@query
async def all(db: Executor) -> list[TokenRow]:
    """All tokens, by name."""


@query
async def remove(db: Executor, name: str) -> None:
    """Revokes a token."""

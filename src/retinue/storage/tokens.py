"""The console's named tokens. Only their digests are stored."""

import secrets
from dataclasses import dataclass
from typing import get_args

from retinue.storage import queries
from retinue.storage.queries.tokens import Role as Role
from retinue.storage.store import Reader
from retinue.types.errors import Conflict, NotFound, RetinueError, suggest
from retinue.types.values import digest

_LONGEST_NAME = 100


@dataclass(frozen=True)
class Holder:
    """Whoever holds a token: its name and its role."""

    name: str
    role: Role

    def may(self, role: Role) -> bool:
        """Whether the holder may do what that role may."""
        return get_args(Role).index(self.role) >= get_args(Role).index(role)


def new_token() -> str:
    """A random secret."""
    return f"rtn_{secrets.token_urlsafe(32)}"


def token_digest(token: str) -> str:
    """The form in which a token is stored."""
    return digest(token.encode(errors="replace"))


async def create_token(reader: Reader, name: str, role: Role) -> str:
    """Stores a new token, and returns its secret."""
    if not name or name != name.strip() or len(name) > _LONGEST_NAME or not name.isprintable():
        raise RetinueError(
            f"{name[:60]!r} cannot name a token. Use up to {_LONGEST_NAME} printable characters, "
            "with no space at either end."
        )
    token = new_token()
    if not await queries.tokens.add(reader, name, role, token_digest(token)):
        raise Conflict(f"A token is already named {name!r}. Choose another name, or revoke that one first.")
    return token


async def find_holder(reader: Reader, token: str) -> Holder | None:
    """The holder of a token, or None if it is unknown or revoked."""
    row = await queries.tokens.find(reader, token_digest(token))
    return None if row is None else Holder(row.name, row.role)


async def revoke_token(reader: Reader, name: str) -> None:
    """Removes the token of that name."""
    names = [row.name for row in await queries.tokens.all(reader)]
    if name not in names:
        raise NotFound(f"No token is named {name!r}.{suggest(name, names)}")
    await queries.tokens.remove(reader, name)

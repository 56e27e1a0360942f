"""The console's named tokens. Only their digests are stored."""

import secrets
from collections.abc import Sequence

from retinue.storage import queries
from retinue.storage.queries.tokens import Role
from retinue.storage.store import Reader
from retinue.types.errors import Conflict, NotFound, RetinueError, suggest
from retinue.types.values import digest

TOKEN_PREFIX = "rtn_"
_LONGEST_NAME = 100


def new_token() -> str:
    """A random secret."""
    return f"{TOKEN_PREFIX}{secrets.token_urlsafe(32)}"


def token_digest(token: str) -> str:
    """The form in which a token is stored."""
    return digest(token.encode(errors="replace"))


def is_name(name: str) -> bool:
    """Whether actions can be recorded under that name."""
    return 0 < len(name) <= _LONGEST_NAME and name == name.strip() and name.isprintable()


async def create_token(
    reader: Reader, name: str, role: Role, teams: Sequence[str] | None, seconds: float | None
) -> str:
    """Stores a new token that lasts for `seconds`, or with None until it is revoked. Returns its secret."""
    if not is_name(name):
        raise RetinueError(
            f"{name[:60]!r} cannot name a token. Use up to {_LONGEST_NAME} printable characters, "
            "with no space at either end."
        )
    token = new_token()
    if not await queries.tokens.add(reader, name, role, token_digest(token), teams, seconds):
        raise Conflict(f"A token is already named {name!r}. Choose another name, or revoke that one first.")
    return token


async def revoke_token(reader: Reader, name: str) -> None:
    """Removes the token of that name."""
    names = [row.name for row in await queries.tokens.all(reader)]
    if name not in names:
        raise NotFound(f"No token is named {name!r}.{suggest(name, names)}")
    await queries.tokens.remove(reader, name)

"""The console's named tokens. Only their digests are stored."""

import secrets
from dataclasses import dataclass
from typing import get_args

from retinue.storage.queries.tokens import Role as Role
from retinue.storage.store import Reader
from retinue.types.errors import Conflict, NotFound, RetinueError, suggest
from retinue.types.values import digest

_LONGEST_NAME = 100


@dataclass(frozen=True)
class Holder:
    name: str
    role: Role

    def may(self, role: Role) -> bool:
        return get_args(Role).index(self.role) >= get_args(Role).index(role)


def new_token() -> str:
    return f"rtn_{secrets.token_urlsafe(32)}"


def token_digest(token: str) -> str:
    return digest(token.encode(errors="replace"))


async def create_token(reader: Reader, name: str, role: Role) -> str:
    if not name or name != name.strip() or len(name) > _LONGEST_NAME or not name.isprintable():
        raise RetinueError(
            f"{name[:60]!r} cannot name a token. Use up to {_LONGEST_NAME} printable characters, "
            "with no space at either end."
        )
    token = new_token()
    if not await reader.fetch("tokens.add", name, role, token_digest(token)):
        raise Conflict(f"A token is already named {name!r}. Choose another name, or revoke that one first.")
    return token


async def find_holder(reader: Reader, token: str) -> Holder | None:
    row = await reader.one("tokens.find", token_digest(token))
    return None if row is None else Holder(row["name"], row["role"])


async def revoke_token(reader: Reader, name: str) -> None:
    names = [row["name"] for row in await reader.fetch("tokens.all")]
    if name not in names:
        raise NotFound(f"No token is named {name!r}.{suggest(name, names)}")
    await reader.fetch("tokens.remove", name)
